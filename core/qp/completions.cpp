// SPDX-License-Identifier: GPL-2.0
// Hands completions to the queue format.
#include "core/qp/completions.h"

namespace softhca {

void Completions::publish_all()
{
    const std::span<const Item> items = std::span{*items_}.first(std::exchange(count_, 0));
    for (size_t begin = 0, end = 0; begin < items.size(); begin = end) {
        while (end < items.size() && items[end].cq == items[begin].cq)
            ++end;
        publish_to(*items[begin].cq, items.subspan(begin, end - begin));
    }
}

void Completions::publish_to(CompletionQueue& cq, std::span<const Item> items)
{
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
        const Published published = !item.of_receive ? queues_.complete_send(completion)
                                    : of_xrc_srq     ? item.srq->ring().complete(completion)
                                                     : queues_.complete_receive(completion);
        if (published == Published::kEntry) {
            added = true;
            solicited |= completion.solicited || completion.wc.status != HCA_SUCCESS;
        } else if (published == Published::kOverflow) {
            monitor_.count(hca_cq_overflows);
            cq.overflow();
        }
        if (monitor_.tracing() && completion.signalled) [[unlikely]]
            env_trace_completion(qp_.owner(), &completion.wc);
    }
    if (added)
        cq.announce(solicited ? Notify::kSolicited : Notify::kAny);
    if (cq.overflowed())
        qp_.fail("its CQ has failed", HCA_EVENT_QP_FATAL);
}

}  // namespace softhca
