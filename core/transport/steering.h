// SPDX-License-Identifier: GPL-2.0
// Finds the QP that an arriving packet is for.
#pragma once

#include "core/base/types.h"

namespace softhca {

// See hca_steer(). With `tid`, a negotiation MAD goes to the QP that it concerns, and not to QP1.
u32 steer(const hca_arrival& arrival, bool tid, u32& qpn);

}  // namespace softhca
