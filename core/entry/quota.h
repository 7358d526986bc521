// SPDX-License-Identifier: GPL-2.0
// The numbers of one kind of object. Processes cannot use up those that kernel consumers need.
#pragma once

#include "core/base/number_pool.h"
#include "core/limits.h"

namespace softhca {

class Quota {
public:
    // The reserve's numbers start at `end`.
    Errno init(u32 first, u32 end, u32 quota, Sleep sleep = Sleep::kAllowed)
    {
        TRY(shared_.init(first, end, quota, sleep));
        return reserve_.init(end, end + kKernelReserve, kKernelReserve, Sleep::kForbidden);
    }

    Result<Number> take(bool for_kernel)
    {
        if (Result<Number> number = shared_.take(); number || !for_kernel)
            return number;
        return reserve_.take();
    }

    u32 in_use() { return shared_.in_use() + reserve_.in_use(); }

private:
    NumberPool shared_, reserve_;
};

}  // namespace softhca
