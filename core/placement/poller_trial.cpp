// SPDX-License-Identifier: GPL-2.0
// Some traps are timed, and the poller then lives on the time that it saves.
#include "core/placement/poller_trial.h"

namespace softhca {
namespace {

constexpr u32 kTimedTraps = 32;
// Each trial that does not pay puts the next off eight times as long.
constexpr u32 kMostCountedTrials = 4;
// The poller would find such a process idle.
constexpr Nanoseconds kSlowestPost = kMillisecond;
// A trial may lose as much time as the timed traps took, within these bounds. It has paid when it has doubled that.
constexpr Nanoseconds kLeastStake = 200 * kMicrosecond, kMostStake = 3 * kMillisecond;

}  // namespace

bool PollerTrial::wants_progress()
{
    const u32 traps = traps_.load(std::memory_order_relaxed) + 1;
    traps_.store(traps, std::memory_order_relaxed);
    return traps % kTimedTraps == 0 && traps >= kTimedTraps << 3 * trials_.load(std::memory_order_relaxed);
}

bool PollerTrial::begins(Progress progress)
{
    const Guard guard{lock_};
    const Progress before = std::exchange(last_, progress);
    timing_ = !timing_;
    saved_ = 0;
    if (timing_)
        return false;
    traps_ = 0;
    const Nanoseconds took = progress.now - min(before.now, progress.now);
    per_post_ = took / max(progress.posts - before.posts, 1);
    if (per_post_ > kSlowestPost)
        return false;
    // A process that posts at its own pace gains nothing, and must not keep the poller.
    per_post_ -= per_post_ / 32;
    saved_ = stake_ = static_cast<s64>(min(max(took, kLeastStake), kMostStake));
    trials_ = min(trials_ + 1, kMostCountedTrials);
    return true;
}

bool PollerTrial::goes_on(Progress progress)
{
    const Guard guard{lock_};
    if (saved_ <= 0)
        return false;
    const Progress before = std::exchange(last_, progress);
    const auto posts = max<s32>(static_cast<s32>(progress.posts - before.posts), 0);  // Less if a queue has gone.
    saved_ += posts * static_cast<s64>(per_post_) - static_cast<s64>(progress.now - min(before.now, progress.now));
    if (saved_ >= 2 * stake_) {
        saved_ = 2 * stake_;
        trials_ = 0;
    }
    return saved_ > 0;
}

}  // namespace softhca
