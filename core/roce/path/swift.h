// SPDX-License-Identifier: GPL-2.0
// The congestion controller: how many packets may be in flight between this device and one peer.
//
// It is Swift (Kumar and others, "Swift: Delay is Simple and Effective for Congestion Control in the Datacenter",
// SIGCOMM 2020). The window grows by a step in each round trip while the delay is below a target, and shrinks by the
// share of the delay that is above it. docs/transport.md lists where we depart from the paper, and why.
#pragma once

#include <optional>

#include "core/roce/path/round_trip.h"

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

class Swift {
public:
    explicit Swift(u32 mtu);

    u32 cwnd() const { return cwnd_; }
    const RoundTrip& rtt() const { return rtt_; }
    // The path counts as congested for a while after the window has had to shrink.
    Instant congested_until() const { return congested_until_; }

    // A sender is cwnd-limited. A window that limits nobody shows nothing about the path, so it stays as it is.
    void note_limited(Instant now) { limited_until_ = now + 2 * rtt_.smoothed() + kMillisecond; }
    void sample(Instant now, Nanoseconds rtt);
    void delivered(Instant now, u32 packets);

    // These return whether the window shrank, which it does only once for all the signs of one round trip.
    bool lost(Instant now, Losses losses);
    bool back_off(Instant now, Congestion sign);

private:
    Nanoseconds target_delay() const;
    bool begin_probe(Instant now);
    void follow_probe(Instant now, Nanoseconds rtt);
    u32 recent_packets() const;
    bool react(Instant now, u32 to);
    void decrease(Instant now, u32 to);

    const u32 max_cwnd_;
    const u32 kib_per_packet_;
    RoundTrip rtt_;
    u32 cwnd_;
    u32 ssthresh_;
    u32 fraction_ = 0;                 // Towards a further packet.
    bool overflow_is_costly_ = false;  // The last loss came from a full queue, and cost a go-back-N.
    Instant limited_until_;
    Instant recovered_at_;  // Until then, acknowledgements are for packets that the last decrease came too late for.
    Instant congested_until_;

    std::optional<Instant> probed_at_;
    Nanoseconds delay_before_probe_ = 0;  // Zero when no probe is under way.
    Nanoseconds least_in_probe_ = 0;

    // Both are halved now and then, so that they describe the latest window or two.
    u32 recently_delivered_ = 0;
    u32 recently_lost_ = 0;
};

}  // namespace softhca::roce
