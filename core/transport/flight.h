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

// The request packets that await responses of their own, which the peer has room for only so many of.
class AwaitedResponses {
public:
    u32 count() const { return end_ - begin_; }
    void add(Psn end) { ends_[end_++ % kMaxReadDepth] = end.on_wire(); }
    void clear() { begin_ = end_; }

    void retire(Psn acknowledged)
    {
        while (count() != 0 && acknowledged.distance_to(ends_[begin_ % kMaxReadDepth]) <= 0)
            ++begin_;
    }

private:
    std::array<u32, kMaxReadDepth> ends_{};
    u32 begin_ = 0;
    u32 end_ = 0;
};

struct Flight {
    // In this order, none before the one above it.
    Psn acknowledged;  // All before it are.
    Psn next;          // To be sent.
    Psn sent;          // None from here on has ever been.
    Psn assigned;      // The first of the next request to start.

    u64 cursor = 0;  // No request before this one holds `next`.
    Window window;
    AwaitedResponses awaited;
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
