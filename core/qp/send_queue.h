// SPDX-License-Identifier: GPL-2.0
// Private copies of the send requests that are under way. Everything after the fetch, retries included, reads these.
#pragma once

#include "core/limits.h"
#include "core/queue/format.h"

namespace softhca {

// Its SGEs or inline data follow it in memory.
class SendEntry {
public:
    // Where a request lies in its transport's own numbering, such as PSNs. The count is zero for one that takes none.
    struct Extent {
        u64 first;
        u32 count;
        bool padded;
    };

    const SendRequest& request() const { return request_; }
    const hca_work& work() const { return request_.work; }
    u32 length() const { return request_.length; }
    bool is(Operations operations) const { return operations.has(request_.work.operation); }
    bool is_inline() const { return (request_.work.flags & HCA_INLINE) != 0; }

    std::span<const Sge> sges() const { return {reinterpret_cast<const Sge*>(this + 1), request_.sge_count}; }
    // What comes before the SGEs' data, which may be all.
    std::span<const u8> inline_data() const
    {
        return {reinterpret_cast<const u8*>(sges().data() + request_.sge_count),
                is_inline() ? request_.length : request_.prefix};
    }

    const Extent& extent() const { return extent_; }
    void assign(const Extent& extent) { extent_ = extent; }

    // A request that is done or has failed completes once all before it have.
    void finish() { done_ = true; }
    void fail(hca_status status) { request_.status = status; }
    bool done() const { return done_; }
    bool failed() const { return request_.status != HCA_SUCCESS; }
    u8 status() const { return request_.status; }
    // Whether that status is a fault rule's.
    bool is_injected() const { return injected_; }

private:
    friend class SendQueue;
    friend class Sends;

    SendRequest request_;
    Extent extent_;
    bool done_;
    bool completed_;
    bool injected_;
};

// Indices count requests without wrapping: head() <= started() <= tail().
class SendQueue {
public:
    SendEntry& operator[](u64 index) const
    {
        return *reinterpret_cast<SendEntry*>(&memory_[(index & mask_) * stride_]);
    }

    u64 head() const { return head_; }
    u64 started() const { return started_; }
    u64 tail() const { return tail_; }
    u32 capacity() const { return mask_ + 1; }
    bool empty() const { return head_ == tail_; }
    bool has_started() const { return head_ != started_; }
    bool has_waiting() const { return started_ != tail_; }

    // This is the head, unless a READ there has its data and is still waiting to invalidate its key.
    SendEntry& oldest_unfinished() const
    {
        u64 index = head_;
        while ((*this)[index].done() && index + 1 < started_)
            [[unlikely]]++ index;
        return (*this)[index];
    }

    // Where a UD QP's request has its address, if that is kAddressInRing.
    RingAddress* address_of(SendEntry& entry) const
    {
        return address_offset_ != 0 ? reinterpret_cast<RingAddress*>(reinterpret_cast<u8*>(&entry) + address_offset_)
                                    : nullptr;
    }

    void start() { ++started_; }

protected:
    Errno allocate(u32 wanted_entries, const QpSpec& granted);
    bool full() const { return tail_ - head_ > mask_; }
    // Appends the ring's next request. The queue is not full.
    Fetched append(WorkQueues& queues);

    // The request has completed. It stays until all before it have.
    void remove(u64 index)
    {
        (*this)[index].completed_ = true;
        while (!empty() && (*this)[head_].completed_)
            started_ = max(started_, ++head_);
    }

    void clear()
    {
        head_ = started_ = tail_;
        corrupt_ = false;
    }

private:
    Array<u8> memory_;
    u32 stride_ = 0;
    u32 address_offset_ = 0;
    u32 mask_ = 0;
    u32 max_sge_ = 0;
    u32 max_inline_ = 0;
    u64 head_ = 0;
    u64 started_ = 0;
    u64 tail_ = 0;
    bool corrupt_ = false;  // The ring is not read again, not even to flush it.
};

}  // namespace softhca
