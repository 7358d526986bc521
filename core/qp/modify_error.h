// SPDX-License-Identifier: GPL-2.0
// Why a modify is refused.
#pragma once

#include "core/base/types.h"

namespace softhca {

struct ModifyError {
    enum Why : u8 { kNoSuchTransition, kDraining, kLacks, kForbids, kBadValue };

    Why why;
    hca_qp_state from, to;
    u32 attributes = 0;  // Those that are missing or forbidden, or the one with a bad value.
    u32 value = 0, least = 0, most = 0;
};

}  // namespace softhca
