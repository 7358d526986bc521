// SPDX-License-Identifier: GPL-2.0
// The congestion controller: how many packets may be in flight between this device and one peer.
#pragma once

#include "core/base/time.h"

namespace softhca::roce {

// No QP has more PSNs in flight than this, and no window is larger.
constexpr u32 kMostPacketsInFlight = 8192;
constexpr u32 kMostBytesInFlight = 16U << 20;

// Packets that a selective acknowledgement has shown to be lost.
struct Losses {
    u32 packets = 0;
    u32 most_in_a_row = 0;
};

// Signs of congestion that leave no doubt.
enum class Congestion : u8 {
    kMarked,   // An ECN mark, or a CNP.
    kGoBackN,  // A loss that has everything after it sent again. Whatever caused it, a smaller window wastes less.
};

class Cwnd {
public:
    explicit Cwnd(u32 mtu);

    u32 packets() const { return packets_; }
    Nanoseconds smoothed_rtt() const { return smoothed_rtt_; }
    Nanoseconds base_rtt() const { return min(base_rtt_, smoothed_rtt_); }
    // The path counts as congested for a while after the window has had to shrink.
    Instant congested_until() const { return congested_until_; }

    // A sender is cwnd-limited. A window that limits nobody shows nothing about the path, so it stays as it is.
    void note_limited(Instant now) { limited_until_ = now + 2 * smoothed_rtt_ + kMillisecond; }
    void sample(Instant now, Nanoseconds rtt);
    void delivered(Instant now, u32 packets);

    // These return whether the window shrank, which it does only once for all the signs of one round trip.
    bool lost(Instant now, Losses losses);
    bool back_off(Instant now, Congestion sign);

private:
    Nanoseconds rtt_limit() const;
    u32 recent_packets() const;
    void end_round(Instant now);
    bool shrink(Instant now, u32 to);

    u32 most_;
    u32 ample_;  // Enough for any short path.
    u32 packets_;
    u32 threshold_;              // Where slow start ends.
    u32 growth_ = 0;             // Towards the next packet, in units of 1/cwnd.
    bool grows_slowly_ = false;  // Since a full queue cost a go-back-N.
    Instant limited_until_;
    Instant recovered_at_;
    Instant congested_until_;

    Nanoseconds smoothed_rtt_ = 0;
    Nanoseconds base_rtt_ = kForever;  // With no queue, as far as we know.

    // A round lasts one round trip. Its least sample shows the queue that stands, whatever the jitter.
    Instant round_ends_;
    Nanoseconds least_of_round_ = kForever;
    u32 slow_rounds_ = 0;  // In a row, above rtt_limit().
    u32 calm_rounds_ = 0;  // Since the window last shrank.

    // Both are halved now and then, so that they describe the latest window or two.
    u32 recently_delivered_ = 0;
    u32 recently_lost_ = 0;
};

}  // namespace softhca::roce
