// SPDX-License-Identifier: GPL-2.0
// What a QP has learnt about the path to its peer: the round trip, how far packets are reordered, and how many may be
// in flight. Ordinary RC and TID RDMA share it.
#pragma once

#include "core/base/time.h"

namespace softhca {

class Path {
public:
    Path() = default;
    explicit Path(u32 mtu) : most_(min(kMostBytes / mtu, kMostPackets)), cwnd_(kFirstPackets), threshold_(most_) {}

    // The congestion window, in packets.
    u32 cwnd() const { return cwnd_; }
    // How long a packet may trail one that was sent after it before it counts as lost.
    Nanoseconds reordering_tolerance() const { return (least_rtt_ / 2 + kLeastTolerance) << doublings_; }
    // How long a sender hears nothing before it asks for news.
    Nanoseconds probe_delay() const { return 2 * smoothed_rtt_ + kMillisecond; }

    void sample(Nanoseconds rtt)
    {
        const bool first = smoothed_rtt_ == 0;
        smoothed_rtt_ = first ? max<Nanoseconds>(rtt, 1) : smoothed_rtt_ - smoothed_rtt_ / 8 + rtt / 8;
        // The least drifts up, so that one lucky sample or a change of route does not look like a queue for ever.
        least_rtt_ = first ? rtt : min(rtt, least_rtt_ + least_rtt_ / 1024 + 1);
    }

    // Until the first loss cwnd doubles in each round trip, as in TCP's slow start. Then it grows by `step` in each.
    void delivered(u32 packets, u32 step)
    {
        if (cwnd_ < threshold_) {
            cwnd_ = min(cwnd_ + packets, threshold_);
        } else if (cwnd_ < most_) {
            growth_ += min(packets, cwnd_) * step;
            const u32 earned = growth_ / cwnd_;
            growth_ %= cwnd_;
            cwnd_ = min(cwnd_ + earned, most_);
        }
    }

    void halve() { threshold_ = cwnd_ = max(cwnd_ / 2, kLeastPackets); }

    // Halves cwnd, but only once for all the losses of one round trip. Returns whether it did.
    bool back_off(Instant now)
    {
        if (now < recovered_at_)
            return false;
        recovered_at_ = now + smoothed_rtt_ + reordering_tolerance();
        halve();
        return true;
    }

    // Loss means congestion if the round trip shows a queue, or if packets were lost in a row, as when a short queue
    // overflows. Other loss is noise, which slowing down would not lessen. Returns whether cwnd shrank.
    bool lost(Instant now, u32 most_in_a_row)
    {
        if (++losses_ % kLossesPerHalving == 0 && doublings_ != 0)
            --doublings_;
        const bool queued = smoothed_rtt_ > least_rtt_ + least_rtt_ / 2 + kHarmlessQueue;
        return (queued || most_in_a_row >= kCongestedInARow) && back_off(now);
    }

    // A packet that was taken for lost was only late, so the tolerance doubles. Real losses bring it down again.
    void resent_needlessly(Instant now)
    {
        losses_ = 0;
        if (now < doubled_at_ + smoothed_rtt_ || doublings_ == kMostDoublings)
            return;
        doubled_at_ = now;
        ++doublings_;
    }

private:
    static constexpr u32 kMostBytes = 1U << 20;
    static constexpr u32 kMostPackets = 1024;
    static constexpr u32 kFirstPackets = 128;
    static constexpr u32 kLeastPackets = 8;
    static constexpr u32 kCongestedInARow = 3;
    static constexpr u32 kMostDoublings = 4;
    static constexpr u32 kLossesPerHalving = 64;
    static constexpr Nanoseconds kLeastTolerance = 250 * kMicrosecond;
    static constexpr Nanoseconds kHarmlessQueue = 2 * kMillisecond;

    u32 most_ = 0;
    u32 cwnd_ = 0;
    u32 threshold_ = 0;  // Where slow start ends.
    u32 growth_ = 0;     // Towards cwnd's next packet, in units of 1/cwnd.
    Instant recovered_at_;

    Nanoseconds smoothed_rtt_ = 0;
    Nanoseconds least_rtt_ = 0;
    Instant doubled_at_;
    u32 doublings_ = 0;
    u32 losses_ = 0;
};

}  // namespace softhca
