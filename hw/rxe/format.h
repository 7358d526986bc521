// SPDX-License-Identifier: GPL-2.0
// The queue format that rdma-core's rxe provider drives.
#pragma once

#include "core/queue/format.h"

namespace softhca::rxe {

const Format& format();

}  // namespace softhca::rxe
