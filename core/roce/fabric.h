// SPDX-License-Identifier: GPL-2.0
// RoCEv2 as a device's family of transports.
#pragma once

#include "core/qp/address_table.h"
#include "core/qp/transport.h"

namespace softhca::roce {

// `peer_operations` are those that a peer may ask of an RC QP. It may sleep.
Result<Owned<Fabric>> make_fabric(const hca_device_config& config, Operations peer_operations, AddressTable& addresses);

}  // namespace softhca::roce
