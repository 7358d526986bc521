// SPDX-License-Identifier: GPL-2.0
// The TID flows for one peer. Each lets one segment be received, and QPs that wait for one are served in turn.
#pragma once

#include <atomic>

#include "core/base/lock.h"
#include "core/base/wait_list.h"

namespace softhca::roce {

class FlowPool : Immovable {
public:
    // A place in the queue. Its QP is woken when a flow has been set aside for it.
    struct Claim : Waiter {
        using Waiter::Waiter;
        bool served = false;
    };

    // `in_use` counts the flows of all the device's pools.
    FlowPool(u32 size, std::atomic<u32>& in_use) : in_use_(in_use), free_(size) {}

    // If it fails, the claim waits, and must be tried again or withdrawn.
    [[nodiscard]] bool acquire(Claim& claim);
    void withdraw(Claim& claim);
    void release(u32 flows);

private:
    void hand_on();

    std::atomic<u32>& in_use_;
    SpinLock lock_{ENV_LOCK_TABLE};
    u32 free_;  // Zero while any claim waits.
    WaitList<Claim> claims_;
};

}  // namespace softhca::roce
