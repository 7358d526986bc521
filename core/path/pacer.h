// SPDX-License-Identifier: GPL-2.0
// Slows down packets that no acknowledgement paces, when CNPs come back for them: READ responses, and all that a UC QP
// sends. Like DCQCN in an adapter, it cuts the rate at each CNP, and lets it recover while none comes.
#pragma once

#include "core/base/time.h"

namespace softhca {

class Pacer {
public:
    // False has the QP run again by deadline().
    bool allows(Instant now)
    {
        held_back_ = now < next_;
        return !held_back_;
    }

    bool limits() const { return gap_ != 0; }

    // More than one may go at once only if it limits() nothing.
    void sent(Instant now, u32 packets = 1)
    {
        if (now > last_sent_ + kIdle || packets_ >= kMostCounted) {
            counted_since_ = now;
            packets_ = 0;
        }
        packets_ += packets;
        last_sent_ = now;
        if (gap_ != 0) [[unlikely]]
            pace(now);
    }

    // Returns whether there was anything to slow down.
    bool slow_down(Instant now)
    {
        if (packets_ == 0 || now > last_sent_ + kIdle)
            return false;
        if (now < slowed_at_ + kPeriod)
            return true;
        const Nanoseconds gap = max(gap_ != 0 ? gap_ : (now - counted_since_) / packets_, kLeastGap);
        gap_ = min(gap + gap / 8, kMostGap);
        slowed_at_ = eased_at_ = now;
        return true;
    }

    // Each run asks once, at its end.
    Instant take_deadline() { return std::exchange(held_back_, false) ? next_ : kNever; }

private:
    static constexpr Nanoseconds kPeriod = kMillisecond;
    static constexpr Nanoseconds kIdle = 100 * kMillisecond;
    static constexpr Nanoseconds kBurst = 200 * kMicrosecond;  // Timers are not much finer.
    static constexpr Nanoseconds kLeastGap = 128;
    static constexpr Nanoseconds kMostGap = 4 * kMillisecond;
    static constexpr u32 kMostCounted = 4096;

    void pace(Instant now)
    {
        for (; now >= eased_at_ + kPeriod && gap_ != 0; eased_at_ = eased_at_ + kPeriod)
            gap_ = gap_ < kLeastGap ? 0 : gap_ - gap_ / 16;
        next_ = max(next_, now.earlier_by(kBurst)) + gap_;
    }

    Nanoseconds gap_ = 0;  // Between packets. Zero is no limit.
    Instant next_;
    Instant slowed_at_;
    Instant eased_at_;
    Instant last_sent_;
    Instant counted_since_;
    u32 packets_ = 0;
    bool held_back_ = false;
};

}  // namespace softhca
