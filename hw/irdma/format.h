// SPDX-License-Identifier: GPL-2.0
// The queue format that rdma-core's irdma provider drives.
#pragma once

#include "core/queue/format.h"

namespace softhca::irdma {

const Format& format();

}  // namespace softhca::irdma
