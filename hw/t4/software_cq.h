// SPDX-License-Identifier: GPL-2.0
// The host half's queue of finished completions. They refer to no QP, so any format's may join them.
#pragma once

#include "hw/t4/work_ring.h"

namespace softhca::t4 {

class SoftwareCq {
public:
    Errno allocate(u32 capacity)
    {
        circle_ = Circle{capacity};
        return entries_.allocate(capacity);
    }

    u32 size() const { return size_; }
    u32 capacity() const { return circle_.size(); }
    // Once a completion is lost, here or on its way here, no later one may hide the gap.
    bool lost() const { return lost_; }
    void close() { lost_ = true; }

    void push(const hca_wc& wc)
    {
        lost_ = lost_ || size_ == capacity();
        if (!lost_)
            entries_[circle_.after(oldest_, size_++)] = wc;
    }

    bool pop(hca_wc& wc)
    {
        if (size_ == 0)
            return false;
        wc = entries_[oldest_];
        oldest_ = circle_.after(oldest_);
        --size_;
        return true;
    }

private:
    Array<hca_wc> entries_;
    Circle circle_;
    u32 oldest_ = 0;
    u32 size_ = 0;
    bool lost_ = false;
};

}  // namespace softhca::t4
