// SPDX-License-Identifier: GPL-2.0
// Counts each event for the device, and for the QP if that has counters of its own.
#pragma once

#include "core/base/types.h"
#include "core/counters.h"

namespace softhca {

class Counters {
public:
    Counters(u64* qp, u64* device) : qp_(qp), device_(device) {}

    void add(hca_counter counter, u64 amount = 1) const
    {
        device_[counter] += amount;
        if (qp_ != nullptr) [[unlikely]]
            qp_[counter] += amount;
    }

private:
    u64* qp_;
    u64* device_;
};

}  // namespace softhca
