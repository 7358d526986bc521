// SPDX-License-Identifier: GPL-2.0
// Finds the queues of one process that have news, for formats whose doorbell is a store to a page.
//
// A store that traps names its queue. While the page is mapped, stores overwrite each other, and say only that
// something was posted and which queue was last. The rings are the truth. A scan then looks at the queue that is named,
// at those that were lately busy, and at the next few of all the others: its cost does not grow with their number.
// After a store, scans keep reporting activity until they have been once round.
#pragma once

#include <atomic>
#include <optional>

#include "core/base/lock.h"
#include "hw/qpn_table.h"

namespace softhca {

// A queue, as its doorbell sees it.
class Watch : public QpnEntry {
public:
    using QpnEntry::QpnEntry;

protected:
    ~Watch() = default;

    void count_post() { posts_.store(posts_.load(std::memory_order_relaxed) + 1, std::memory_order_relaxed); }

private:
    friend class Doorbell;

    // Looks for news, under the doorbell's lock. Returns the QP that has to run for it, if any.
    virtual env_qp* look() = 0;

    std::atomic<u32> posts_ = 0;
    Watch* next_ = this;
    Watch* previous_ = this;
};

// A send queue is watched from when its QP finds it empty until the doorbell finds it is not, because a QP that stopped
// fetching for any other reason will resume by itself.
class SendWatch : public Watch {
public:
    SendWatch(u32 qpn, env_qp* owner) : Watch(qpn), qp_(owner) {}

protected:
    ~SendWatch() = default;

    // `fetch` returns whether there was anything. It may move `position` even if there was not.
    template <typename Fetch>
    void fetch_or_watch(const auto& position, Fetch fetch)
    {
        if (fetch() || (start(position) && fetch())) {
            at_.store(kNowhere, std::memory_order_relaxed);
            count_post();
        }
    }

private:
    static constexpr u32 kNowhere = ~0U;

    virtual bool is_posted(u32 position) const = 0;
    env_qp* look() final;
    // Watches `position`. True if it was not watched yet: a post may then just have gone unseen, so the caller looks
    // again.
    bool start(u32 position);

    std::atomic<u32> at_ = 0;
    env_qp* qp_;
};

class Doorbell : Immovable {
public:
    static constexpr u32 kRecentQueues = 8;
    static constexpr u32 kQueuesPerSweep = 24;

    void add(Watch& watch);
    void remove(Watch& watch);
    // For a store that has trapped. None is lost then, so only the queue that it names is looked at.
    void ring(u32 number);
    // See hca_context_scan(). `named` is from the last store since the previous scan, or zero.
    bool scan(u32 named);
    // The requests that its queues have yielded, unless there are more queues than every scan reaches.
    std::optional<u32> count_posts();

private:
    class DueQps;

    void examine(Watch* watch, DueQps& due);

    SpinLock lock_{ENV_LOCK_CONTEXT};
    QpnTable<Watch, 256> by_qpn_;
    std::array<Watch*, kRecentQueues> recent_{};
    u32 oldest_recent_ = 0;
    Watch* sweep_ = nullptr;  // The next to be swept, in a circle of them all.
    u32 queues_ = 0;
    u32 unswept_ = 0;  // Since the last store.
};

}  // namespace softhca
