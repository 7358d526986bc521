// SPDX-License-Identifier: GPL-2.0
// Reads just enough of each packet of a train to see where the packets for one QP end.
#include "core/qp/qp.h"

#include "core/api.h"
#include "core/tid/negotiation.h"
#include "core/wire/arrival.h"

namespace softhca {
namespace {

constexpr u32 kQpnOffset = 4;

[[gnu::always_inline]] inline u32 qpn_at(const hca_arrival& arrival, ArrivalBytes& bytes, u32 offset, bool tid)
{
    const u32 length = min(arrival.end - offset, arrival.packet_bytes);
    if (length < kBthBytes + kIcrcBytes)
        return HCA_NO_QPN;
    const u32 qpn = bytes.read<Be32>(offset + kQpnOffset) & kLow24;
    return qpn == kGsiQpn && tid ? tid::Negotiation::steer(bytes, offset, length) : qpn;
}

}  // namespace

u32 steer(const hca_arrival& arrival, bool tid, u32& qpn)
{
    ArrivalBytes bytes{arrival};
    qpn = qpn_at(arrival, bytes, arrival.begin, tid);
    u32 offset = arrival.begin + arrival.packet_bytes;
    while (offset < arrival.end && qpn_at(arrival, bytes, offset, tid) == qpn)
        offset += arrival.packet_bytes;
    return min(offset, arrival.end);
}

}  // namespace softhca
