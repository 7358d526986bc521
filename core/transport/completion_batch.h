// SPDX-License-Identifier: GPL-2.0
// Gathers a run's completions, so that a CQ is locked and announced once for many.
#pragma once

#include "core/transport/endpoint.h"

namespace softhca {

class CompletionBatch : Immovable {
public:
    struct Item {
        Completion completion;
        bool is_receive;
    };
    using Items = std::array<Item, 64>;

    CompletionBatch(Endpoint& endpoint, Items& items, Tally tally, bool tracing)
        : endpoint_(endpoint), items_(items), tally_(tally), tracing_(tracing)
    {
    }

    // Completes the oldest send request.
    void complete_send(u8 status);
    // Completes the held receive. `details` lacks only what the request itself says.
    void complete_receive(const Completion& details);
    void fail_receive(u8 status);
    // A CQ that overflows fails the QP.
    void publish();

private:
    Completion& add(bool is_receive);
    void publish_to(CompletionQueue& cq, std::span<const Item> items);
    void discard(const Item& item);

    Endpoint& endpoint_;
    Items& items_;
    Tally tally_;
    bool tracing_;
    u32 count_ = 0;
};

}  // namespace softhca
