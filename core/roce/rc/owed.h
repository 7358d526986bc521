// SPDX-License-Identifier: GPL-2.0
// What a responder owes its peer beyond READ and atomic responses, and when it may send that. One packet settles all
// that a run has seen, so this is one value.
#pragma once

#include "core/base/time.h"

namespace softhca::roce::rc {

struct Owed {
    // Each says all that those before it would.
    enum Kind : u8 {
        kNothing,
        kAck,
        kSack,
        kNak,       // A sequence or an RNR NAK, after which the peer sends everything again.
        kFatalNak,  // It ends the connection.
    };

    Kind kind = kNothing;
    u8 syndrome = 0;        // Of a NAK.
    Instant due = kAtOnce;  // Only an ACK ever waits.

    constexpr void raise(Kind at_least) { kind = max(kind, at_least); }
};

struct Situation {
    Instant now;
    bool holds_packets;   // Requests have come beyond a gap.
    bool owes_responses;  // To READs or atomics.
    bool owes_repeats;    // Of responses that a probe has asked for.
    bool would_overtake;  // What is sent now could arrive before responses that have been sent.
};

// The packet to send now, if any.
constexpr Owed::Kind to_send(const Owed& owed, const Situation& situation)
{
    // Any acknowledgement would tell the peer that the responses which it has overtaken are lost.
    if (owed.kind == Owed::kNothing || situation.would_overtake)
        return Owed::kNothing;
    // A SACK need not wait for the responses that are owed, since it says how far those have come.
    if (owed.kind == Owed::kSack || (owed.kind == Owed::kAck && situation.holds_packets))
        return situation.owes_repeats ? Owed::kNothing : Owed::kSack;
    const bool waits = situation.owes_responses || (owed.kind == Owed::kAck && situation.now < owed.due);
    return waits ? Owed::kNothing : owed.kind;
}

}  // namespace softhca::roce::rc
