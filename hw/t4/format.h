// SPDX-License-Identifier: GPL-2.0
// The queue format of the Chelsio T4, which rdma-core's cxgb4 provider drives.
#pragma once

#include "core/queue/format.h"

namespace softhca::t4 {

const Format& format();

}  // namespace softhca::t4
