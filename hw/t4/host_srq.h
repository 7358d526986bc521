// SPDX-License-Identifier: GPL-2.0
// The host half of a shared receive queue.
#pragma once

#include <optional>

#include "hw/t4/work_ring.h"

namespace softhca::t4 {

// A CQE names a receive by its entry, and the device hands out entries in ring order. But QPs finish with them in any
// order, so the next entry may still be busy when the queue has room. A post then waits its turn in a backlog.
class HostSrq {
public:
    // `lock` guards it all. post() and backlog() are called with it held.
    HostSrq(const WorkRing& ring, SpinLock& lock) : ring_(ring), lock_(lock) {}
    Errno allocate();

    Errno post(const hca_recv_wr& wr);
    u32 backlog() const { return backlog_.size(); }

    // Frees an entry, and returns its wr_id if it was busy. Takes the lock.
    std::optional<u64> retire(u32 index);

private:
    struct Entry {
        u64 wr_id;
        bool busy;
    };

    struct Waiting {
        u64 wr_id;
        u32 sge_count;
        Sge sges[abi::kMaxReceiveSge];
    };

    bool next_is_free() const { return !entries_[cursor_.index].busy; }
    void submit(u64 wr_id, std::span<const Sge> sges);

    const WorkRing& ring_;
    SpinLock& lock_;
    Cursor cursor_;
    Array<Entry> entries_;
    u32 outstanding_ = 0;  // Busy entries, and the backlog.
    Backlog<Waiting> backlog_;
};

}  // namespace softhca::t4
