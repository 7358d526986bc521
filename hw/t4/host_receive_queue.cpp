// SPDX-License-Identifier: GPL-2.0
// Pairs receive CQEs with their requests. One that is not from an SRQ names none, so only its MSN shows a mismatch.
#include "hw/t4/host_receive_queue.h"

#include "hw/t4/wqe.h"

namespace softhca::t4 {
namespace {

void describe_message(const Cqe& cqe, hca_wc& wc)
{
    wc.length = cqe.length;
    if (cqe.opcode == abi::kWriteImmediate) {
        wc.opcode = HCA_WC_RECEIVE_WRITE_IMM;
        wc.flags = HCA_WC_IMMEDIATE;
        wc.immediate = cqe.immediate;
    } else if (cqe.opcode == abi::kSendInvalidate || cqe.opcode == abi::kSolicitedSendInvalidate) {
        wc.flags = HCA_WC_INVALIDATED;
        wc.invalidated_key = cqe.key;
    }
}

bool takes_a_receive(abi::Opcode opcode)
{
    return (opcode >= abi::kSend && opcode <= abi::kSolicitedSendInvalidate) || opcode == abi::kWriteImmediate;
}

}  // namespace

Errno HostReceiveQueue::post(const hca_recv_wr& wr)
{
    if (srq_ != nullptr)
        return Errno::kInvalid;
    if (!has_room())
        return Errno::kNoMemory;

    Wqe wqe{};
    encode_receive({wr.sges, wr.sge_count}, wqe);
    wr_ids_[next_index()] = wr.wr_id;
    submit(wqe);
    return Errno::kOk;
}

void HostReceiveQueue::accept(const Cqe& cqe, SoftwareCq& out)
{
    // An SRQ entry is not the QP's to flush unless the device says so, and only its CQE can free it.
    if (flushed_ && srq_ == nullptr)
        return;

    const std::optional<u64> wr_id = takes_a_receive(cqe.opcode) ? retire(cqe.srq_entry) : std::nullopt;
    if (!wr_id)
        return fail_qp();

    Outcome outcome = cqe.outcome;
    if (cqe.msn != next_msn_++ && outcome.error == abi::kNoError) {
        outcome = {.error = abi::kBadMsn};
        fail_qp();
    }

    hca_wc wc = completion(*wr_id, HCA_WC_RECEIVE, outcome);
    if (wc.status == HCA_SUCCESS)
        describe_message(cqe, wc);
    out.push(wc);
}

void HostReceiveQueue::flush(u32 stop, u32 held_srq_entry, SoftwareCq& out)
{
    flushed_ = true;
    // Each receive that has completed has moved oldest() on.
    u32 left = srq_ != nullptr ? min(held_srq_entry, 1) : outstanding_before(stop);
    for (; left != 0; --left) {
        if (const std::optional<u64> wr_id = retire(held_srq_entry))
            out.push(completion(*wr_id, HCA_WC_RECEIVE, kFlushOutcome));
    }
}

std::optional<u64> HostReceiveQueue::retire(u32 srq_entry)
{
    if (srq_ != nullptr)
        return srq_->retire(srq_entry - kFirstSrqEntry);
    if (oldest() == end())
        return std::nullopt;

    const u64 wr_id = wr_ids_[oldest()];
    retire_oldest();
    return wr_id;
}

void HostReceiveQueue::restart(Cursor cursor, u32 next_msn)
{
    restart_at(cursor);
    next_msn_ = next_msn;
}

}  // namespace softhca::t4
