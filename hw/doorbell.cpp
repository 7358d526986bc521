// SPDX-License-Identifier: GPL-2.0
// Keeps a process's queues in order for scanning, and scans them.
#include "hw/doorbell.h"

namespace softhca {

// QPs may run in their doorbells, so those are rung only after the lock is dropped.
class Doorbell::DueQps {
public:
    void add(env_qp* qp) { qps_[count_++] = qp; }
    std::span<env_qp* const> all() const { return {qps_.data(), count_}; }

private:
    std::array<env_qp*, 1 + kRecentQueues + kQueuesPerSweep> qps_;
    size_t count_ = 0;
};

bool SendWatch::start(u32 position)
{
    if (at_.load(std::memory_order_relaxed) == position)
        return false;
    at_.store(position, std::memory_order_relaxed);
    std::atomic_thread_fence(std::memory_order_seq_cst);
    return true;
}

env_qp* SendWatch::look()
{
    u32 at = at_.load(std::memory_order_relaxed);
    return at != kNowhere && is_posted(at) && at_.compare_exchange_strong(at, kNowhere) ? qp_ : nullptr;
}

void Doorbell::add(Watch& watch)
{
    const Guard guard{lock_};
    by_qpn_.add(watch);
    ++queues_;
    if (sweep_ == nullptr) {
        sweep_ = &watch;
        return;
    }
    // It goes just behind the sweep, which then reaches all the others as soon as it would have.
    watch.next_ = sweep_;
    watch.previous_ = std::exchange(sweep_->previous_, &watch);
    watch.previous_->next_ = &watch;
}

void Doorbell::remove(Watch& watch)
{
    const Guard guard{lock_};
    by_qpn_.remove(watch);
    for (Watch*& recent : recent_) {
        if (recent == &watch)
            recent = nullptr;
    }
    watch.previous_->next_ = watch.next_;
    watch.next_->previous_ = watch.previous_;
    if (--queues_ == 0)
        sweep_ = nullptr;
    else if (sweep_ == &watch)
        sweep_ = watch.next_;
}

void Doorbell::examine(Watch* watch, DueQps& due)
{
    env_qp* qp = watch != nullptr ? watch->look() : nullptr;
    if (qp == nullptr)
        return;
    due.add(qp);
    for (const Watch* recent : recent_) {
        if (recent == watch)
            return;
    }
    recent_[oldest_recent_++ % kRecentQueues] = watch;
}

void Doorbell::ring(u32 number)
{
    std::atomic_thread_fence(std::memory_order_seq_cst);  // Pairs with the one in SendWatch::start().
    env_qp* qp = nullptr;
    {
        const Guard guard{lock_};
        if (Watch* watch = by_qpn_.find(number))
            qp = watch->look();
    }
    if (qp != nullptr)
        env_qp_doorbell(qp);
}

bool Doorbell::scan(u32 named)
{
    DueQps due;
    bool unfinished;
    {
        const Guard guard{lock_};
        if (named != 0) {
            unswept_ = queues_;
            examine(by_qpn_.find(named), due);
        }
        for (Watch* recent : recent_)
            examine(recent, due);
        for (u32 left = min(queues_, kQueuesPerSweep); left != 0; --left)
            examine(std::exchange(sweep_, sweep_->next_), due);
        unswept_ -= min(unswept_, kQueuesPerSweep);
        unfinished = unswept_ != 0;
    }

    for (env_qp* qp : due.all())
        env_qp_doorbell(qp);
    return unfinished || !due.all().empty();
}

std::optional<u32> Doorbell::count_posts()
{
    const Guard guard{lock_};
    if (queues_ > kQueuesPerSweep)
        return {};
    u32 posts = 0;
    const Watch* watch = sweep_;
    for (u32 left = queues_; left != 0; --left, watch = watch->next_)
        posts += watch->posts_.load(std::memory_order_relaxed);
    return posts;
}

}  // namespace softhca
