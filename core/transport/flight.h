// SPDX-License-Identifier: GPL-2.0
// What an RC QP has in flight. The requester moves its front, and the completer moves its back or rewinds it.
#pragma once

#include "core/transport/endpoint.h"
#include "core/transport/window.h"

namespace softhca {

// No acknowledgement paces a READ's responses, so a long one is asked for a piece at a time.
constexpr u32 kReadPieceBytes = 256 * 1024;

inline Psn end_of(const SendEntry& entry)
{
    return Psn{entry.first_psn} + entry.psn_count;
}

// Where the responses end to the request packet that asks for `psn`.
inline Psn end_of_piece(const Endpoint& qp, const SendEntry& entry, Psn psn)
{
    const u32 piece = qp.packets_for(kReadPieceBytes);
    const auto index = static_cast<u32>(psn - Psn{entry.first_psn});
    return Psn{entry.first_psn} + min((index & ~(piece - 1)) + piece, entry.psn_count);
}

struct Flight {
    // In this order, none before the one above it.
    Psn acknowledged;  // All before it are.
    Psn next;          // To be sent.
    Psn sent;          // None from here on has ever been.
    Psn assigned;      // The first of the next request to start.

    u64 cursor = 0;  // No request before this one holds `next`.
    Window window;
    u32 questions = 0;  // Request packets before `next` that await responses of their own.
    Deadline timeout;
    Deadline rnr_wait;
    bool probing = false;  // After an RNR NAK one packet goes alone, to ask whether the peer is ready.

    u32 packets() const { return static_cast<u32>(next - acknowledged); }
    u32 room() const
    {
        const u32 most = probing ? 1 : window.packets();
        return most - min(most, packets());
    }
    bool idle() const { return acknowledged == assigned; }
};

}  // namespace softhca
