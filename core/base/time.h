// SPDX-License-Identifier: GPL-2.0
// Time as the core sees it: handed in with each run, and handed back as a deadline.
#pragma once

#include <compare>

#include "core/base/types.h"

namespace softhca {

using Nanoseconds = u64;  // A duration.

constexpr Nanoseconds kMicrosecond = 1000;
constexpr Nanoseconds kMillisecond = 1000 * kMicrosecond;
constexpr Nanoseconds kForever = ~Nanoseconds{0};

// A moment on the environment's monotonic clock.
struct Instant {
    u64 since_boot = 0;

    constexpr Instant operator+(Nanoseconds delay) const { return {delay == kForever ? kForever : since_boot + delay}; }
    constexpr Nanoseconds operator-(Instant earlier) const { return since_boot - earlier.since_boot; }
    // It goes no further back than the boot.
    constexpr Instant earlier_by(Nanoseconds period) const { return {since_boot - min(period, since_boot)}; }
    constexpr auto operator<=>(const Instant&) const = default;  // NOLINT(modernize-use-nullptr): clang-tidy 14 errs.
};

constexpr Instant kAtOnce{0};
constexpr Instant kNever{kForever};

// For something that gives no sign when it comes: the longer it has been waited for, the longer until the next look.
constexpr Nanoseconds polling_delay(Nanoseconds waited, Nanoseconds least, Nanoseconds most)
{
    return min(max(waited / 4, least), most);
}

}  // namespace softhca
