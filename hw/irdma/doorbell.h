// SPDX-License-Identifier: GPL-2.0
// Finds the send queues of one process that have new work.
//
// After posting, the provider stores the QPN to a page that all its QPs share, so a store says only that something was
// posted and which QP was last. The valid bits are the truth. A scan looks at the QP that is named, at those that were
// lately busy, and at the next few of all the others: its cost does not grow with their number. After a store, scans
// keep reporting activity until they have been once round.
#pragma once

#include "core/base/lock.h"
#include "hw/irdma/work_ring.h"
#include "hw/qpn_table.h"

namespace softhca::irdma {

// A send queue, as scans see it. It is watched from when its QP finds it empty until a scan finds it is not, because a
// QP that stopped fetching for any other reason will resume by itself.
class Watch : public QpnEntry {
public:
    Watch(WorkRing ring, u32 qpn, env_qp* owner) : QpnEntry(qpn), ring_(ring), owner_(owner) {}

    // True if this is news, in which case a scan may just have missed a post, and the caller must look once more.
    [[nodiscard]] bool start(Position at)
    {
        if (at_.load(std::memory_order_relaxed) == at)
            return false;
        at_.store(at, std::memory_order_relaxed);
        std::atomic_thread_fence(std::memory_order_seq_cst);
        return true;
    }

    void stop() { at_.store(kNowhere, std::memory_order_relaxed); }

private:
    friend class Doorbell;
    static constexpr u32 kNowhere = ~0U;

    bool trip();

    WorkRing ring_;
    std::atomic<u32> at_ = 0;
    env_qp* owner_;
    Watch* next_ = this;
    Watch* previous_ = this;
};

class Doorbell : Immovable {
public:
    static constexpr u32 kRecentQueues = 8;
    static constexpr u32 kQueuesPerSweep = 24;

    explicit Doorbell(SharedMemory page) : page_(std::move(page)) {}

    u64 mmap_offset() const { return page_.mmap_offset(); }

    void add(Watch& watch);
    void remove(Watch& watch);
    // See hca_context_scan().
    bool scan();

private:
    class Tripped;

    void examine(Watch* watch, Tripped& tripped);

    SharedMemory page_;
    SpinLock lock_{ENV_LOCK_CONTEXT};
    QpnTable<Watch, 256> by_qpn_;
    std::array<Watch*, kRecentQueues> recent_{};
    u32 oldest_recent_ = 0;
    Watch* sweep_ = nullptr;  // The next to be swept, in a circle of them all.
    u32 queues_ = 0;
    u32 unswept_ = 0;  // Since the last store.
};

}  // namespace softhca::irdma
