// SPDX-License-Identifier: GPL-2.0
// Posts to a shared receive queue, and frees its entries in any order.
#include "hw/t4/host_srq.h"

#include "hw/t4/wqe.h"

namespace softhca::t4 {

Errno HostSrq::allocate()
{
    TRY(entries_.allocate(ring_.entries().size()));
    return backlog_.allocate(ring_.entries().size());
}

Errno HostSrq::post(const hca_recv_wr& wr)
{
    if (outstanding_ == entries_.size() - 1)
        return Errno::kNoMemory;
    ++outstanding_;

    // There is a backlog only while the next entry is busy, so this keeps the order of posting.
    if (next_is_free()) {
        submit(wr.wr_id, {wr.sges, wr.sge_count});
        return Errno::kOk;
    }

    Waiting& waiting = backlog_.push();
    waiting.wr_id = wr.wr_id;
    waiting.sge_count = wr.sge_count;
    for (u32 i = 0; i < wr.sge_count; ++i)
        waiting.sges[i] = wr.sges[i];
    return Errno::kOk;
}

std::optional<u64> HostSrq::retire(u32 index)
{
    Guard guard{lock_};
    if (index >= entries_.size() || !entries_[index].busy)
        return std::nullopt;
    const u64 wr_id = std::exchange(entries_[index], {}).wr_id;
    --outstanding_;

    while (backlog_.size() != 0 && next_is_free()) {
        const Waiting& waiting = backlog_.pop();
        submit(waiting.wr_id, {waiting.sges, waiting.sge_count});
    }
    return wr_id;
}

void HostSrq::submit(u64 wr_id, std::span<const Sge> sges)
{
    entries_[cursor_.index] = {.wr_id = wr_id, .busy = true};

    Wqe wqe{};
    encode_receive(sges, wqe);
    ring_.put(cursor_, wqe);

    const SharedView status = ring_.status();
    status.store_release(offsetof(abi::Status, producer), static_cast<u16>(cursor_.index));
    status.store_release(offsetof(abi::Status, next_slot), static_cast<u16>(cursor_.slot));
}

}  // namespace softhca::t4
