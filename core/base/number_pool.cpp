// SPDX-License-Identifier: GPL-2.0
// The bitmap behind a pool of numbers.
#include "core/base/number_pool.h"

namespace softhca {

Number::~Number()
{
    if (pool_ != nullptr)
        pool_->put_back(value_);
}

Errno NumberPool::init(u32 first, u32 end, u32 quota, Sleep sleep)
{
    constexpr u32 kFirstEnd = 1U << 16;
    first_ = first;
    end_ = end;
    count_ = (sleep == Sleep::kAllowed ? min(end, kFirstEnd) : end) - first;
    quota_ = min(quota, end - first);
    return taken_.allocate(divide_up(count_, 64));
}

Errno NumberPool::grow()
{
    u32 count = 0;
    {
        const Guard guard{lock_};
        if (first_ + count_ == end_ || in_use_ < count_ / 2)
            return Errno::kOk;
        count = min(2 * (first_ + count_), end_) - first_;
    }
    Array<u64> larger;
    TRY(larger.allocate(divide_up(count, 64)));
    const Guard guard{lock_};
    if (count > count_) {
        copy_bytes(larger.data(), taken_.data(), taken_.span().size_bytes());
        std::swap(taken_, larger);
        count_ = count;
    }
    return Errno::kOk;
}

Result<Number> NumberPool::take()
{
    TRY(grow());
    const Guard guard{lock_};
    if (in_use_ == min(quota_, count_))
        return Errno::kNoMemory;

    u32 index = next_;
    for (;;) {
        if (index >= count_)
            index = 0;
        const u64 vacant = ~taken_[index / 64] >> (index % 64);
        if ((vacant & 1) != 0)
            break;
        index += vacant != 0 ? std::countr_zero(vacant) : 64 - index % 64;
    }
    taken_[index / 64] |= u64{1} << (index % 64);
    next_ = index + 1;
    ++in_use_;
    return Number{*this, first_ + index};
}

void NumberPool::put_back(u32 number)
{
    const Guard guard{lock_};
    const u32 index = number - first_;
    taken_[index / 64] &= ~(u64{1} << (index % 64));
    --in_use_;
}

u32 NumberPool::in_use()
{
    const Guard guard{lock_};
    return in_use_;
}

}  // namespace softhca
