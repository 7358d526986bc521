// SPDX-License-Identifier: GPL-2.0
// Send, receive and shared receive queues in the rxe format.
#pragma once

#include "core/queue/format.h"

namespace softhca::rxe {

// These reach their CQs only through append(), and never touch the SRQ. So another format may use them, with CQs and
// SRQs of its own, for the kernel QPs that its rings cannot express.
Result<Owned<WorkQueues>> create_work_queues(QpSpec& spec);

Result<Owned<SharedReceiveRing>> create_shared_receives(SrqSpec& spec);

}  // namespace softhca::rxe
