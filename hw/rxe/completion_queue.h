// SPDX-License-Identifier: GPL-2.0
// A completion queue in the rxe format.
#pragma once

#include "core/queue/format.h"

namespace softhca::rxe {

Result<Owned<CompletionQueue>> create_completion_queue(CqSpec& spec);

}  // namespace softhca::rxe
