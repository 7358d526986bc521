// SPDX-License-Identifier: GPL-2.0
// A process's QPs and SRQs, in its own memory.
#pragma once

#include "core/queue/format.h"
#include "hw/doorbell.h"

namespace softhca::mlx5 {

Result<QpHalves> create_work_queues(QpSpec& spec, env_context* process, Doorbell& doorbell);
Result<SrqHalves> create_shared_receives(SrqSpec& spec, env_context* process);

}  // namespace softhca::mlx5
