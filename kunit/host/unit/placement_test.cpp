// SPDX-License-Identifier: GPL-2.0
// Where a QP is told to run, for each kind of work and each habit of posting.
#include "core/placement/api.h"
#include "kunit/host/unit/suite.h"

namespace sim {
namespace {

constexpr Time kDoorbellTakes = 10 * kMicrosecond;

class Placement : public testing::Test {
protected:
    Placement() { hca_habits_init(&habits); }

    hca_turn arrive(hca_load load, u32 bytes = 64, bool alone = true)
    {
        return hca_place_arrival(&habits, load, bytes, alone);
    }

    // How many doorbells run on the spot, each `gap` after the last, before one goes to the thread.
    u32 ring_until_handed_over(Time gap, u32 most = 10'000)
    {
        for (u32 rung = 0; rung < most; ++rung) {
            const hca_turn turn = hca_place_doorbell(&habits, false);
            if (turn.place == HCA_IN_THREAD)
                return rung;
            world.run_for(kDoorbellTakes);
            hca_doorbell_served(&habits, turn);
            world.run_for(gap);
        }
        return most;
    }

    void take_thread_turn(bool unfinished = false)
    {
        EXPECT_NE(hca_thread_begins(&habits).send_budget, 0U);
        hca_thread_ends(&habits, unfinished);
    }

    // Twice, the thread finds just one request.
    void disappoint_thread()
    {
        take_thread_turn();
        ring_until_handed_over(0);
        take_thread_turn();
    }

    World world;
    hca_habits habits{};
};

TEST_F(Placement, ArrivalsGoFurtherAwayAsTheyGrow)
{
    EXPECT_EQ(arrive({.inbox_bytes = 700}).place, HCA_ON_THE_SPOT);
    EXPECT_EQ(arrive({.inbox_bytes = 1400}, 64, false).place, HCA_IN_SOFTIRQ);
    EXPECT_EQ(arrive({.inbox_bytes = 2000}, 1024).place, HCA_IN_SOFTIRQ);
    EXPECT_EQ(arrive({.inbox_bytes = 64 * kKiB}, 60'000).place, HCA_IN_THREAD);
    EXPECT_EQ(hca_place_wake_up({.inbox_bytes = 2000}).place, HCA_ON_THE_SPOT);
    EXPECT_EQ(hca_place_wake_up({.inbox_bytes = 64 * kKiB}).place, HCA_IN_THREAD);
}

TEST_F(Placement, AQpThatHasAThreadSendsOnlyThere)
{
    hca_thread_queued(&habits);
    EXPECT_NE(arrive({}).send_budget, 0U);
    EXPECT_EQ(arrive({.has_thread = true}).send_budget, 0U);
    EXPECT_EQ(hca_place_wake_up({.has_thread = true}).send_budget, 0U);
}

TEST_F(Placement, AnOverloadedDeviceHoldsItsSourceBack)
{
    const hca_turn turn = arrive({.inbox_bytes = kMiB, .device_bytes = 2 * kMiB}, 60'000, false);
    EXPECT_EQ((Numbers{turn.place, turn.waits, turn.send_budget}), (Numbers{HCA_ON_THE_SPOT, true, 0}));
}

TEST_F(Placement, AQpThatWaitsLongForItsThreadGetsOneTurnOutOfOrder)
{
    const hca_load queued{.inbox_bytes = 64 * kKiB, .has_thread = true};
    hca_thread_queued(&habits);
    world.run_for(39 * kMillisecond);
    EXPECT_EQ(arrive(queued).place, HCA_IN_THREAD);
    world.run_for(kMillisecond);
    const hca_turn turn = arrive(queued);
    EXPECT_EQ(turn.place, HCA_ON_THE_SPOT);
    EXPECT_NE(turn.send_budget, 0U);
    EXPECT_EQ(arrive(queued).place, HCA_IN_THREAD);
}

TEST_F(Placement, OnlyDoorbellsBackToBackGoToTheThread)
{
    EXPECT_EQ(ring_until_handed_over(kDoorbellTakes, 1000), 1000U);
    EXPECT_EQ(ring_until_handed_over(kDoorbellTakes / 10), 1U);
}

TEST_F(Placement, AProcessThatWaitsForEachAnswerIsLeftAloneEverLonger)
{
    ring_until_handed_over(0);
    for (const u32 credit : {32, 256, 2048, 2048}) {
        disappoint_thread();
        EXPECT_EQ(ring_until_handed_over(0), credit + 1);
    }
}

TEST_F(Placement, AProcessThatStreamsKeepsItsThread)
{
    ring_until_handed_over(0);
    disappoint_thread();
    take_thread_turn(true);
    for (int turn = 0; turn < 10; ++turn) {
        EXPECT_EQ(hca_place_doorbell(&habits, true).place, HCA_IN_THREAD);
        EXPECT_EQ(hca_place_doorbell(&habits, true).place, HCA_IN_THREAD);
        take_thread_turn();
    }
}

}  // namespace
}  // namespace sim
