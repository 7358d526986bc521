// SPDX-License-Identifier: GPL-2.0
// A kernel consumer's QP: the device's rings, with our own host half to fill them.
#pragma once

#include "core/queue/format.h"

namespace softhca::irdma {

// The caps are within the format's limits, and are granted as they are.
Result<Owned<WorkQueues>> create_host_queues(const QpSpec& spec);

}  // namespace softhca::irdma
