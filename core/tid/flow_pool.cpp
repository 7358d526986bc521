// SPDX-License-Identifier: GPL-2.0
// A released flow goes straight to the longest waiter, so that the QP which released it cannot take it back.
#include "core/tid/flow_pool.h"

namespace softhca::tid {

bool FlowPool::acquire(Claim& claim)
{
    const Guard guard{lock_};
    if (claim.state_ == Claim::State::kServed) {
        claim.state_ = Claim::State::kIdle;
        return true;
    }
    if (free_ != 0) {
        --free_;
        return true;
    }
    if (claim.state_ == Claim::State::kIdle) {
        claim.state_ = Claim::State::kWaiting;
        claim.next_ = nullptr;
        *std::exchange(end_, &claim.next_) = &claim;
    }
    return false;
}

void FlowPool::withdraw(Claim& claim)
{
    const Guard guard{lock_};
    const Claim::State state = std::exchange(claim.state_, Claim::State::kIdle);
    if (state == Claim::State::kServed)
        hand_on();
    if (state != Claim::State::kWaiting)
        return;
    Claim** link = &first_;
    while (*link != &claim)
        link = &(*link)->next_;
    *link = claim.next_;
    if (*link == nullptr)
        end_ = link;
}

void FlowPool::release(u32 flows)
{
    const Guard guard{lock_};
    for (u32 i = 0; i < flows; ++i)
        hand_on();
}

u32 FlowPool::in_use()
{
    const Guard guard{lock_};
    return size_ - free_;
}

void FlowPool::hand_on()
{
    if (first_ == nullptr) {
        ++free_;
        return;
    }
    Claim& claim = *std::exchange(first_, first_->next_);
    if (first_ == nullptr)
        end_ = &first_;
    claim.state_ = Claim::State::kServed;
    env_qp_wake(claim.owner_);
}

}  // namespace softhca::tid
