// SPDX-License-Identifier: GPL-2.0
// T4 shared receive queues, as the core sees them.
#pragma once

#include "hw/t4/host_srq.h"

namespace softhca::t4 {

Result<Owned<SharedReceiveRing>> create_shared_receives(SrqSpec& spec);

// The host half of a kernel consumer's SRQ.
HostSrq& host_half(SharedReceiveRing& srq);

}  // namespace softhca::t4
