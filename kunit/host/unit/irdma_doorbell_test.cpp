// SPDX-License-Identifier: GPL-2.0
// Scans find every post, however few of the doorbell's stores survive, and run no QP that has nothing new.
#include "hw/doorbell.h"
#include "kunit/host/unit/irdma_stage.h"

namespace sim::irdma {
namespace {

using softhca::Doorbell;

class IrdmaDoorbell : public Stage {
protected:
    void crowd(u32 count)
    {
        while (others.size() < count)
            others.push_back(&connected_qp({.caps = {4, 4, 1, 1, 0}}));
        run();
    }

    u64 runs_of_others() const
    {
        u64 runs = 0;
        for (const OwnQp* other : others)
            runs += other->qp.runs;
        return runs;
    }

    std::vector<OwnQp*> others;
};

TEST_F(IrdmaDoorbell, AnIdleProcessShowsNoActivity)
{
    EXPECT_FALSE(provider.process.scan());
    qp.post(small_write());
    EXPECT_TRUE(provider.process.scan());
    EXPECT_FALSE(provider.process.scan());
    EXPECT_EQ(only().minor(), 0U);
}

TEST_F(IrdmaDoorbell, AStoreThatTrapsRunsItsQpAtOnce)
{
    provider.host.world.run_for(kMoment);
    qp.post(small_write());
    const u64 runs = qp.qp.runs;
    hca_context_store(provider.process.handle, abi::kSendDoorbellOffset, qp.qp.number + 1);
    EXPECT_EQ(qp.qp.runs, runs);
    hca_context_store(provider.process.handle, abi::kSendDoorbellOffset, qp.qp.number);
    EXPECT_EQ(qp.qp.runs, runs + 1);
    EXPECT_EQ(only().minor(), 0U);
}

TEST_F(IrdmaDoorbell, OneScanFindsTheBusyQpAmongAThousand)
{
    crowd(1000);
    const u64 idle_runs = runs_of_others();
    for (u32 round = 0; round < 50; ++round) {
        qp.post(small_write());
        // In a fault, the store has yet to happen.
        if (round % 2 != 0)
            provider.doorbell = 0;
        provider.process.scan();
        world.run_until_idle();
        ASSERT_EQ(cq.poll().size(), 1U);
    }
    EXPECT_LE(provider.scan_until_idle(), 1 + 1001 / Doorbell::kQueuesPerSweep);
    EXPECT_EQ(runs_of_others(), idle_runs);
}

TEST_F(IrdmaDoorbell, OverwrittenStoresAreFoundWhileQpsComeAndGo)
{
    crowd(150);
    for (u32 round = 0; round < 100; ++round) {
        const u32 posts = world.random.between(1, 40);
        for (u32 post = 0; post < posts; ++post)
            others[1 + world.random.below(others.size() - 1)]->post(small_write());
        provider.process.scan();
        others.front()->qp.destroy();
        others.erase(others.begin());
        others.push_back(&connected_qp());
        ASSERT_EQ(settle().size(), posts);
        std::swap(others.front(), others[world.random.below(others.size())]);
    }
}

TEST_F(IrdmaDoorbell, WorkThatCannotStartDoesNotKeepScansBusy)
{
    End other{peer.host};
    OwnQp& early = provider.create_qp(cq, cq);
    early.qp.connect(other.qp, {}, HCA_INIT);
    early.post(write({}, {}).with_id(9));
    EXPECT_LE(provider.scan_until_idle(), 2U);
    EXPECT_EQ(settled_wr_ids(), Numbers{});

    connect(early.qp, other.qp);
    world.run_until_idle();
    EXPECT_EQ(wr_ids(cq.poll()), Numbers{9});
}

// Small WQEs let the provider post more requests than it was granted.
TEST_F(IrdmaDoorbell, AQpThatIsFullResumesWithoutADoorbell)
{
    const u32 posts = 3 * qp.qp.caps.max_send_wr;
    for (u32 post = 0; post < posts; ++post)
        qp.post(small_write());
    EXPECT_LE(provider.scan_until_idle(), 2U);
    world.run_until_idle();
    EXPECT_EQ(cq.poll().size(), posts);
}

TEST_F(IrdmaDoorbell, PaddingAloneIsNoWork)
{
    qp.post(small_write());
    only();
    qp.sends.ring.fill_with_nops(1, 8);
    EXPECT_LE(provider.scan_until_idle(), 3U);
    qp.post(write(Sges(13, local.sge(0, 1)), remote.at()).with_immediate(1).with_id(4));
    peer.expect(8);
    EXPECT_EQ(settled_wr_ids(), Numbers{4});
}

}  // namespace
}  // namespace sim::irdma
