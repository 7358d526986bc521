// SPDX-License-Identifier: GPL-2.0
// A device's flows. Each lets one segment be received, and QPs that wait for one are served in turn.
#pragma once

#include "core/base/lock.h"

namespace softhca::tid {

class FlowPool : Immovable {
public:
    // A place in the queue. Its QP is woken when a flow has been set aside for it.
    class Claim : Immovable {
    public:
        explicit Claim(env_qp* owner) : owner_(owner) {}

    private:
        friend class FlowPool;
        enum class State : u8 { kIdle, kWaiting, kServed };

        env_qp* owner_;
        Claim* next_ = nullptr;
        State state_ = State::kIdle;
    };

    // Zero picks the default.
    explicit FlowPool(u32 size) : size_(size != 0 ? size : kDefaultSize), free_(size_) {}

    // If it fails, the claim waits, and must be tried again or withdrawn.
    [[nodiscard]] bool acquire(Claim& claim);
    void withdraw(Claim& claim);
    void release(u32 flows);
    u32 in_use();

private:
    static constexpr u32 kDefaultSize = 64;

    void hand_on();

    const u32 size_;
    SpinLock lock_{ENV_LOCK_TABLE};
    u32 free_;  // Zero while any claim waits.
    Claim* first_ = nullptr;
    Claim** end_ = &first_;
};

}  // namespace softhca::tid
