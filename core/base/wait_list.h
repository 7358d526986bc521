// SPDX-License-Identifier: GPL-2.0
// QPs that wait their turn for something that they share. Whoever owns the list locks it.
#pragma once

#include "core/base/types.h"

namespace softhca {

class Waiter : Immovable {
public:
    explicit Waiter(env_qp* owner) : owner_(owner) {}

    bool waiting() const { return next_ != this; }
    void wake() const { env_qp_wake(owner_); }

    // Does nothing unless it is waiting.
    void leave()
    {
        previous_->next_ = next_;
        next_->previous_ = previous_;
        previous_ = next_ = this;
    }

private:
    template <typename T>
    friend class WaitList;

    env_qp* owner_;
    Waiter* previous_ = this;
    Waiter* next_ = this;
};

// T is derived from Waiter.
template <typename T>
class WaitList {
public:
    bool empty() const { return !ends_.waiting(); }
    T& first() const { return *static_cast<T*>(ends_.next_); }

    void join(T& waiter)
    {
        waiter.previous_ = std::exchange(ends_.previous_, &waiter);
        waiter.previous_->next_ = &waiter;
        waiter.next_ = &ends_;
    }

private:
    Waiter ends_{nullptr};
};

}  // namespace softhca
