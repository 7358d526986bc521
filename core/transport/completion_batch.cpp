// SPDX-License-Identifier: GPL-2.0
// Builds completions, and hands them to the queue format.
#include "core/transport/completion_batch.h"

namespace softhca {

Completion& CompletionBatch::add(bool is_receive)
{
    if (count_ == items_.size())
        publish();
    Item& item = items_[count_++];
    item.is_receive = is_receive;
    return item.completion;
}

void CompletionBatch::complete_send(u8 status)
{
    SendQueue& sends = endpoint_.sends;
    const SendRequest& request = sends[sends.head()].request;
    const bool failed = status != HCA_SUCCESS;
    add(false) = {
        .wc = {.wr_id = request.work.wr_id,
               .qpn = endpoint_.qpn,
               .length = failed ? 0 : request.length,
               .vlan = HCA_NO_VLAN,
               .status = status,
               .opcode = static_cast<u8>(completion_opcode(request.work.operation))},
        .cookie = request.cookie,
        .operation = request.work.operation,
        .signalled = failed || endpoint_.signal_all || (request.work.flags & HCA_SIGNALLED) != 0,
    };
    sends.pop();
    if (failed)
        tally_.add(hca_req_cqe_error);
    if (status == HCA_FLUSHED)
        tally_.add(hca_req_cqe_flush_error);
}

void CompletionBatch::complete_receive(const Completion& details)
{
    const ReceiveRequest& request = endpoint_.receives.request();
    Completion& completion = add(true);
    completion = details;
    completion.wc.wr_id = request.wr_id;
    completion.wc.qpn = endpoint_.qpn;
    completion.cookie = request.cookie;
    completion.signalled = true;
    endpoint_.receives.release();
}

void CompletionBatch::fail_receive(u8 status)
{
    complete_receive({.wc = {.vlan = HCA_NO_VLAN, .status = status, .opcode = HCA_WC_RECEIVE}, .operation = HCA_SEND});
    tally_.add(hca_resp_cqe_error);
    if (status == HCA_FLUSHED)
        tally_.add(hca_resp_cqe_flush_error);
}

void CompletionBatch::publish()
{
    const auto cq_of = [&](u32 i) { return items_[i].is_receive ? &endpoint_.recv_cq : &endpoint_.send_cq; };
    for (u32 begin = 0, end = 0; begin < count_; begin = end) {
        while (end < count_ && cq_of(end) == cq_of(begin))
            ++end;
        publish_to(*cq_of(begin), std::span{items_}.subspan(begin, end - begin));
    }
    count_ = 0;
}

void CompletionBatch::publish_to(CompletionQueue& cq, std::span<const Item> items)
{
    WorkQueues& rings = *endpoint_.rings;
    bool added = false;
    bool urgent = false;
    const Guard guard{cq.lock()};
    for (const Item& item : items) {
        const Completion& completion = item.completion;
        if (cq.overflowed()) [[unlikely]] {
            discard(item);
            continue;
        }
        const Published published =
            item.is_receive ? rings.complete_receive(completion) : rings.complete_send(completion);
        if (published == Published::kEntry) {
            added = true;
            urgent |= completion.solicited || completion.wc.status != HCA_SUCCESS;
        } else if (published == Published::kOverflow) {
            tally_.add(hca_cq_overflows);
            cq.overflow();
        }
        if (tracing_ && completion.signalled) [[unlikely]]
            env_trace_completion(endpoint_.owner, &completion.wc);
    }
    if (added)
        cq.announce(urgent);
    if (cq.overflowed())
        endpoint_.fail("its CQ has failed", HCA_EVENT_QP_FATAL);
}

void CompletionBatch::discard(const Item& item)
{
    SharedReceiveQueue* srq = endpoint_.receives.shared();
    if (item.is_receive && srq != nullptr)
        srq->abandon({.wr_id = item.completion.wc.wr_id, .cookie = item.completion.cookie});
}

}  // namespace softhca
