// SPDX-License-Identifier: GPL-2.0
// What a kernel consumer can ask of each queue format.
#pragma once

#include "kunit/host/sim/basics.h"

namespace sim {

struct Traits {
    bool uc = true;
    bool send_immediate = true;  // On RC.
    bool read_invalidate = true;
    bool cq_resize = true;

    // These follow from the limits that it advertises.
    bool srq, srq_resize, atomics, windows_1, windows_2, flush, atomic_write;
};

Traits traits_of(u32 format);

}  // namespace sim
