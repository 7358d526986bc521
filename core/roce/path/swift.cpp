// SPDX-License-Identifier: GPL-2.0
// Names in the style of fs_range and max_mdf are the paper's.
#include "core/roce/path/swift.h"

namespace softhca::roce {
namespace {

constexpr u32 kInitialCwnd = 128;
constexpr u32 kMinCwnd = 4;
constexpr u32 kMinGoBackNCwnd = 8;
constexpr Nanoseconds kFsRange = 32 * kMillisecond;
constexpr Nanoseconds kFsAlpha = 150 * kMillisecond;
constexpr u32 kFsMaxKib = 8192;
constexpr Nanoseconds kLongQueue = 12 * kMillisecond;  // More than a busy CPU explains.
constexpr Nanoseconds kJitter = 250 * kMicrosecond;
constexpr Nanoseconds kProbeInterval = 5000 * kMillisecond;
constexpr Nanoseconds kCongestionMemory = 2000 * kMillisecond;

// Alpha over the square root of a window, which two of Newton's steps find closely enough.
constexpr Nanoseconds flow_scaling(u32 kib)
{
    const u32 square = kib << 16;
    u32 root = 1U << std::bit_width(square) / 2;
    for (int step = 0; step < 2; ++step)
        root = (root + square / root) / 2;
    return (kFsAlpha << 8) / root;
}

}  // namespace

Swift::Swift(u32 mtu)
    : max_cwnd_(min(kMostBytesInFlight / mtu, kMostPacketsInFlight)), kib_per_packet_(divide_up(mtu, 1024)),
      cwnd_(kInitialCwnd), ssthresh_(max_cwnd_)
{
}

// Flow scaling gives a smaller window a longer target, which has senders share a queue fairly. It is not added to the
// base target, since a sender that came late takes the others' queue for part of the path, and would crowd them out.
Nanoseconds Swift::target_delay() const
{
    const Nanoseconds scaled = flow_scaling(min(cwnd_ * kib_per_packet_, kFsMaxKib)) - flow_scaling(kFsMaxKib);
    return max(rtt_.base() + rtt_.base() / 4 + kJitter, min(scaled, kFsRange));
}

void Swift::sample(Instant now, Nanoseconds rtt)
{
    rtt_.sample(now, rtt);
    if (delay_before_probe_ != 0) [[unlikely]]
        follow_probe(now, rtt);
    if (now >= limited_until_ || now < recovered_at_)
        return;
    const Nanoseconds target = target_delay(), delay = rtt_.standing();
    // Slow start would double a queue twice more before it had stood for long enough to show.
    if (min(rtt, rtt_.smoothed()) > max(target, kLongQueue))
        ssthresh_ = min(ssthresh_, cwnd_);
    if (delay <= target)
        return;
    if (delay > kLongQueue)
        congested_until_ = now + kCongestionMemory;
    // Beta is 0.8, and max_mdf is a half.
    if (!begin_probe(now))
        decrease(now, max<u64>(cwnd_ - 1 - cwnd_ * (delay - target) / delay * 4 / 5, cwnd_ / 2));
}

// The base may be another route's, or may be a queue that was there when we came. So, as in BBR's ProbeRTT, the window
// now and then all but closes for a round trip, and slow start opens it again. A long base is doubted at once.
bool Swift::begin_probe(Instant now)
{
    if (!probed_at_ && rtt_.base() <= kLongQueue)
        probed_at_ = now;
    if (probed_at_ && now < *probed_at_ + max(kProbeInterval, 256 * rtt_.base()))
        return false;
    probed_at_ = now;
    delay_before_probe_ = rtt_.standing();
    least_in_probe_ = kForever;
    const u32 before = cwnd_;
    decrease(now, kMinCwnd);
    ssthresh_ = before;
    return true;
}

// A delay that is no shorter for a probe is the path's own. Others' slow start can feign that, so it is doubted too.
void Swift::follow_probe(Instant now, Nanoseconds rtt)
{
    least_in_probe_ = min(least_in_probe_, rtt);
    if (now < *probed_at_ + 4 * delay_before_probe_)
        return;
    const bool longer_path = least_in_probe_ >= delay_before_probe_ - delay_before_probe_ / 32;
    rtt_.rebase(longer_path ? delay_before_probe_ : min(rtt_.base(), least_in_probe_));
    delay_before_probe_ = 0;
    if (longer_path) {
        ssthresh_ = max_cwnd_;
        probed_at_.reset();
    }
}

u32 Swift::recent_packets() const
{
    return max(2 * cwnd_, 256);
}

void Swift::delivered(Instant now, u32 packets)
{
    const u32 recent = recent_packets();
    for (recently_delivered_ += min(packets, 4 * recent); recently_delivered_ >= recent;) {
        recently_delivered_ -= recent / 2;
        recently_lost_ /= 2;
    }
    if (now >= limited_until_ || rtt_.standing() > target_delay())
        return;
    if (cwnd_ < ssthresh_) {
        cwnd_ = min(cwnd_ + (now < recovered_at_ ? 0 : packets), ssthresh_);
        return;
    }
    const u32 ai = 1 + cwnd_ / 32, whole = overflow_is_costly_ ? 4 * cwnd_ : cwnd_;
    fraction_ += ai * min(packets, cwnd_);
    const u32 earned = fraction_ / whole;
    fraction_ %= whole;
    ssthresh_ = cwnd_ = min(cwnd_ + earned, max_cwnd_);
}

// A link's own losses are noise, which slowing down would not lessen. As in TCP Veno, the longer the queue that the
// round trip shows, the likelier a loss is to mean congestion. A queue too short to show drops packets in a row.
bool Swift::lost(Instant now, Losses losses)
{
    recently_lost_ += losses.packets;
    overflow_is_costly_ = false;
    u32 noise = recent_packets() / 9;
    if (rtt_.shows_queue())
        noise = rtt_.smoothed() <= kLongQueue ? recent_packets() / 32 - 1 : 0;
    if (losses.most_in_a_row < 4 && recently_lost_ <= noise)
        return false;
    // Only slow start overshoots by half. Later, so deep a cut would leave a short queue empty.
    return react(now, cwnd_ < ssthresh_ ? cwnd_ / 2 : cwnd_ * 3 / 4);
}

bool Swift::back_off(Instant now, Congestion sign)
{
    if (sign == Congestion::kMarked)
        return react(now, cwnd_ * 3 / 4);
    overflow_is_costly_ = rtt_.shows_queue();
    return react(now, max(cwnd_ / 2, min(cwnd_, kMinGoBackNCwnd)));
}

bool Swift::react(Instant now, u32 to)
{
    if (now < recovered_at_)
        return false;
    decrease(now, to);
    congested_until_ = now + kCongestionMemory;
    return true;
}

void Swift::decrease(Instant now, u32 to)
{
    recovered_at_ = now + rtt_.smoothed() + rtt_.smoothed() / 2;
    ssthresh_ = cwnd_ = max(to, kMinCwnd);
    recently_lost_ = 0;
}

}  // namespace softhca::roce
