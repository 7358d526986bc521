// SPDX-License-Identifier: GPL-2.0
// Returns a failed QP's requests to their owner, those posted after the failure included.
#pragma once

#include "core/transport/run.h"

namespace softhca {

class Flusher {
public:
    // For a QP in SQE. False if the budget ran out first.
    static bool flush_sends(Run& run);
    // For a QP in the error state. Returns when to look again for receives that ring no doorbell.
    Nanoseconds flush_all(Run& run);

private:
    static bool flush_receives(Run& run);

    Nanoseconds failed_at_ = kNever;
    bool last_wqe_reported_ = false;
};

}  // namespace softhca
