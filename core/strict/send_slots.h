// SPDX-License-Identifier: GPL-2.0
// Counts a send queue's slots as an adapter's provider does. A request keeps its slot until the program has polled its
// completion, or that of a later request.
#pragma once

#include "core/queue/device_half.h"

namespace softhca::strict {

class SendSlots {
public:
    SendSlots(u32 depth, CompletionQueue* cq) : depth_(depth), cq_(cq) {}

    u32 depth() const { return depth_; }

    // If the request does not fit, returns how many are outstanding at least.
    std::optional<u64> post(bool signalled)
    {
        unsignalled_ = signalled ? 0 : unsignalled_ + 1;
        if (++posted_ - freed_ > depth_)
            return posted_ - freed_;
        // A provider may tell the CQ what it has polled only at the end of a batch, so this allows twice the depth.
        if (unseen_ && posted_ - unseen_->freed_before > 2 * u64{depth_}) {
            const Unseen unseen = *std::exchange(unseen_, std::nullopt);
            const Guard guard{cq_->lock()};
            if (cq_->written() - unseen.position < cq_->unpolled())
                return posted_ - unseen.freed_before;
        }
        return {};
    }

    // The oldest request's completion has been handed to the CQ.
    void complete(bool signalled)
    {
        ++completed_;
        if (!signalled)
            return;
        if (!unseen_) {
            const Guard guard{cq_->lock()};
            unseen_ = Unseen{freed_, cq_->written()};
        }
        freed_ = completed_;
    }

    // Whether the queue is full of requests of which none will ever free a slot. A very short queue may well be made
    // for just those.
    bool is_wedged() const { return unsignalled_ >= max(depth_, 8U); }

private:
    // A completion that is not known to have been polled.
    struct Unseen {
        u64 freed_before;
        u32 position;  // How many entries its CQ had had with it, or a few more.
    };

    u32 depth_;
    CompletionQueue* cq_;
    u64 posted_ = 0, completed_ = 0;
    u64 freed_ = 0;  // If all that is in the CQ has been polled.
    u64 unsignalled_ = 0;
    std::optional<Unseen> unseen_;
};

}  // namespace softhca::strict
