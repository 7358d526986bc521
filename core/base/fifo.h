// SPDX-License-Identifier: GPL-2.0
// A first-in, first-out queue of fixed capacity. Its user makes sure that there is room, or an item.
#pragma once

#include "core/base/types.h"

namespace softhca {

template <typename T, u32 kCapacity>
class Fifo {
    static_assert(is_power_of_two(kCapacity));

public:
    u32 size() const { return end_ - begin_; }
    bool empty() const { return size() == 0; }
    bool full() const { return size() == kCapacity; }

    const T& operator[](u32 nth) const { return items_[(begin_ + nth) % kCapacity]; }
    const T& front() const { return (*this)[0]; }
    T& front() { return items_[begin_ % kCapacity]; }
    T& back() { return items_[(end_ - 1) % kCapacity]; }

    void push(const T& item) { items_[end_++ % kCapacity] = item; }
    void pop() { ++begin_; }
    void clear() { begin_ = end_; }

private:
    u32 begin_ = 0;
    u32 end_ = 0;
    std::array<T, kCapacity> items_{};
};

}  // namespace softhca
