// SPDX-License-Identifier: GPL-2.0
// A released flow goes straight to the longest waiter, so that the QP which released it cannot take it back.
#include "core/roce/path/flow_pool.h"

namespace softhca::roce {

bool FlowPool::acquire(Claim& claim)
{
    const Guard guard{lock_};
    if (std::exchange(claim.served, false))
        return true;
    if (free_ != 0) {
        --free_;
        ++in_use_;
        return true;
    }
    if (!claim.waiting())
        claims_.join(claim);
    return false;
}

void FlowPool::withdraw(Claim& claim)
{
    const Guard guard{lock_};
    claim.leave();
    if (std::exchange(claim.served, false))
        hand_on();
}

void FlowPool::release(u32 flows)
{
    const Guard guard{lock_};
    for (u32 i = 0; i < flows; ++i)
        hand_on();
}

void FlowPool::hand_on()
{
    if (claims_.empty()) {
        ++free_;
        --in_use_;
        return;
    }
    Claim& claim = claims_.first();
    claim.leave();
    claim.served = true;
    claim.wake();
}

}  // namespace softhca::roce
