// SPDX-License-Identifier: GPL-2.0
// Which losses the congestion controller takes for congestion.
#include <gtest/gtest.h>

#include "core/roce/path/cwnd.h"

namespace softhca::roce {
namespace {

// On a path of 100 µs whose round trip has grown to `rtt`: how many lone losses it takes to shrink the window.
u32 losses_to_shrink(Nanoseconds rtt)
{
    const Instant now{kMillisecond};
    Cwnd cwnd{1024};
    cwnd.sample(now, 100 * kMicrosecond);
    for (int i = 0; i < 40; ++i)
        cwnd.sample(now, rtt);
    u32 losses = 1;
    while (losses < 1000 && !cwnd.lost(now, {.packets = 1, .most_in_a_row = 1}))
        ++losses;
    return losses;
}

// A new window counts 256 packets as recent.
TEST(Cwnd, TheLongerTheQueueTheFewerLossesItTakesForNoise)
{
    EXPECT_EQ(losses_to_shrink(kMillisecond), 29U);
    EXPECT_EQ(losses_to_shrink(5 * kMillisecond), 8U);
    EXPECT_EQ(losses_to_shrink(15 * kMillisecond), 1U);
}

}  // namespace
}  // namespace softhca::roce
