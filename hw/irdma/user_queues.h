// SPDX-License-Identifier: GPL-2.0
// A process's CQs and QPs, for which the stock provider is the host half.
#pragma once

#include "hw/irdma/process.h"

namespace softhca::irdma {

// The provider asks for the sizes of the rings that it has made, and not for the number of entries that it wants.
Result<Owned<CompletionQueue>> create_user_cq(Process& process, CqSpec& spec);
Result<Owned<WorkQueues>> create_user_queues(Process& process, QpSpec& spec);

}  // namespace softhca::irdma
