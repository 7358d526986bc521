// SPDX-License-Identifier: GPL-2.0
// What an RC QP has in flight. The requester moves its front, and the completer moves its back or rewinds it.
#pragma once

#include "core/endpoint/endpoint.h"

namespace softhca::rc {

// Nothing paces the responses to one READ request, so a long READ is sent as several requests of this size.
constexpr u32 kReadRequestBytes = 256 * 1024;

inline Psn end_of(const SendEntry& entry)
{
    return Psn{entry.first_psn} + entry.psn_count;
}

// The PSN after the last response to the request packet that covers `psn`.
inline Psn end_of_responses(const Endpoint& ep, const SendEntry& entry, Psn psn)
{
    const u32 per_request = ep.packets_for(kReadRequestBytes);
    const auto index = static_cast<u32>(psn - Psn{entry.first_psn});
    return Psn{entry.first_psn} + min((index & ~(per_request - 1)) + per_request, entry.psn_count);
}

//        acknowledged        next              sent             assigned
//   ----------|---------------|-----------------|------------------|---------->  PSN
//      done   |   in flight   | to be sent again| never sent so far|
//
// `next` is behind `sent` only after a rewind. A request is assigned all its PSNs when it starts.
struct InFlight {
    Psn acknowledged, next, sent, assigned;

    u64 cursor = 0;      // An index in the send queue. No request before it holds `next`.
    u32 rd_atomics = 0;  // READ and atomic request packets in flight, which max_rd_atomic limits.
    Deadline rnr_timer;
    bool after_rnr_nak = false;  // One packet then goes alone, to find out whether the peer is ready.

    u32 packets() const { return static_cast<u32>(next - acknowledged); }
    bool idle() const { return acknowledged == assigned; }

    // How many more packets may go now.
    u32 allowance(const Path& path) const
    {
        const u32 most = after_rnr_nak ? 1 : path.cwnd();
        return most - min(most, packets());
    }
};

}  // namespace softhca::rc
