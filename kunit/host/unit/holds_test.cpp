// SPDX-License-Identifier: GPL-2.0
// A change to a region that another CPU's run is using finishes when that run lets go. No run waits for it.
#include "core/entry/objects.h"
#include "kunit/host/unit/suite.h"

namespace sim {
namespace {

// Stands for that run.
class Hold {
public:
    Hold(const End& end, u32 key) : region_(end.host.device->shared.keys.acquire(softhca::Key{key}))
    {
        require(region_ != nullptr, "the region is not open");
    }
    void release() { region_->release(); }

private:
    softhca::Region* region_;
};

Region& fast_region(End& end)
{
    Region& region = *end.host.create_fast_region(end.pd, 1);
    EXPECT_TRUE(succeeded(end.execute(region.stage(end.host.world.allocate(kPageBytes), HCA_LOCAL_WRITE))));
    return region;
}

// Nothing completes until the hold has gone, and then everything does, in order.
void expect_to_wait(Pair& pair, Hold hold, Cq& cq, const Numbers& wr_ids)
{
    pair.world.run_for(5 * kMillisecond);
    EXPECT_EQ(wr_ids_of(cq.poll()), Numbers{});
    hold.release();
    pair.run_until_idle();
    const auto completions = cq.poll();
    EXPECT_EQ(wr_ids_of(completions), wr_ids);
    EXPECT_EQ(statuses_of(completions), Numbers(wr_ids.size(), HCA_SUCCESS));
}

TEST_P(EveryFormat, DeregistrationSleepsWithNoLockUntilTheHoldsHaveGone)
{
    Pair pair{format()};
    Region& region = pair.server.expose(8);
    Hold hold{pair.server, region.key};
    u32 pauses = 0;
    kernel().during_pause = [&] {
        EXPECT_EQ(pair.server.host.device->shared.keys.acquire(softhca::Key{region.key}), nullptr);
        EXPECT_EQ(kernel().borrowed.pins, 1U);
        if (++pauses == 3)
            hold.release();
    };
    EXPECT_EQ(region.destroy(), 0);
    kernel().during_pause = nullptr;
    EXPECT_EQ(pauses, 3U);
}

TEST_P(EveryFormat, ALocalInvalidationWaitsForTheHolds)
{
    Pair pair{format()};
    const u32 key = fast_region(pair.client).key;
    const Hold hold{pair.client, key};
    pair.client.qp.post(local_invalidate(key).with_id(1));
    pair.client.qp.post(write({}, {}).with_id(2));
    expect_to_wait(pair, hold, pair.client.send_cq, {1, 2});
}

TEST_P(WithReadInvalidate, AReadsInvalidationWaitsForTheHoldsAndPrecedesTheNextRegistration)
{
    Pair pair{format()};
    Region& fast = fast_region(pair.client);
    const Region& source = pair.server.expose(kPageBytes);
    const Hold hold{pair.client, fast.key};
    pair.client.qp.post(read(fast.sge(), source.at()).invalidating(fast.key).with_id(1));
    pair.client.qp.post(write({}, {}).with_id(2));
    pair.client.qp.post(fast.stage(*fast.memory, HCA_LOCAL_WRITE).flagged(HCA_FENCE).with_id(3));
    pair.client.qp.post(read(fast.sge(), source.at()).with_id(4));
    expect_to_wait(pair, hold, pair.client.send_cq, {1, 2, 3, 4});
    EXPECT_EQ(pair.client.counter(hca_retransmitted_packets), 0U);
}

TEST_P(EveryFormat, ASendWithInvalidateIsNeitherReceivedNorAcknowledgedUntilTheHoldsHaveGone)
{
    for (const u64 sends : {1, 3}) {
        Pair pair{scene({.rnr_retry = 0})};
        const u32 key = fast_region(pair.server).key;
        const Hold hold{pair.server, key};
        Numbers wr_ids;
        for (u64 wr_id = 0; wr_id < sends; ++wr_id) {
            pair.server.receive({}, wr_ids.emplace_back(wr_id));
            pair.client.qp.post(wr_id == 0 ? send({}).invalidating(key) : send({}).with_id(wr_id));
        }
        pair.world.run_for(kMoment);
        EXPECT_EQ(wr_ids_of(pair.client.send_cq.poll()), Numbers{});
        expect_to_wait(pair, hold, pair.server.recv_cq, wr_ids);
        EXPECT_EQ(statuses_of(pair.client.send_cq.poll()), Numbers(sends, HCA_SUCCESS));
        EXPECT_EQ(pair.client.counter(hca_local_ack_timeout_err), 0U);
    }
}

TEST_P(WithWindows1, AWindowKeepsItsRegionUntilItsOwnHoldsHaveGone)
{
    Pair pair{of_processes()};
    Region& region = pair.client.expose(8, HCA_LOCAL_WRITE | HCA_MAY_BIND);
    const u32 key = next_key(pair.client.host.create_window(pair.client.pd, 1)->key);
    EXPECT_TRUE(succeeded(pair.client.execute(bind_window(key, region.at(), 8, HCA_REMOTE_WRITE))));
    const Hold hold{pair.client, key};
    pair.client.qp.post(bind_window(next_key(key), region.at(), 0, 0).with_id(1));
    EXPECT_EQ(region.destroy(), -EBUSY);
    expect_to_wait(pair, hold, pair.client.send_cq, {1});
    EXPECT_EQ(region.destroy(), 0);
}

}  // namespace
}  // namespace sim
