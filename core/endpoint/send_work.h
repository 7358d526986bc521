// SPDX-License-Identifier: GPL-2.0
// The life of a send request on any kind of QP: fetched, checked, started in order, and retired in order.
#pragma once

#include "core/endpoint/run.h"

namespace softhca {

// Copies posted requests into the private queue until it is full. A corrupt ring fails the QP.
void fetch_sends(Run& run);

// The next request that is for the wire, if it may start now. Local operations before it are carried out.
SendEntry* next_to_start(Run& run);

// Completes finished requests from the head. One that has failed there stops the QP, or just its send queue.
void retire_sends(Run& run);

void fail_oldest(Run& run, hca_status status);
// The peer has refused the oldest request for good.
void fail_oldest_by_nak(Run& run, u8 syndrome);
// True once, when the Local ACK Timeout has run out for packets that have left this host.
[[nodiscard]] bool timed_out(Run& run);
// Takes one retry from the budget. If there is none, the oldest request fails and this returns false.
[[nodiscard]] bool spend_retry(Run& run);
// Likewise for an RNR NAK. That shows that the peer is alive, so it also refills the other retries.
[[nodiscard]] bool spend_rnr_retry(Run& run);

// Where a request's data comes from, or goes to.
inline Buffer buffer_of(const Endpoint& ep, const SendEntry& entry)
{
    return {entry.sges(), ep.pd, entry.is(kReads | kAtomics) ? u32{HCA_LOCAL_WRITE} : kLocalRead};
}

inline Payload payload_of(const Endpoint& ep, const SendEntry& entry, u32 offset, u32 bytes)
{
    const std::span<const u8> own = entry.inline_data();
    if (offset >= own.size())
        return {.buffer = buffer_of(ep, entry), .offset = static_cast<u32>(offset - own.size()), .length = bytes};
    const u32 taken = min<size_t>(bytes, own.size() - offset);
    return {.bytes = own.subspan(offset, taken), .buffer = buffer_of(ep, entry), .length = bytes - taken};
}

enum class AckRequest : bool { kNo, kYes };

// Sends the packet of a SEND or a WRITE that has this PSN. An unreadable buffer marks the request as failed.
[[nodiscard]] bool send_data_packet(Run& run, SendEntry& entry, Psn psn, AckRequest ack_request);

// For UC and UD, where a request is done once it has been sent. `send` returns whether all of one has been.
template <typename Send>
void transmit_unacknowledged(Run& run, const Psn& next, Send send)
{
    Endpoint& ep = run.ep;
    if (ep.state() == HCA_RTS)
        fetch_sends(run);
    while (ep.state() < HCA_SQE) {
        if (!ep.sends.has_started()) {
            SendEntry* fresh = next_to_start(run);
            if (fresh == nullptr)
                return;
            fresh->first_psn = next.count();
            ep.sends.start();
        }
        SendEntry& entry = ep.sends[ep.sends.head()];
        entry.done = send(entry);
        if (!entry.done && !entry.failed())
            return;
        retire_sends(run);
    }
}

}  // namespace softhca
