// SPDX-License-Identifier: GPL-2.0
// Selective repeat's packets as they travel after the BTH, big-endian. docs/transport.md gives their meaning.
#pragma once

#include "core/base/byte_order.h"

namespace softhca::selective {

enum Flag : u8 {
    kChanged = 1 << 0,  // A response that was asked for would not be the same again.
};

// From the responder, with the PSN that it expects in the BTH. Words follow, in which bit `i % 64` of word `i / 64`
// says that it holds the request packet `i` PSNs after that one.
struct Sack {
    Be32 nonce;
    Be32 serial;
    Be32 echo;
    Be32 answered;  // All responses before this PSN have been sent.
    u8 flags;
    u8 syndrome;  // An ACK's, with its credit count.
    u8 duplicates;
    u8 reserved;
    Be16 held;  // Packets. A READ request is one, though it sets the bits of all its PSNs.
    Be16 reserved_too;
};

// From the requester, with its oldest unacknowledged PSN in the BTH. The responses that it wants again follow.
struct Probe {
    Be32 nonce;
    Be32 stamp;
};

struct Range {
    Be16 offset;  // From the BTH's PSN.
    Be16 packets;
};

constexpr u32 kMostRanges = 62;

// The first bytes after a packet's BTH.
using Start = std::array<u8, 8>;

// Answers an extension's packet for which there is no agreement.
struct Refusal {
    u8 opcode;
    std::array<u8, 3> reserved;
    Start start;
};

static_assert(sizeof(Sack) == 24 && sizeof(Probe) == 8 && sizeof(Range) == 4 && sizeof(Refusal) == 12);

}  // namespace softhca::selective
