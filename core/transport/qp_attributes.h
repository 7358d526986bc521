// SPDX-License-Identifier: GPL-2.0
// Which attributes each change of state needs and allows, and what values they may have.
#pragma once

#include "core/transport/endpoint.h"

namespace softhca {

Errno check_modify(const Endpoint& qp, hca_qp_state next, const hca_qp_attr& attr, u32 mask);
void copy_attributes(hca_qp_attr& to, const hca_qp_attr& from, u32 mask);

}  // namespace softhca
