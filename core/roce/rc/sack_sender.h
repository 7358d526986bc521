// SPDX-License-Identifier: GPL-2.0
// What a responder sends to a requester that has selective repeat: the responses that its probes ask for, and SACKs.
#pragma once

#include "core/base/fifo.h"
#include "core/roce/rc/held_packets.h"
#include "core/roce/rc/saved_responses.h"

namespace softhca::roce::rc {

class SackSender : Immovable {
public:
    SackSender(const QpParts& qp, Connection& connection) : monitor_(qp.monitor), connection_(connection) {}

    void cancel();
    void count_duplicate() { ++duplicates_; }

    // `first` is the PSN that the ranges count from.
    void probed(u32 stamp, Psn first, std::span<const u8> ranges);
    // False if some must wait. The SACK must then wait too, since its echo tells the peer that they have all been sent.
    [[nodiscard]] bool repeat_responses(SavedResponses& saved) { return !wants_ || repeat_wanted(saved); }

    struct State {
        u32 nonce;
        Psn expected;
        Psn answered;
        u8 syndrome;
    };
    [[nodiscard]] bool send(const State& state, const HeldPackets& held);

private:
    struct Wanted {
        Psn next, end;
    };
    struct Wants : Allocated, Fifo<Wanted, 256> {};

    bool repeat_wanted(SavedResponses& saved);

    const Monitor& monitor_;
    Connection& connection_;
    Owned<Wants> wants_;
    u32 serial_ = 0;
    u32 echo_ = 0;
    u8 duplicates_ = 0;
    bool changed_ = false;
};

}  // namespace softhca::roce::rc
