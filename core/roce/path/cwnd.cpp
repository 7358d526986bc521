// SPDX-License-Identifier: GPL-2.0
// Additive increase and multiplicative decrease, after a slow start, as in TCP. docs/transport.md has the reasons for
// the differences.
#include "core/roce/path/cwnd.h"

namespace softhca::roce {
namespace {

constexpr u32 kFirstPackets = 128;
constexpr u32 kLeastPackets = 4;
constexpr u32 kLeastGoBackNPackets = 8;
constexpr u32 kAmpleBytes = 1U << 20;
constexpr u32 kAmplePackets = 1024;

// Senders on short paths all keep the round trip below this. If each went by its own base, one that came late would
// take the others' queue for part of the path, and crowd them out.
constexpr Nanoseconds kShortPathLimit = 12 * kMillisecond;
constexpr Nanoseconds kJitter = 250 * kMicrosecond;
constexpr u32 kSlowRoundsToShrink = 2;
constexpr u32 kSlowRoundsToRebase = 6;
constexpr u32 kMostCalmRounds = 120;
constexpr Nanoseconds kCongestionMemory = 2000 * kMillisecond;

// What tells congestion from a link's own losses.
constexpr Nanoseconds kHarmlessQueue = 2 * kMillisecond;
constexpr u32 kCongestedInARow = 4;
constexpr u32 kLeastRecentPackets = 256;
constexpr u32 kCongestedOneIn = 9;
constexpr u32 kCongestedOneInWhileQueued = 32;
constexpr u32 kSlowGrowthDivisor = 4;

}  // namespace

Cwnd::Cwnd(u32 mtu)
    : most_(min(kMostBytesInFlight / mtu, kMostPacketsInFlight)), ample_(min(kAmpleBytes / mtu, kAmplePackets)),
      packets_(kFirstPackets), threshold_(most_)
{
}

// More than an ample window helps only while it does not lengthen the round trip.
Nanoseconds Cwnd::rtt_limit() const
{
    const Nanoseconds limit = base_rtt_ + base_rtt_ / 4 + kJitter;
    return packets_ < ample_ ? max(limit, kShortPathLimit) : limit;
}

void Cwnd::sample(Instant now, Nanoseconds rtt)
{
    smoothed_rtt_ = smoothed_rtt_ == 0 ? rtt : smoothed_rtt_ - smoothed_rtt_ / 4 + rtt / 4;
    base_rtt_ = min(base_rtt_, smoothed_rtt_);
    least_of_round_ = min(least_of_round_, rtt);
    // Slow start would double a queue before a whole round had shown it.
    if (smoothed_rtt_ > max(rtt_limit(), kShortPathLimit))
        threshold_ = min(threshold_, packets_);
    if (now >= round_ends_) {
        end_round(now);
        round_ends_ = now + rtt;
    }
}

void Cwnd::end_round(Instant now)
{
    const Nanoseconds rtt = std::exchange(least_of_round_, kForever);
    const bool in_use = now < limited_until_;
    if (rtt <= rtt_limit() || !in_use) {
        slow_rounds_ = 0;
        calm_rounds_ = min(calm_rounds_ + (in_use ? 1 : 0), kMostCalmRounds);
        return;
    }
    if (++slow_rounds_ < kSlowRoundsToShrink)
        return;

    const Nanoseconds limit = max(rtt_limit(), kShortPathLimit);
    if (rtt <= limit) {
        threshold_ = packets_ = max(packets_ - packets_ / 8, ample_);
        slow_rounds_ = packets_ == ample_ ? kSlowRoundsToShrink : 0;
        calm_rounds_ = 0;
    } else if (packets_ > kLeastPackets) {
        if (shrink(now, max<u64>(packets_ * limit / rtt * 3 / 4, packets_ / 2)))
            slow_rounds_ = 0;
    } else if (slow_rounds_ >= kSlowRoundsToRebase) {
        // The delay is not our doing: the route has changed, or others keep a queue there.
        base_rtt_ = rtt;
        threshold_ = most_;
        slow_rounds_ = 0;
    }
}

u32 Cwnd::recent_packets() const
{
    return max(2 * packets_, kLeastRecentPackets);
}

// The longer all has been calm, the larger the step, so that a long path is filled again in good time.
void Cwnd::delivered(Instant now, u32 packets)
{
    const u32 recent = recent_packets();
    for (recently_delivered_ += min(packets, 4 * recent); recently_delivered_ >= recent;) {
        recently_delivered_ -= recent / 2;
        recently_lost_ /= 2;
    }
    if (now >= limited_until_ || slow_rounds_ != 0)
        return;
    if (packets_ < threshold_) {
        // It pauses at an ample window, for a round to show whether more would help.
        packets_ = min(packets_ + packets, packets_ < ample_ ? min(threshold_, ample_) : threshold_);
        return;
    }
    growth_ += min(packets, packets_) * (1 + packets_ / 64) * (1 + calm_rounds_ / 8);
    const u32 price = grows_slowly_ ? kSlowGrowthDivisor * packets_ : packets_;
    const u32 earned = growth_ / price;
    growth_ %= price;
    threshold_ = packets_ = min(packets_ + earned, most_);
}

// Loss means congestion if packets were lost in a row, as when a short queue overflows; if very many were; or if the
// round trip shows a long queue. A shorter wait may be only the peer's CPU falling behind, so it takes several losses
// as well. Other loss is noise, which slowing down would not lessen. Only slow start overshoots by half: later, so deep
// a cut would leave a short queue empty.
bool Cwnd::lost(Instant now, Losses losses)
{
    grows_slowly_ = false;
    recently_lost_ += losses.packets;
    if (losses.most_in_a_row >= kCongestedInARow)
        return shrink(now, packets_ < threshold_ ? packets_ / 2 : packets_ * 3 / 4);
    const bool queued = smoothed_rtt_ > kHarmlessQueue && smoothed_rtt_ - kHarmlessQueue > base_rtt_ + base_rtt_ / 4;
    const bool many = recently_lost_ * (queued ? kCongestedOneInWhileQueued : kCongestedOneIn) >= recent_packets();
    return (many || (queued && smoothed_rtt_ > kShortPathLimit)) && shrink(now, packets_ * 3 / 4);
}

bool Cwnd::back_off(Instant now, Congestion sign)
{
    if (sign == Congestion::kMarked)
        return shrink(now, packets_ * 3 / 4);
    grows_slowly_ = smoothed_rtt_ > kHarmlessQueue && smoothed_rtt_ / 2 > base_rtt_;
    return shrink(now, max(packets_ / 2, min(packets_, kLeastGoBackNPackets)));
}

bool Cwnd::shrink(Instant now, u32 to)
{
    if (now < recovered_at_)
        return false;
    recovered_at_ = now + smoothed_rtt_ + smoothed_rtt_ / 2;
    threshold_ = packets_ = max(to, kLeastPackets);
    congested_until_ = now + kCongestionMemory;
    calm_rounds_ = 0;
    recently_lost_ = 0;
    return true;
}

}  // namespace softhca::roce
