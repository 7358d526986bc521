// SPDX-License-Identifier: GPL-2.0
// What the host half remembers of the requests in one work queue, oldest first. Neither a WQE nor a CQE has room for a
// request's wr_id. One side adds under the QP's post lock, and the other removes under the CQ's lock.
#pragma once

#include <atomic>

#include "core/base/owned.h"

namespace softhca::irdma {

class WrLog : Immovable {
public:
    struct Entry {
        u64 wr_id;
        u16 wqe_index;
        u8 opcode;  // enum hca_wc_opcode
    };

    explicit WrLog(bool datagrams) : datagrams_(datagrams) {}

    Errno allocate(u32 capacity)
    {
        capacity_ = capacity;
        return entries_.allocate(std::bit_ceil(capacity));
    }

    bool datagrams() const { return datagrams_; }

    bool full() const { return outstanding() == capacity_; }

    void add(const Entry& entry)
    {
        const u32 added = added_.load(std::memory_order_relaxed);
        slot(added) = entry;
        added_.store(added + 1, std::memory_order_release);
    }

    Entry take_oldest()
    {
        if (!INVARIANT(outstanding() != 0))
            return {};
        const u32 removed = removed_.load(std::memory_order_relaxed);
        const Entry entry = slot(removed);
        removed_.store(removed + 1, std::memory_order_release);
        return entry;
    }

    // Older requests go too: they were unsignalled, and succeeded.
    Entry take_through(u32 wqe_index)
    {
        Entry entry = take_oldest();
        for (u32 left = outstanding(); left != 0 && entry.wqe_index != wqe_index; --left)
            entry = take_oldest();
        return entry;
    }

    void clear() { removed_.store(added_.load(std::memory_order_acquire), std::memory_order_release); }

private:
    u32 outstanding() const
    {
        return added_.load(std::memory_order_acquire) - removed_.load(std::memory_order_acquire);
    }
    Entry& slot(u32 count) const { return entries_[count & (entries_.size() - 1)]; }

    Array<Entry> entries_;
    u32 capacity_ = 0;
    std::atomic<u32> added_ = 0;
    std::atomic<u32> removed_ = 0;
    bool datagrams_;
};

}  // namespace softhca::irdma
