// SPDX-License-Identifier: GPL-2.0
// RoCEv2 as a device's family of transports.
#pragma once

#include "core/qp/transport.h"
#include "core/roce/port/device.h"

namespace softhca::roce {

class Fabric final : public softhca::Fabric, public Device {
public:
    using Device::Device;

    const QpType* find(u32 type) const override;
    Result<Owned<Transport>> make_transport(const QpParts& qp) override;
    Result<Owned<Preparation>> prepare(const QpType& type, const hca_qp_attr& attr, u32 mask) override;
    // See hca_steer(). A negotiation MAD goes to the QP that it concerns, and not to QP1.
    u32 steer(const hca_arrival& arrival, u32& qpn) const;
};

}  // namespace softhca::roce
