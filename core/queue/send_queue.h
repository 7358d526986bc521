// SPDX-License-Identifier: GPL-2.0
// Private copies of the send requests that are under way. Everything after the fetch, retries included, reads these.
#pragma once

#include "core/limits.h"
#include "core/queue/device_half.h"

namespace softhca {

// Its SGEs or inline data follow it in memory.
struct SendEntry {
    SendRequest request;
    u64 first_psn;  // As a count, which does not wrap.
    u32 psn_count;  // Zero for a request that takes none.
    bool done;
    bool injected;  // Its status is a fault rule's.
    bool filled;    // Its packets are all as long as its first.

    const hca_work& work() const { return request.work; }
    bool is(Operations operations) const { return operations.has(request.work.operation); }
    bool is_inline() const { return (request.work.flags & HCA_INLINE) != 0; }
    bool failed() const { return request.status != HCA_SUCCESS; }

    std::span<const Sge> sges() const { return {reinterpret_cast<const Sge*>(this + 1), request.sge_count}; }
    // What comes before the SGEs' data, which may be all.
    std::span<const u8> inline_data() const
    {
        return {reinterpret_cast<const u8*>(sges().data() + request.sge_count),
                is_inline() ? request.length : request.prefix};
    }
};

// Indices count requests without wrapping: head() <= started() <= tail().
class SendQueue {
public:
    Errno allocate(u32 wanted_entries, const hca_qp_caps& granted, u32 least_payload_bytes);

    SendEntry& operator[](u64 index) const
    {
        return *reinterpret_cast<SendEntry*>(&memory_[(index & mask_) * stride_]);
    }

    u64 head() const { return head_; }
    u64 started() const { return started_; }
    u64 tail() const { return tail_; }
    bool empty() const { return head_ == tail_; }
    bool full() const { return tail_ - head_ > mask_; }
    bool has_started() const { return head_ != started_; }
    bool has_waiting() const { return started_ != tail_; }

    // This is the head, unless a READ there has its data and is still waiting to invalidate its key.
    SendEntry& oldest_unfinished() const
    {
        u64 index = head_;
        while ((*this)[index].done && index + 1 < started_)
            [[unlikely]]++ index;
        return (*this)[index];
    }

    // Appends the ring's next request. The queue is not full.
    Fetched fetch(WorkQueues& queues);
    void start() { ++started_; }
    void pop() { started_ = max(started_, ++head_); }

    void clear()
    {
        head_ = started_ = tail_;
        corrupt_ = false;
    }

private:
    Array<u8> memory_;
    u32 stride_ = 0;
    u32 mask_ = 0;
    u32 max_sge_ = 0;
    u32 max_inline_ = 0;
    u64 head_ = 0;
    u64 started_ = 0;
    u64 tail_ = 0;
    bool corrupt_ = false;  // The ring is not read again, not even to flush it.
};

}  // namespace softhca
