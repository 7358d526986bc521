// SPDX-License-Identifier: GPL-2.0
// A CQE is parked with its request. Requests then leave from the old end, as far as the CQEs so far vouch for them.
#include "hw/t4/host_send_queue.h"

#include "hw/t4/wqe.h"

namespace softhca::t4 {

Errno HostSendQueue::post(const hca_send_wr& wr, bool signal_all)
{
    Wqe wqe{};
    TRY(encode_send(wr, wqe));
    if (!has_room())
        return Errno::kNoMemory;

    requests_[next_index()] = {
        .wr_id = wr.work.wr_id,
        .length = static_cast<u32>(total_length({wr.sges, wr.sge_count})),
        .operation = wr.work.operation,
        .signalled = signal_all || (wr.work.flags & HCA_SIGNALLED) != 0,
    };
    submit(wqe);
    return Errno::kOk;
}

void HostSendQueue::accept(const Cqe& cqe, SoftwareCq& out)
{
    if (flushed_)
        return;
    if (cqe.opcode == abi::kReadResponse)
        return accept_read_response(cqe, out);

    const bool outstanding =
        cqe.index < circle().size() && circle().distance(oldest(), cqe.index) < circle().distance(oldest(), end());
    if (outstanding && !requests_[cqe.index].reported)
        report(cqe.index, cqe.outcome, out);
    else
        fail_qp();
}

void HostSendQueue::accept_read_response(const Cqe& cqe, SoftwareCq& out)
{
    // One that is marked as from the send queue reports a response that we sent, and completes no READ of ours.
    if (!cqe.from_send_queue && cqe.key != abi::kUnsolicitedKey) {
        for (const u32 stop = end(); read_search_ != stop; read_search_ = circle().after(read_search_)) {
            if (const Request& request = requests_[read_search_]; request.is_read() && !request.reported)
                return report(read_search_, cqe.outcome, out);
        }
    }
    if (cqe.outcome.error != abi::kNoError)
        fail_qp();
}

void HostSendQueue::report(u32 index, Outcome outcome, SoftwareCq& out)
{
    requests_[index].reported = true;
    requests_[index].outcome = outcome;
    ++parked_;

    // A parked CQE further on shows that the unsignalled requests before it are done.
    while (parked_ != 0 && !requests_[oldest()].awaited())
        retire(out);
}

void HostSendQueue::flush(u32 stop, u32 unexecuted, SoftwareCq& out)
{
    flushed_ = true;
    for (u32 left = outstanding_before(stop); left != 0; --left) {
        Request& request = requests_[oldest()];
        if (request.awaited() || (!request.reported && left <= unexecuted))
            request.outcome = kFlushOutcome;
        retire(out);
    }
}

void HostSendQueue::retire(SoftwareCq& out)
{
    const u32 index = oldest();
    const Request& request = requests_[index];
    if (request.visible()) {
        hca_wc wc = completion(request.wr_id, completion_opcode(request.operation), request.outcome);
        wc.length = wc.status == HCA_SUCCESS ? request.length : 0;
        out.push(wc);
    }
    if (request.reported)
        --parked_;
    if (read_search_ == index)
        read_search_ = circle().after(index);
    retire_oldest();
}

void HostSendQueue::restart(Cursor cursor)
{
    restart_at(cursor);
    parked_ = 0;
    read_search_ = cursor.index;
}

}  // namespace softhca::t4
