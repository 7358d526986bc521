// SPDX-License-Identifier: GPL-2.0
// Where a QP is told to run, for each kind of work and each pattern of posting.
#include "core/placement/api.h"
#include "core/placement/poller_trial.h"
#include "kunit/host/unit/suite.h"

namespace sim {
namespace {

constexpr Time kDoorbellTakes = 10 * kMicrosecond;

class Placement : public testing::Test {
protected:
    Placement() { hca_run_history_init(&history, false); }

    hca_run_plan arrive(hca_load load, u32 bytes = 64, u32 bytes_ahead = 0)
    {
        return hca_place_arrival(&history, load, bytes, bytes_ahead);
    }

    // How many doorbells run in their caller, each `gap` after the last, before one goes to the thread.
    u32 ring_until_handed_over(Time gap, u32 most = 10'000)
    {
        for (u32 rung = 0; rung < most; ++rung) {
            const hca_run_plan plan = hca_place_doorbell(&history, false);
            if (plan.place == HCA_IN_THREAD)
                return rung;
            world.run_for(kDoorbellTakes);
            hca_doorbell_served(&history, plan);
            world.run_for(gap);
        }
        return most;
    }

    void run_in_thread(bool unfinished = false)
    {
        EXPECT_NE(hca_thread_begins(&history).send_budget, 0U);
        hca_thread_ends(&history, unfinished);
    }

    // Twice, the thread finds just one request.
    void disappoint_thread()
    {
        run_in_thread();
        ring_until_handed_over(0);
        run_in_thread();
    }

    World world;
    hca_run_history history{};
};

TEST_F(Placement, ArrivalsGoFurtherAwayAsTheyGrow)
{
    EXPECT_EQ(arrive({.inbox_bytes = 700}).place, HCA_IN_CALLER);
    EXPECT_EQ(arrive({.inbox_bytes = 1400}, 64, 700).place, HCA_IN_SOFTIRQ);
    EXPECT_EQ(arrive({.inbox_bytes = 2000}, 1024).place, HCA_IN_SOFTIRQ);
    EXPECT_EQ(arrive({.inbox_bytes = 64 * kKiB}, 60'000).place, HCA_IN_THREAD);
    EXPECT_EQ(hca_place_wake_up({.inbox_bytes = 2000}).place, HCA_IN_CALLER);
    EXPECT_EQ(hca_place_wake_up({.inbox_bytes = 64 * kKiB}).place, HCA_IN_THREAD);
}

TEST_F(Placement, AQpThatHasAThreadSendsOnlyThere)
{
    hca_thread_queued(&history);
    EXPECT_NE(arrive({}).send_budget, 0U);
    EXPECT_EQ(arrive({.has_thread = true}).send_budget, 0U);
    EXPECT_EQ(hca_place_wake_up({.has_thread = true}).send_budget, 0U);
}

TEST_F(Placement, AnOverloadedDeviceHoldsItsSourceBack)
{
    const hca_run_plan plan = arrive({.inbox_bytes = kMiB, .device_bytes = 2 * kMiB}, 60'000, kMiB / 2);
    EXPECT_EQ((Numbers{plan.place, plan.waits, plan.send_budget}), (Numbers{HCA_IN_CALLER, true, 0}));
}

TEST_F(Placement, AQpThatWaitsLongForItsThreadGetsOneRunOutOfOrder)
{
    const hca_load queued{.inbox_bytes = 64 * kKiB, .has_thread = true};
    hca_thread_queued(&history);
    world.run_for(39 * kMillisecond);
    EXPECT_EQ(arrive(queued).place, HCA_IN_THREAD);
    world.run_for(kMillisecond);
    const hca_run_plan plan = arrive(queued);
    EXPECT_EQ(plan.place, HCA_IN_CALLER);
    EXPECT_NE(plan.send_budget, 0U);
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
    for (const u32 backoff : {32, 256, 2048, 2048}) {
        disappoint_thread();
        EXPECT_EQ(ring_until_handed_over(0), backoff + 1);
    }
}

TEST_F(Placement, AProcessThatStreamsKeepsItsThread)
{
    ring_until_handed_over(0);
    disappoint_thread();
    run_in_thread(true);
    for (int run = 0; run < 10; ++run) {
        EXPECT_EQ(hca_place_doorbell(&history, true).place, HCA_IN_THREAD);
        EXPECT_EQ(hca_place_doorbell(&history, true).place, HCA_IN_THREAD);
        run_in_thread();
    }
}

class Trial : public testing::Test {
protected:
    static constexpr Time kTrapped = 80 * kMicrosecond;

    // How many posts trap, each after `gap`, before the poller is tried.
    u32 trap(Time gap = kTrapped)
    {
        u32 posts = 1;
        for (post(gap); posts < kMost && !(trial.wants_progress() && trial.begins(progress)); ++posts)
            post(gap);
        return posts;
    }

    // How many it then serves.
    u32 poll(Time gap)
    {
        u32 posts = 1;
        for (post(gap); posts < kMost && trial.goes_on(progress); ++posts)
            post(gap);
        return posts;
    }

    void post(Time gap) { progress = {progress.now + gap, progress.posts + 1}; }

    static constexpr u32 kMost = 1'000'000;
    World world;
    softhca::PollerTrial trial;
    softhca::PollerTrial::Progress progress{.posts = ~0U - 100};
};

TEST_F(Trial, ASlowerPollerEndsSoonAndIsTriedEverMoreRarely)
{
    for (const u32 traps : {64, 288, 2080, 16'416, 131'104, 131'104}) {
        EXPECT_EQ(trap(), traps);
        EXPECT_LT(poll(5 * kTrapped), 10U);
    }
}

TEST_F(Trial, AFasterPollerStaysUntilItSlowsDown)
{
    trap();
    EXPECT_EQ(poll(kTrapped * 3 / 4), kMost);
    EXPECT_LT(poll(5 * kTrapped), 20U);
    EXPECT_EQ(trap(), 64U);
}

TEST_F(Trial, AProcessThatSetsItsOwnPaceKeepsNoPoller)
{
    EXPECT_EQ(trap(2 * kMillisecond), kMost);
    trap();
    EXPECT_LT(poll(kTrapped), 2000U);
}

}  // namespace
}  // namespace sim
