// SPDX-License-Identifier: GPL-2.0
// What each type of QP can be asked to do and which service does it, and which QP an arriving packet is for.
#include "core/roce/fabric.h"

#include "core/qp/qp.h"
#include "core/roce/features/negotiation.h"
#include "core/roce/port/service.h"

namespace softhca::roce {
namespace {

constexpr Operations kDatagramSends{HCA_SEND, HCA_SEND_IMM, HCA_NOP};

constexpr u32 kCommon = HCA_ATTR_CURRENT_STATE | HCA_ATTR_EN_SQD_ASYNC_NOTIFY | HCA_ATTR_PKEY_INDEX | HCA_ATTR_SQ_PSN;
constexpr u32 kConnected = kCommon | HCA_ATTR_PORT | HCA_ATTR_ACCESS | HCA_ATTR_AV | HCA_ATTR_PATH_MTU |
                           HCA_ATTR_DEST_QPN | HCA_ATTR_RQ_PSN | HCA_ATTR_MIGRATION_STATE;
constexpr u32 kResponding = HCA_ATTR_MAX_DEST_RD_ATOMIC | HCA_ATTR_MIN_RNR_TIMER;

constexpr QpType kTypes[] = {
    {HCA_QP_RC, kAllOperations | kNop, kConnected | kRequesterAttributes | kResponding, HCA_ERR},
    {HCA_QP_XRC_INITIATOR, kAllOperations | kNop, kConnected | kRequesterAttributes, HCA_ERR},
    {HCA_QP_XRC_TARGET, Operations{}, kConnected | HCA_ATTR_TIMEOUT | kResponding, HCA_ERR},
    {HCA_QP_UC, kDatagramSends | kWrites | kLocalOperations, kConnected, HCA_SQE},
    {HCA_QP_UD, kDatagramSends, kCommon | HCA_ATTR_PORT | HCA_ATTR_QKEY, HCA_SQE},
    {HCA_QP_GSI, kDatagramSends, kCommon | HCA_ATTR_QKEY, HCA_SQE},
};

constexpr u32 kQpnOffset = 4;

[[gnu::always_inline]] inline u32 qpn_at(const hca_arrival& arrival, ArrivalBytes& bytes, u32 offset, bool negotiates)
{
    const u32 length = min(arrival.end - offset, arrival.packet_bytes);
    if (length < kBthBytes + kIcrcBytes)
        return HCA_NO_QPN;
    const u32 qpn = bytes.read<Be32>(offset + kQpnOffset) & kLow24;
    return qpn == kGsiQpn && negotiates ? Negotiation::steer(bytes, offset, length) : qpn;
}

class Roce final : public Fabric {
public:
    Roce(const hca_device_config& config, Operations peer_operations, AddressTable& addresses)
        : device_(config, peer_operations, addresses)
    {
    }

    const QpType* find(u32 type) const override
    {
        for (const QpType& candidate : kTypes) {
            if (candidate.type == type)
                return &candidate;
        }
        return nullptr;
    }

    Result<Owned<Transport>> make_transport(const QpParts& qp) override
    {
        const QpType& type = qp.state.type();
        return (!type.connected() ? make_ud : type.type == HCA_QP_UC ? make_uc : make_rc)(qp, device_);
    }

    Result<Owned<Preparation>> prepare(const QpType& type, const hca_qp_attr& attr, u32 mask) override
    {
        if (type.type == HCA_QP_RC || type.xrc())
            return prepare_rc(device_, attr, mask);
        return Owned<Preparation>{};
    }

    void set_mtu(u32 mtu) override { device_.set_mtu(mtu); }

    // Reads just enough of each packet of a train to see where the packets for one QP end. A negotiation MAD goes to
    // the QP that it concerns, and not to QP1.
    u32 steer(const hca_arrival& arrival, u32& qpn) const override
    {
        ArrivalBytes bytes{arrival};
        const bool negotiates = device_.config().tid;
        qpn = qpn_at(arrival, bytes, arrival.begin, negotiates);
        u32 offset = arrival.begin + arrival.packet_bytes;
        while (offset < arrival.end && qpn_at(arrival, bytes, offset, negotiates) == qpn)
            offset += arrival.packet_bytes;
        return min(offset, arrival.end);
    }

    void count(hca_census& census) override
    {
        census.tid_flows = device_.peers().flows_in_use();
        census.held_bytes = device_.peers().held_bytes();
    }

private:
    Device device_;
};

}  // namespace

Result<Owned<Fabric>> make_fabric(const hca_device_config& config, Operations peer_operations, AddressTable& addresses)
{
    return make<Roce>(config, peer_operations, addresses);
}

}  // namespace softhca::roce
