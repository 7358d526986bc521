// SPDX-License-Identifier: GPL-2.0
// Hands completions to the queue format.
#include "core/qp/completions.h"

#include "core/qp/observer.h"

namespace softhca {

void Completions::publish_all()
{
    const std::span<const Item> items = std::span{*items_}.first(std::exchange(count_, 0));
    if (Checker* checker = monitor_.checker()) [[unlikely]]
        return checker->complete(items);
    deliver(items);
}

void Completions::deliver(std::span<const Item> items)
{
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
        ReceiveRing& ring = of_xrc_srq ? static_cast<ReceiveRing&>(item.srq->ring()) : queues_;
        const bool had_overflowed = cq.overflowed();
        const Published published = had_overflowed    ? Published::kOverflow
                                    : item.of_receive ? ring.complete_receive(completion)
                                                      : queues_.complete_send(completion);
        if (published == Published::kEntry) {
            added = true;
            cq.count_entry();
            solicited |= completion.solicited || completion.wc.status != HCA_SUCCESS;
        } else if (published == Published::kOverflow) [[unlikely]] {
            if (item.srq != nullptr)
                item.srq->abandon(completion.cookie);
            if (had_overflowed)
                continue;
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
