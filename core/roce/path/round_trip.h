// SPDX-License-Identifier: GPL-2.0
// The one estimate of the round trip to a peer, which the congestion controller and all the timers use.
#pragma once

#include "core/base/time.h"

namespace softhca::roce {

class RoundTrip {
public:
    Nanoseconds smoothed() const { return smoothed_; }
    // With no queue, as far as we know.
    Nanoseconds base() const { return min(base_, smoothed_); }
    // With the queue that has stood for a whole round trip, and so without the pauses of either end's CPU.
    Nanoseconds standing() const { return min(min(least_, least_before_), smoothed_); }
    // A shorter wait than this may be only the peer's CPU falling behind.
    bool shows_queue() const { return smoothed_ > max(2 * base(), 2 * kMillisecond); }

    void sample(Instant now, Nanoseconds rtt)
    {
        smoothed_ = smoothed_ == 0 ? rtt : smoothed_ - smoothed_ / 4 + rtt / 4;
        base_ = min(base_, smoothed_);
        if (now >= round_ends_) {
            least_before_ = std::exchange(least_, rtt);
            round_ends_ = now + rtt;
        }
        least_ = min(least_, rtt);
    }

    void rebase(Nanoseconds base) { base_ = base; }

private:
    Nanoseconds smoothed_ = 0;
    Nanoseconds base_ = kForever;
    Nanoseconds least_ = 0, least_before_ = 0;  // Of this round trip's samples, and of the last one's.
    Instant round_ends_;
};

}  // namespace softhca::roce
