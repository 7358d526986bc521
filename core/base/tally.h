// SPDX-License-Identifier: GPL-2.0
// Counts each event twice: for the QP and for its device.
#pragma once

#include "core/base/types.h"
#include "core/counters.h"

namespace softhca {

using Counters = std::array<u64, HCA_COUNTERS>;

class Tally {
public:
    Tally(Counters& qp, u64* device) : qp_(qp.data()), device_(device) {}

    void add(hca_counter counter, u64 amount = 1) const
    {
        qp_[counter] += amount;
        device_[counter] += amount;
    }

private:
    u64* qp_;
    u64* device_;
};

}  // namespace softhca
