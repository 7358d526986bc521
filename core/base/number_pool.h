// SPDX-License-Identifier: GPL-2.0
// Object numbers under a quota.
#pragma once

#include "core/base/lock.h"
#include "core/base/owned.h"

namespace softhca {

class NumberPool;

// Returns to its pool when destroyed. Any context.
class Number {
public:
    Number() = default;
    Number(NumberPool& pool, u32 value) : pool_(&pool), value_(value) {}
    Number(Number&& other) noexcept : pool_(std::exchange(other.pool_, nullptr)), value_(other.value_) {}
    ~Number();

    u32 value() const { return value_; }

private:
    NumberPool* pool_ = nullptr;
    u32 value_ = 0;
};

// Goes round its range, so that a number rests for as long as possible. Of a long range it uses only the start, until
// half of that is taken.
class NumberPool {
public:
    // Unless it is to be taken from only where that may sleep, it has all of its range at once.
    Errno init(u32 first, u32 end, u32 quota, Sleep sleep = Sleep::kAllowed);
    Result<Number> take();
    u32 in_use();

private:
    friend class Number;
    Errno grow();
    void put_back(u32 number);

    SpinLock lock_{ENV_LOCK_TABLE};
    Array<u64> taken_;
    u32 first_ = 0;
    u32 end_ = 0;
    u32 count_ = 0;  // Of the numbers that the bitmap has.
    u32 quota_ = 0;
    u32 in_use_ = 0;
    u32 next_ = 0;
};

}  // namespace softhca
