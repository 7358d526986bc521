// SPDX-License-Identifier: GPL-2.0
// Builds completions, and hands them to the queue format.
#include "core/endpoint/completion_batch.h"

namespace softhca {

Completion& CompletionBatch::add(Side side, SharedReceiveQueue* srq)
{
    if (count_ == items_.size())
        publish_all();
    Item& item = items_[count_++];
    item.side = side;
    item.srq = srq;
    return item.completion;
}

void CompletionBatch::complete_send(u8 status)
{
    SendQueue& sends = ep_.sends;
    const SendRequest& request = sends[sends.head()].request;
    const bool failed = status != HCA_SUCCESS;
    add(Side::kSend) = {
        .wc = {.wr_id = request.work.wr_id,
               .qpn = ep_.qpn,
               .length = failed ? 0 : request.length,
               .vlan = HCA_NO_VLAN,
               .status = status,
               .opcode = static_cast<u8>(completion_opcode(request.work.operation))},
        .cookie = request.cookie,
        .operation = request.work.operation,
        .signalled = failed || ep_.signal_all || (request.work.flags & HCA_SIGNALLED) != 0,
    };
    sends.pop();
    if (failed)
        counters_.add(hca_req_cqe_error);
    if (status == HCA_FLUSHED)
        counters_.add(hca_req_cqe_flush_error);
}

void CompletionBatch::complete_receive(const Completion& details)
{
    const ReceiveRequest& request = ep_.receive.request();
    Completion& completion = add(Side::kReceive, ep_.receive.srq());
    completion = details;
    completion.wc.wr_id = request.wr_id;
    completion.wc.qpn = ep_.qpn;
    completion.cookie = request.cookie;
    completion.signalled = true;
    ep_.receive.release();
}

void CompletionBatch::fail_receive(u8 status)
{
    complete_receive({.wc = {.vlan = HCA_NO_VLAN, .status = status, .opcode = HCA_WC_RECEIVE}, .operation = HCA_SEND});
    counters_.add(hca_resp_cqe_error);
    if (status == HCA_FLUSHED)
        counters_.add(hca_resp_cqe_flush_error);
}

void CompletionBatch::publish_all()
{
    const auto cq_of = [&](u32 i) { return items_[i].side == Side::kReceive ? ep_.cqs.receive : ep_.cqs.send; };
    for (u32 begin = 0, end = 0; begin < count_; begin = end) {
        while (end < count_ && cq_of(end) == cq_of(begin))
            ++end;
        publish_to(*cq_of(begin), std::span{items_}.subspan(begin, end - begin));
    }
    count_ = 0;
}

void CompletionBatch::publish_to(CompletionQueue& cq, std::span<const Item> items)
{
    WorkQueues& queues = *ep_.queues;
    bool added = false;
    bool solicited = false;
    const Guard guard{cq.lock()};
    for (const Item& item : items) {
        const Completion& completion = item.completion;
        const bool of_xrc_srq = item.srq != nullptr && item.srq->is_xrc();
        if (cq.overflowed()) [[unlikely]] {
            if (item.srq != nullptr && !of_xrc_srq)
                item.srq->abandon({.wr_id = completion.wc.wr_id, .cookie = completion.cookie});
            continue;
        }
        const Published published = item.side == Side::kSend ? queues.complete_send(completion)
                                    : of_xrc_srq             ? item.srq->ring().complete(completion)
                                                             : queues.complete_receive(completion);
        if (published == Published::kEntry) {
            added = true;
            solicited |= completion.solicited || completion.wc.status != HCA_SUCCESS;
        } else if (published == Published::kOverflow) {
            counters_.add(hca_cq_overflows);
            cq.overflow();
        }
        if (tracing_ && completion.signalled) [[unlikely]]
            env_trace_completion(ep_.owner, &completion.wc);
    }
    if (added)
        cq.announce(solicited ? Notify::kSolicited : Notify::kAny);
    if (cq.overflowed())
        ep_.fail("its CQ has failed", HCA_EVENT_QP_FATAL);
}

}  // namespace softhca
