// SPDX-License-Identifier: GPL-2.0
// The life of a send request on any kind of QP: fetched, checked, started in order, and retired in order.
#pragma once

#include "core/transport/run.h"

namespace softhca {

Operations operations_of(hca_qp_type type);

// Copies posted requests into the private queue until it is full. A corrupt ring fails the QP.
void fetch_sends(Run& run);

// The next request that is for the wire, if it may start now. Local operations before it are carried out.
SendEntry* next_to_start(Run& run);

// Completes finished requests from the head. One that has failed there stops the QP, or just its send queue.
void retire_sends(Run& run);

// Where a request's data comes from, or goes to.
inline Buffer buffer_of(const Endpoint& qp, const SendEntry& entry)
{
    return {entry.sges(), qp.pd, entry.is(kReads | kAtomics) ? u32{HCA_LOCAL_WRITE} : kLocalRead};
}

inline Payload payload_of(const Endpoint& qp, const SendEntry& entry, u32 offset, u32 bytes)
{
    if (entry.is_inline())
        return {.bytes = entry.inline_data().subspan(offset, bytes)};
    return {.buffer = buffer_of(qp, entry), .offset = offset, .length = bytes};
}

// Sends the packet of a SEND or a WRITE that has this PSN. An unreadable buffer marks the request as failed.
[[nodiscard]] bool send_data_packet(Run& run, SendEntry& entry, Psn psn, bool ack_request);

}  // namespace softhca
