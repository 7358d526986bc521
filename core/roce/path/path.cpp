// SPDX-License-Identifier: GPL-2.0
// A QP takes its peer's lock when its allowance runs out, and once more in a run that has changed anything.
#include "core/roce/path/path.h"

namespace softhca::roce {
namespace {

// How long a QP may keep part of the window and hear nothing, whatever its own timeout. This is the usual timeout, 14.
constexpr Nanoseconds kLongestSilence = Nanoseconds{4096} << 14;
constexpr Nanoseconds kLeastTolerance = 250 * kMicrosecond;
constexpr Nanoseconds kLeastProbeDelay = 250 * kMicrosecond;
constexpr u8 kMostReordering = 5;
constexpr u8 kLossesPerHalving = 16;

}  // namespace

bool SilenceTimer::expire_or_restart()
{
    constexpr u8 kMostRestarts = 64;
    if (restarts_ == kMostRestarts || !path_.was_queued(began_, timer_.end().earlier_by(length_)))
        return timer_.expire();
    ++restarts_;
    timer_.start(length_);
    return false;
}

void Path::attach(PeerRef peer)
{
    peer_ = std::move(peer);
    update();
}

void Path::release()
{
    if (reported_ != 0 || grant_pending_)
        peer_->release(share_);
    reported_ = allowance_ = in_flight_ = 0;
    grant_pending_ = false;
}

Grant Path::update()
{
    usage_.kept = in_flight_ + allowance_;
    usage_.answered = answered_;
    const Grant grant = peer_->update(share_, timers_.now(), std::exchange(usage_, {}));
    allowance_ += grant.packets;
    reported_ = in_flight_ + allowance_;
    grant_pending_ = grant.pending;
    state_ = grant.path;
    return grant;
}

void Path::ask(u32 in_flight, u32 wanted)
{
    if (stalled_) [[unlikely]] {
        refused_ = true;
        allowance_ = in_flight == 0 || !silence_.running() || silence_.expire() ? 1 : 0;
        if (allowance_ != 0) {
            quiet_since_ = timers_.now();
            start_silence();
        }
        return;
    }
    usage_.wanted = wanted - allowance_;
    refused_ = update().packets == 0;
}

void Path::end_run(u32 in_flight)
{
    in_flight_ = in_flight;
    quiet_since_ = in_flight == 0 ? kNever : min(quiet_since_, timers_.now());
    if (in_flight == 0) {
        silence_.stop();
    } else if (silence_.expire()) [[unlikely]] {
        stall();
        if (refused_)
            budget_.run_again();
    } else if (!silence_.running() && !stalled_) {
        start_silence();
    }

    // A run that was cut short leaves its allowance to the next.
    const bool continues = budget_.cut_short();
    if (!continues || stalled_)
        allowance_ = 0;
    if (stalled_ ||
        (reported_ == in_flight + allowance_ && !grant_pending_ && usage_.delivered == 0 && usage_.rtt == 0))
        return;
    usage_.declines_grant = !continues && !refused_;
    if (update().set_aside)
        budget_.run_again();
}

void Path::start_silence()
{
    silence_.start(max(kLongestSilence, 4 * rtt()));
}

// Whether packets that were sent by `sent_by` have waited at any time from `since` on: in this host's qdisc, in a queue
// that someone has told us of, or in one on the way. That shows when the peer is still answering earlier packets.
bool Path::was_queued(Instant sent_by, Instant since)
{
    if (env_queued_bytes(owner_) != 0)
        note_queued();
    return queued_at_ >= since || peer_->is_behind(sent_by, since);
}

void Path::stall()
{
    if (std::exchange(stalled_, true))
        return;
    count_shrinking(peer_->release_after_silence(share_, timers_.now(), min(quiet_since_, timers_.now())));
    reported_ = allowance_ = 0;
    grant_pending_ = false;
}

bool Path::lost(Losses losses)
{
    if (++losses_ % kLossesPerHalving == 0 && reordering_ != 0)
        --reordering_;
    return count_shrinking(peer_->lost(timers_.now(), losses));
}

bool Path::back_off(Congestion sign)
{
    return count_shrinking(peer_->back_off(timers_.now(), sign));
}

bool Path::count_shrinking(bool shrank) const
{
    monitor_.count(hca_congestion_events, shrank ? 1 : 0);
    return shrank;
}

void Path::resent_needlessly()
{
    losses_ = 0;
    if (timers_.now() < doubled_at_ + rtt())
        return;
    doubled_at_ = timers_.now();
    reordering_ = min<u8>(max(reordering_, least_reordering_) + 1, kMostReordering);
}

Nanoseconds Path::reordering_tolerance() const
{
    const u8 level = max(reordering_, least_reordering_);
    return level == 0 ? 0 : (state_.base_rtt / 2 + kLeastTolerance) << (level - 1);
}

// A probe that goes too soon costs two short packets, and causes no resend.
Nanoseconds Path::probe_delay() const
{
    return state_.base_rtt + rtt() / 2 + kLeastProbeDelay;
}

}  // namespace softhca::roce
