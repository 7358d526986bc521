// SPDX-License-Identifier: GPL-2.0
// Sizes the private send queue, and fills it.
#include "core/qp/send_queue.h"

namespace softhca {
namespace {

// More would not fit in a congestion window. The rest of a deep queue waits in its ring.
constexpr u32 kMostEntries = 512;

}  // namespace

Errno SendQueue::allocate(u32 wanted_entries, const QpSpec& granted)
{
    const u32 entries = std::bit_ceil(min(wanted_entries, kMostEntries));
    max_sge_ = max<u32>(min(granted.caps.max_send_sge, kMaxSge), granted.least_payload_bytes / sizeof(Sge));
    max_inline_ = max(max<u32>(granted.caps.max_inline, sizeof(u64)), granted.least_payload_bytes);
    stride_ = sizeof(SendEntry) + round_up<u32>(max<u32>(max_sge_ * sizeof(Sge), max_inline_), alignof(SendEntry));
    address_offset_ = granted.type == HCA_QP_UD ? std::exchange(stride_, stride_ + sizeof(RingAddress)) : 0;
    mask_ = entries - 1;
    return memory_.allocate(size_t{entries} * stride_);
}

Fetched SendQueue::append(WorkQueues& queues)
{
    if (corrupt_)
        return Fetched::kCorrupt;
    SendEntry& entry = (*this)[tail_];
    entry = {};
    void* payload = &entry + 1;
    const Fetched fetched = queues.fetch_send(
        entry.request_,
        {{static_cast<Sge*>(payload), max_sge_}, {static_cast<u8*>(payload), max_inline_}, address_of(entry)});
    if (fetched == Fetched::kRequest)
        ++tail_;
    corrupt_ = fetched == Fetched::kCorrupt;
    return fetched;
}

}  // namespace softhca
