// SPDX-License-Identifier: GPL-2.0
// Gathers a run's completions, so that a CQ is locked and announced once for many.
#pragma once

#include "core/qp/monitor.h"
#include "core/qp/srq.h"
#include "core/qp/state.h"

namespace softhca {

class Completions : Immovable {
public:
    struct Item {
        Completion completion;
        CompletionQueue* cq;
        SharedReceiveQueue* srq;  // Where a receive came from, if not from the QP's own ring.
        bool of_receive;
    };
    using Items = std::array<Item, 64>;

    Completions(QpState& qp, WorkQueues& queues, const Monitor& monitor) : qp_(qp), queues_(queues), monitor_(monitor)
    {
    }

    // `items` is for this run alone, which publishes them all before it ends.
    void begin_run(Items& items) { items_ = &items; }

    Item& add()
    {
        if (count_ == items_->size())
            publish_all();
        return (*items_)[count_++];
    }

    // A CQ that overflows fails the QP.
    void publish()
    {
        if (count_ != 0)
            publish_all();
    }

    // Writes them to their CQs. That is all that publish() does, unless the QP has a checker.
    void deliver(std::span<const Item> items);

private:
    void publish_all();
    void publish_to(CompletionQueue& cq, std::span<const Item> items);

    QpState& qp_;
    WorkQueues& queues_;
    const Monitor& monitor_;
    Items* items_ = nullptr;
    u32 count_ = 0;
};

}  // namespace softhca
