// SPDX-License-Identifier: GPL-2.0
// The environment's spinlocks, held by scope.
#pragma once

#include "core/base/types.h"

namespace softhca {

class SpinLock : Immovable {
public:
    explicit SpinLock(env_lock_class lock_class) { env_lock_init(&lock_, lock_class); }

private:
    friend class Guard;
    env_lock lock_{};
};

class Guard : Immovable {
public:
    explicit Guard(SpinLock& lock) : lock_(lock.lock_) { env_lock_acquire(&lock_); }
    ~Guard() { env_lock_release(&lock_); }

private:
    env_lock& lock_;
};

}  // namespace softhca
