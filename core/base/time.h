// SPDX-License-Identifier: GPL-2.0
// Time as the core sees it: handed in with each run, and handed back as a deadline.
#pragma once

#include "core/base/types.h"

namespace softhca {

// A span, or a moment on the environment's monotonic clock.
using Nanoseconds = u64;

constexpr Nanoseconds kMicrosecond = 1000;
constexpr Nanoseconds kMillisecond = 1000 * kMicrosecond;
constexpr Nanoseconds kNever = ~Nanoseconds{0};

class Deadline {
public:
    void set(Nanoseconds now, Nanoseconds delay) { at_ = delay == kNever ? kNever : now + delay; }
    void clear() { at_ = kNever; }
    bool armed() const { return at_ != kNever; }
    Nanoseconds at() const { return at_; }

    // True once, when the time has come.
    bool expire(Nanoseconds now)
    {
        if (now < at_)
            return false;
        clear();
        return true;
    }

private:
    Nanoseconds at_ = kNever;
};

}  // namespace softhca
