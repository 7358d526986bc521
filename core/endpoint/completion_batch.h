// SPDX-License-Identifier: GPL-2.0
// Gathers a run's completions, so that a CQ is locked and announced once for many.
#pragma once

#include "core/endpoint/endpoint.h"

namespace softhca {

class CompletionBatch : Immovable {
public:
    enum class Side : u8 { kSend, kReceive };
    struct Item {
        Completion completion;
        Side side;
        SharedReceiveQueue* srq;  // Where a receive came from, if not from the QP's own ring.
    };
    using Items = std::array<Item, 64>;

    CompletionBatch(Endpoint& ep, Items& items, Counters counters, bool tracing)
        : ep_(ep), items_(items), counters_(counters), tracing_(tracing)
    {
    }

    // Completes the oldest send request.
    void complete_send(u8 status);
    // Completes the held receive. `details` lacks only what the request itself says.
    void complete_receive(const Completion& details);
    void fail_receive(u8 status);
    // A CQ that overflows fails the QP.
    void publish()
    {
        if (count_ != 0)
            publish_all();
    }

private:
    Completion& add(Side side, SharedReceiveQueue* srq = nullptr);
    void publish_all();
    void publish_to(CompletionQueue& cq, std::span<const Item> items);

    Endpoint& ep_;
    Items& items_;
    Counters counters_;
    bool tracing_;
    u32 count_ = 0;
};

}  // namespace softhca
