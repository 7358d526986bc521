// SPDX-License-Identifier: GPL-2.0
// A QP goes to its peer's lock when it runs out of credit, and once more in a run that has changed anything.
#include "core/path/path.h"

namespace softhca {
namespace {

// How long a QP may hold part of the window and hear nothing, whatever its own timeout. This is the usual timeout, 14.
constexpr Nanoseconds kLongestSilence = Nanoseconds{4096} << 14;
constexpr Nanoseconds kLeastTolerance = 250 * kMicrosecond;
constexpr Nanoseconds kLeastProbeDelay = 250 * kMicrosecond;
constexpr u8 kMostReordering = 5;
constexpr u8 kLossesPerHalving = 16;

}  // namespace

void Path::attach(PeerRef peer)
{
    peer_ = std::move(peer);
    trade(kAtOnce);
}

void Path::withdraw()
{
    if (owed_ != 0 || outstanding_)
        peer_->withdraw(loan_);
    owed_ = credit_ = in_flight_ = 0;
    outstanding_ = false;
}

Terms Path::trade(Instant now)
{
    news_.kept = in_flight_ + credit_;
    news_.answered = answered_;
    const Terms terms = peer_->trade(loan_, now, std::exchange(news_, {}));
    credit_ += terms.lent;
    owed_ = in_flight_ + credit_;
    outstanding_ = terms.outstanding;
    congested_until_ = terms.congested_until;
    cwnd_ = terms.cwnd;
    return terms;
}

void Path::borrow(Instant now, u32 in_flight, u32 wanted)
{
    if (stalled_) [[unlikely]] {
        refused_ = true;
        credit_ = in_flight == 0 || now >= deadline() ? 1 : 0;
        if (credit_ != 0)
            quiet_since_ = now;
        return;
    }
    news_.wanted = wanted - credit_;
    refused_ = trade(now).lent == 0;
}

bool Path::settle(Instant now, u32 in_flight, Continuing continuing, Counters counters)
{
    in_flight_ = in_flight;
    quiet_since_ = in_flight == 0 ? kNever : min(quiet_since_, now);
    if (now >= deadline()) [[unlikely]] {
        if (is_queued(now, kLongestSilence))
            excused_until_ = now + kLongestSilence / 2;
        else
            stall(now, counters);
    }
    if (continuing == Continuing::kNo || stalled_)
        credit_ = 0;
    if (stalled_ || (owed_ == in_flight + credit_ && !outstanding_ && news_.delivered == 0 && news_.rtt == 0))
        return false;
    news_.waives_grant = continuing == Continuing::kNo && !refused_;
    return trade(now).has_grant;
}

Instant Path::deadline() const
{
    if (quiet_since_ == kNever || (stalled_ && !refused_))
        return kNever;
    return max(quiet_since_ + max(kLongestSilence, 4 * smoothed_rtt_), excused_until_);
}

bool Path::is_queued(Instant now, Nanoseconds period) const
{
    return quiet_since_ != kNever && peer_->is_behind(quiet_since_, max(quiet_since_, now.earlier_by(period)));
}

void Path::stall(Instant now, Counters counters)
{
    if (std::exchange(stalled_, true))
        return;
    counters.add(hca_congestion_events, peer_->write_off(loan_, now, min(quiet_since_, now)) ? 1 : 0);
    owed_ = credit_ = 0;
    outstanding_ = false;
}

void Path::sample(Nanoseconds rtt)
{
    const bool first = smoothed_rtt_ == 0;
    news_.rtt = max<Nanoseconds>(rtt, 1);
    smoothed_rtt_ = first ? news_.rtt : smoothed_rtt_ - smoothed_rtt_ / 8 + rtt / 8;
    // The least drifts up, so that one lucky sample or a change of route does not count for ever.
    least_rtt_ = first ? rtt : min(rtt, least_rtt_ + least_rtt_ / 1024 + 1);
}

bool Path::lost(Instant now, Losses losses, Counters counters)
{
    if (++losses_ % kLossesPerHalving == 0 && reordering_ != 0)
        --reordering_;
    const bool shrank = peer_->lost(now, losses);
    counters.add(hca_congestion_events, shrank ? 1 : 0);
    return shrank;
}

bool Path::back_off(Instant now, Congestion sign, Counters counters)
{
    const bool shrank = peer_->back_off(now, sign);
    counters.add(hca_congestion_events, shrank ? 1 : 0);
    return shrank;
}

void Path::resent_needlessly(Instant now)
{
    losses_ = 0;
    if (now < doubled_at_ + smoothed_rtt_)
        return;
    doubled_at_ = now;
    reordering_ = min<u8>(max(reordering_, least_reordering_) + 1, kMostReordering);
}

Nanoseconds Path::reordering_tolerance() const
{
    const u8 level = max(reordering_, least_reordering_);
    return level == 0 ? 0 : (least_rtt_ / 2 + kLeastTolerance) << (level - 1);
}

// A probe that goes too soon costs two short packets, and causes no resend.
Nanoseconds Path::probe_delay() const
{
    return least_rtt_ + smoothed_rtt_ / 2 + kLeastProbeDelay;
}

}  // namespace softhca
