// SPDX-License-Identifier: GPL-2.0
// The queue formats. Each is the one that rdma-core's provider of that name drives; T4's is called cxgb4.
#pragma once

#include "core/queue/format.h"

namespace softhca {

extern const Format kRxeFormat, kT4Format, kIrdmaFormat, kMlx5Format;

}  // namespace softhca
