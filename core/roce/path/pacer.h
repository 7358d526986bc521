// SPDX-License-Identifier: GPL-2.0
// Slows down packets that no acknowledgement paces, when CNPs come back for them: READ responses, and all that a UC QP
// sends. Like DCQCN in an adapter, it cuts the rate at each CNP, and lets it recover while none comes.
#pragma once

#include "core/qp/timers.h"

namespace softhca::roce {

class Pacer {
public:
    explicit Pacer(Timers& timers) : timers_(timers) {}

    // False has the QP run again when it would be true.
    bool allows()
    {
        if (timers_.now() >= next_) [[likely]]
            return true;
        timers_.wake_by(next_);
        return false;
    }

    bool limits() const { return gap_ != 0; }

    // More than one may go at once only if it limits() nothing.
    void sent(u32 packets = 1)
    {
        const Instant now = timers_.now();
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
    bool slow_down()
    {
        const Instant now = timers_.now();
        if (packets_ == 0 || now > last_sent_ + kIdle)
            return false;
        if (now < slowed_at_ + kPeriod)
            return true;
        const Nanoseconds gap = max(gap_ != 0 ? gap_ : (now - counted_since_) / packets_, kLeastGap);
        gap_ = min(gap + gap / 8, kMostGap);
        slowed_at_ = eased_at_ = now;
        return true;
    }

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

    Timers& timers_;
    Nanoseconds gap_ = 0;  // Between packets. Zero is no limit.
    Instant next_;
    Instant slowed_at_;
    Instant eased_at_;
    Instant last_sent_;
    Instant counted_since_;
    u32 packets_ = 0;
};

}  // namespace softhca::roce
