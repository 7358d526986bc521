// SPDX-License-Identifier: GPL-2.0
// Requests to T4 WQEs and back. Decoding gives a malformed request an error status.
#pragma once

#include "hw/t4/work_ring.h"

namespace softhca::t4 {

// Three flags that verbs and T4 both have, at different bits.
struct FlagMap {
    constexpr u8 to_t4(u32 flags) const { return translate(flags, verbs, t4); }
    constexpr u8 to_verbs(u32 flags) const { return translate(flags, t4, verbs); }

    using Bits = std::array<u8, 3>;
    static constexpr u8 translate(u32 flags, Bits from, Bits to)
    {
        u8 result = 0;
        for (size_t i = 0; i < from.size(); ++i)
            result |= (flags & from[i]) != 0 ? to[i] : 0;
        return result;
    }

    Bits verbs, t4;
};

constexpr FlagMap kSendFlags = {{HCA_SIGNALLED, HCA_SOLICITED, HCA_FENCE},
                                {abi::kSignalled, abi::kSolicited, abi::kFenced}};
constexpr FlagMap kAccessRights = {{HCA_LOCAL_WRITE, HCA_REMOTE_WRITE, HCA_REMOTE_READ},
                                   {abi::kLocalWrite, abi::kRemoteWrite, abi::kRemoteRead}};

void decode_send(const Wqe& wqe, Poster poster, SendRequest& request, SendPayload payload);
void decode_receive(const Wqe& wqe, ReceiveRequest& request, std::span<Sge> sges);

// These fill a zeroed WQE, but for its index. The SGEs or the inline data are within the format's limits.
Errno encode_send(const hca_send_wr& wr, Wqe& wqe);
void encode_receive(std::span<const Sge> sges, Wqe& wqe);

}  // namespace softhca::t4
