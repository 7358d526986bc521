// SPDX-License-Identifier: GPL-2.0
// Regions and windows: registering, binding, invalidating, and what their keys then open.
#include <set>

#include "kunit/host/unit/suite.h"

namespace sim {
namespace {

// In the same PD. It needs no library, since nothing is posted to it.
Qp& another_qp(End& end)
{
    return end.qp.library != nullptr ? end.qp.library->another_qp()
                                     : *end.host.create_qp(end.pd, end.send_cq, end.recv_cq);
}

// A refusal ends a connection, so each attempt gets one of its own.
u8 status_of_write(Pair& pair, Remote target, u32 bytes)
{
    End from{pair.client.host};
    connect(from.qp, another_qp(pair.server));
    return from.execute(write(from.expose(bytes).sge(), target)).status;
}

struct Fast {
    explicit Fast(End& end)
        : memory(end.host.world.allocate(3 * kPageBytes, Layout::kScattered, 100)),
          region(*end.host.create_fast_region(end.pd, 4))
    {
        EXPECT_TRUE(succeeded(end.execute(region.stage(memory, HCA_LOCAL_WRITE | HCA_REMOTE_WRITE))));
    }

    Memory& memory;
    Region& region;
};

TEST_P(EveryFormat, AFastRegionOpensUntilItIsInvalidated)
{
    Pair pair{format()};
    const Fast fast{pair.server};
    const Region& source = pair.client.expose(fast.memory.size());
    EXPECT_TRUE(succeeded(pair.client.execute(write(source.sge(), fast.region.at()))));
    EXPECT_EQ(fast.memory.bytes(), source.bytes());
    EXPECT_EQ(status_of_write(pair, fast.region.at(1), fast.memory.size()), HCA_REMOTE_ACCESS_ERROR);

    const Remote old = fast.region.at();
    EXPECT_TRUE(succeeded(pair.server.execute(local_invalidate(old.key))));
    EXPECT_EQ(status_of_write(pair, old, 1), HCA_REMOTE_ACCESS_ERROR);
    EXPECT_TRUE(succeeded(pair.server.execute(fast.region.stage(fast.memory, HCA_LOCAL_WRITE | HCA_REMOTE_WRITE))));
    EXPECT_EQ(status_of_write(pair, old, 1), HCA_REMOTE_ACCESS_ERROR);
    EXPECT_EQ(status_of_write(pair, fast.region.at(), 1), HCA_SUCCESS);
}

TEST_P(EveryFormat, FastRegistrationTakesEveryAdvertisedPageSize)
{
    Pair pair{format()};
    const Region& source = pair.client.expose(5000);
    Region& fast = *pair.server.host.create_fast_region(pair.server.pd, 4);
    for (u8 shift = 0; shift < 64; ++shift) {
        if ((limits().page_sizes >> shift & 1) == 0)
            continue;
        Memory& memory = pair.world.allocate(5000, Layout::kContiguous, 4000);
        EXPECT_TRUE(succeeded(pair.server.execute(fast.stage(memory, HCA_LOCAL_WRITE | HCA_REMOTE_WRITE, shift))));
        EXPECT_TRUE(succeeded(pair.client.execute(write(source.sge(), fast.at()))));
        EXPECT_EQ(memory.bytes(), source.bytes()) << +shift;
        EXPECT_TRUE(succeeded(pair.server.execute(local_invalidate(fast.key))));
    }
}

TEST_P(EveryFormat, ARegistrationLongerThanItsPagesIsRefused)
{
    Pair pair{format()};
    Region& fast = *pair.client.host.create_fast_region(pair.client.pd, 4);
    Request request = fast.stage(pair.world.allocate(kPageBytes), HCA_LOCAL_WRITE);
    ++request.work.fast_reg.length;
    EXPECT_EQ(pair.client.execute(request).status, HCA_BIND_ERROR);
}

TEST_P(EveryFormat, ASendInvalidatesAFastRegionButNotAFixedOne)
{
    Pair pair{format()};
    const Fast fast{pair.server};
    pair.server.receive({});
    EXPECT_TRUE(succeeded(pair.client.execute(send({}).invalidating(fast.region.key))));
    EXPECT_EQ(pair.server.recv_cq.await().invalidated_key, fast.region.key);
    EXPECT_EQ(status_of_write(pair, fast.region.at(), 1), HCA_REMOTE_ACCESS_ERROR);

    const Region& fixed = pair.server.expose(8);
    pair.server.receive({});
    EXPECT_EQ(pair.client.execute(send({}).invalidating(fixed.key)).status, HCA_REMOTE_ACCESS_ERROR);
    EXPECT_EQ(status_of_write(pair, fixed.at(), 1), HCA_SUCCESS);
}

TEST_P(WithReadInvalidate, AReadInvalidatesItsDestinationOnceItIsFull)
{
    Pair pair{format()};
    const Fast fast{pair.client};
    const Region& source = pair.server.expose(fast.memory.size());
    EXPECT_TRUE(succeeded(pair.client.execute(read(fast.region.sge(), source.at()).invalidating(fast.region.key))));
    EXPECT_EQ(fast.memory.bytes(), source.bytes());
    EXPECT_EQ(pair.client.execute(read(fast.region.sge(), source.at())).status, HCA_LOCAL_PROTECTION_ERROR);
}

TEST_P(EveryFormat, AnInvalidationWaitsForWhatMayBeSentAgain)
{
    Pair pair{format()};
    const Fast fast{pair.client};
    const Region& target = pair.server.expose(fast.memory.size());
    pair.to_server.drop_next(kWriteMiddle);
    pair.client.qp.post(write(fast.region.sge(), target.at()));
    pair.client.qp.post(local_invalidate(fast.region.key));
    pair.run_until_idle();
    EXPECT_EQ(statuses_of(pair.client.send_cq.poll()), Numbers(2, HCA_SUCCESS));
}

TEST_P(EveryFormat, TheDmaRegionOpensTheKernelsOwnAddresses)
{
    Pair pair{format()};
    const Memory& memory = pair.world.allocate(9000, Layout::kContiguous);
    const Region& dma = *pair.client.host.create_dma_region(pair.client.pd, HCA_LOCAL_WRITE);
    const Region& source = pair.server.expose(9000);
    EXPECT_TRUE(succeeded(pair.client.execute(read(hca_sge{memory.address(), 9000, dma.key}, source.at()))));
    EXPECT_EQ(memory.bytes(), source.bytes());
}

TEST_P(WithWindows1, AWindowOpensItsRangeAndKeepsItsRegion)
{
    Pair pair{of_processes()};
    Region& region = pair.server.expose(4096, HCA_LOCAL_WRITE | HCA_MAY_BIND);
    Region& window = *pair.server.host.create_window(pair.server.pd, 1);
    const u32 key = next_key(window.key);
    EXPECT_TRUE(succeeded(pair.server.execute(bind_window(key, region.at(100), 50, HCA_REMOTE_WRITE))));

    EXPECT_EQ(status_of_write(pair, {region.iova + 100, key}, 50), HCA_SUCCESS);
    EXPECT_EQ(status_of_write(pair, {region.iova + 100, key}, 51), HCA_REMOTE_ACCESS_ERROR);
    EXPECT_EQ(status_of_write(pair, region.at(100), 1), HCA_REMOTE_ACCESS_ERROR);
    EXPECT_EQ(region.destroy(), -EBUSY);

    EXPECT_TRUE(succeeded(pair.server.execute(bind_window(next_key(key), region.at(), 0, 0))));
    EXPECT_EQ(status_of_write(pair, {region.iova + 100, key}, 1), HCA_REMOTE_ACCESS_ERROR);
    EXPECT_EQ(region.destroy(), 0);
}

TEST_P(WithWindows1, ABindNeedsTheRegionsLeaveRightsAndRange)
{
    const std::pair<u32, u64> flaws[] = {{HCA_LOCAL_WRITE, 8}, {HCA_MAY_BIND, 8}, {HCA_LOCAL_WRITE | HCA_MAY_BIND, 9}};
    for (const auto& [access, length] : flaws) {
        Pair pair{of_processes()};
        const Region& window = *pair.client.host.create_window(pair.client.pd, 1);
        const Remote start = pair.client.expose(8, access).at();
        EXPECT_EQ(pair.client.execute(bind_window(next_key(window.key), start, length, HCA_REMOTE_WRITE)).status,
                  HCA_BIND_ERROR);
    }
}

TEST_P(WithWindows2, AWindowOfType2OpensOnlyThroughItsQp)
{
    Pair pair{of_processes()};
    const Region& region = pair.server.expose(64, HCA_LOCAL_WRITE | HCA_MAY_BIND);
    const Region& source = pair.client.expose(8);
    const u32 key = next_key(pair.server.host.create_window(pair.server.pd, 2)->key);
    EXPECT_TRUE(succeeded(pair.server.execute(bind_window(key, region.at(16), 8, HCA_REMOTE_WRITE | HCA_ZERO_BASED))));

    EXPECT_EQ(status_of_write(pair, {0, key}, 8), HCA_REMOTE_ACCESS_ERROR);
    EXPECT_TRUE(succeeded(pair.client.execute(write(source.sge(), {0, key}))));
    EXPECT_EQ(region.bytes(16, 8), source.bytes());
    EXPECT_TRUE(succeeded(pair.server.execute(local_invalidate(key))));
    EXPECT_EQ(pair.client.execute(write(source.sge(), {0, key})).status, HCA_REMOTE_ACCESS_ERROR);
}

TEST_P(EveryFormat, ReregistrationChangesRightsAndPdUnderTheSameKey)
{
    Pair pair{format()};
    const Region& region = pair.server.expose(8, HCA_LOCAL_WRITE);
    const hca_mr_spec wider{.access = kAllAccess}, senseless{.access = HCA_REMOTE_WRITE};
    EXPECT_EQ(hca_mr_reregister(region.handle, HCA_NEW_ACCESS, nullptr, &senseless), -EINVAL);
    ASSERT_EQ(hca_mr_reregister(region.handle, HCA_NEW_ACCESS, nullptr, &wider), 0);
    EXPECT_EQ(status_of_write(pair, region.at(), 8), HCA_SUCCESS);
    ASSERT_EQ(hca_mr_reregister(region.handle, HCA_NEW_PD, pair.server.host.create_pd()->handle, &wider), 0);
    EXPECT_EQ(status_of_write(pair, region.at(), 8), HCA_REMOTE_ACCESS_ERROR);
}

TEST_P(EveryFormat, KeysFollowNoOrder)
{
    Pair pair{format()};
    std::set<u32> steps;
    for (u32 i = 0, previous = 0; i < 100; ++i) {
        const u32 key = pair.client.expose(1).key;
        steps.insert(key - std::exchange(previous, key));
    }
    EXPECT_GT(steps.size(), 95U);
}

}  // namespace
}  // namespace sim
