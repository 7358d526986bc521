// SPDX-License-Identifier: GPL-2.0
// The congestion controller alone. congestion_test.cpp has it in a QP, on simulated links.
#include <gtest/gtest.h>

#include <deque>

#include "core/roce/path/swift.h"

namespace softhca::roce {
namespace {

// On a path of 100 µs whose round trip has grown to `rtt`: how many lone losses it takes to shrink the window.
u32 losses_to_shrink(Nanoseconds rtt)
{
    const Instant now{kMillisecond};
    Swift swift{1024};
    swift.sample(now, 100 * kMicrosecond);
    for (int i = 0; i < 40; ++i)
        swift.sample(now, rtt);
    u32 losses = 1;
    while (losses < 1000 && !swift.lost(now, {.packets = 1, .most_in_a_row = 1}))
        ++losses;
    return losses;
}

// A new window counts 256 packets as recent.
TEST(Swift, TheLongerTheQueueTheFewerLossesItTakesForNoise)
{
    EXPECT_EQ(losses_to_shrink(kMillisecond), 29U);
    EXPECT_EQ(losses_to_shrink(5 * kMillisecond), 8U);
    EXPECT_EQ(losses_to_shrink(15 * kMillisecond), 1U);
}

// Senders that always have more to send, behind one queue of any length. A step is one round trip.
class FluidLink {
public:
    FluidLink(Nanoseconds base_rtt, u64 rate) : base(base_rtt), packets_per_ms(rate) { senders.emplace_back(1024); }

    Nanoseconds base;
    u64 packets_per_ms;
    std::deque<Swift> senders;

    Nanoseconds rtt() const
    {
        u64 packets = 0;
        for (const Swift& sender : senders)
            packets += sender.cwnd();
        return max(base, packets * kMillisecond / packets_per_ms);
    }

    void step(Nanoseconds pause = 0)
    {
        const Nanoseconds taken = rtt() + pause;
        for (int ack = 0; ack < 4; ++ack) {
            now_ = now_ + taken / 4;
            for (Swift& sender : senders) {
                sender.note_limited(now_);
                sender.sample(now_, taken);
                sender.delivered(now_, (sender.cwnd() + ack) / 4);
            }
        }
    }

    void run(int steps)
    {
        while (steps-- != 0)
            step();
    }

private:
    Instant now_;
};

TEST(Swift, FillsAPathAndKeepsItsQueueNearTheTarget)
{
    for (const Nanoseconds base : {50 * kMicrosecond, 2 * kMillisecond, 20 * kMillisecond, 80 * kMillisecond}) {
        for (const u64 rate : {1, 10, 100}) {
            FluidLink link{base, rate};
            link.run(1000);
            u64 sent = 0, elapsed = 0;
            for (int i = 0; i < 1000; ++i, link.step()) {
                sent += link.senders[0].cwnd();
                elapsed += link.rtt();
            }
            EXPECT_GE(sent * kMillisecond, elapsed * rate * 95 / 100) << base << " ns, " << rate;
            EXPECT_LE(elapsed / 1000, max(32 * kMillisecond, base * 4 / 3)) << base << " ns, " << rate;
        }
    }
}

TEST(Swift, ASenderThatComesLateStarvesNoOther)
{
    for (const u64 rate : {10, 100}) {
        FluidLink link{100 * kMicrosecond, rate};
        link.run(200);
        link.senders.emplace_back(1024);
        link.run(100);
        u32 early = 0, late = 0;
        for (int i = 0; i < 400; ++i, link.step()) {
            early += link.senders[0].cwnd();
            late += link.senders[1].cwnd();
        }
        EXPECT_LE(max(early, late), 3 * min(early, late)) << rate;
        EXPECT_LE(link.rtt(), 24 * kMillisecond) << rate;
    }
}

// The base is measured afresh now and then, and must not come out longer each time.
TEST(Swift, AStandingQueueDoesNotGrow)
{
    for (const u32 senders : {1, 2, 8}) {
        FluidLink link{100 * kMicrosecond, 100};
        while (link.senders.size() < senders)
            link.senders.emplace_back(1024);
        link.run(20'000);
        EXPECT_LE(link.rtt(), 24 * kMillisecond) << senders;
    }
}

TEST(Swift, OnePauseOfACpuIsNoQueue)
{
    FluidLink link{2 * kMillisecond, 100};
    link.run(200);
    const u32 before = link.senders[0].cwnd();
    link.step(20 * kMillisecond);
    link.step();
    EXPECT_GE(link.senders[0].cwnd(), before * 9 / 10);
}

TEST(Swift, APathThatHasBecomeLongerIsFilledAgain)
{
    for (const u64 ms : {5, 20, 40}) {
        FluidLink link{100 * kMicrosecond, 100};
        link.run(200);
        link.base = ms * kMillisecond;
        link.run(7000 / ms);
        EXPECT_GE(link.senders[0].cwnd(), 85 * ms) << ms;
    }
}

TEST(Swift, AWindowThatLimitsNobodyStaysAsItIs)
{
    Swift swift{1024};
    const u32 before = swift.cwnd();
    for (u64 ms = 1; ms < 1000; ++ms) {
        swift.sample(Instant{ms * kMillisecond}, ms < 500 ? kMillisecond : 50 * kMillisecond);
        swift.delivered(Instant{ms * kMillisecond}, 10);
    }
    EXPECT_EQ(swift.cwnd(), before);
}

}  // namespace
}  // namespace softhca::roce
