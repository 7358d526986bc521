// SPDX-License-Identifier: GPL-2.0
// What a sender has learnt about the path: its round trip, how far it reorders, and how much it can carry.
#pragma once

#include "core/base/time.h"
#include "core/transport/window.h"

namespace softhca::tid {

class PathModel {
public:
    explicit PathModel(u32 mtu) : window_(mtu, kWindowStep) {}

    u32 window() const { return window_.packets(); }
    // How long a packet may trail one that was sent after it before it counts as lost.
    Nanoseconds patience() const { return (least_ / 2 + kLeastPatience) << doublings_; }
    Nanoseconds probe_delay() const { return 2 * smoothed_ + kMillisecond; }

    void sample(Nanoseconds round_trip)
    {
        const bool first = smoothed_ == 0;
        smoothed_ = first ? max<Nanoseconds>(round_trip, 1) : smoothed_ - smoothed_ / 8 + round_trip / 8;
        // The floor drifts up, so that one lucky sample or a change of route does not look like a queue for ever.
        least_ = first ? round_trip : min(round_trip, least_ + least_ / 1024 + 1);
    }

    void delivered(u32 packets) { window_.grow(packets); }

    // A queue that overflows is long first, or else drops packets in runs. Other loss is noise, and slowing down
    // would not lessen it. Returns whether the window shrank.
    bool lost(Nanoseconds now, u32 longest_run)
    {
        if (++losses_ % kLossesPerHalving == 0 && doublings_ != 0)
            --doublings_;
        const bool queued = smoothed_ > least_ + least_ / 2 + kHarmlessQueue;
        return (queued || longest_run >= kTellingRun) && back_off(now);
    }

    // One round trip's losses are one event.
    bool back_off(Nanoseconds now)
    {
        if (now < calm_at_)
            return false;
        calm_at_ = now + smoothed_ + patience();
        window_.shrink();
        return true;
    }

    void resent_needlessly(Nanoseconds now)
    {
        losses_ = 0;
        if (now < doubled_at_ + smoothed_ || doublings_ == kMostDoublings)
            return;
        doubled_at_ = now;
        ++doublings_;
    }

private:
    static constexpr u32 kWindowStep = 8;
    static constexpr u32 kTellingRun = 3;
    static constexpr u32 kMostDoublings = 4;
    static constexpr u32 kLossesPerHalving = 64;
    static constexpr Nanoseconds kLeastPatience = 250 * kMicrosecond;
    static constexpr Nanoseconds kHarmlessQueue = 2 * kMillisecond;

    Window window_;
    Nanoseconds smoothed_ = 0;
    Nanoseconds least_ = 0;
    Nanoseconds calm_at_ = 0;
    Nanoseconds doubled_at_ = 0;
    u32 doublings_ = 0;
    u32 losses_ = 0;
};

}  // namespace softhca::tid
