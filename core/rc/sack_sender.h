// SPDX-License-Identifier: GPL-2.0
// What a responder owes a requester that has selective repeat: the responses that its probes ask for, and then a SACK.
#pragma once

#include "core/base/fifo.h"
#include "core/rc/held_packets.h"
#include "core/rc/saved_responses.h"

namespace softhca::rc {

class SackSender {
public:
    bool owed() const { return owed_; }
    void owe() { owed_ = true; }
    void cancel();
    void count_duplicate() { ++duplicates_; }

    // `first` is the PSN that the ranges count from.
    void probed(u32 stamp, Psn first, std::span<const u8> ranges);
    // False if some must wait. The SACK must then wait too, since its echo tells the peer that they have all been sent.
    [[nodiscard]] bool repeat_responses(Run& run, SavedResponses& saved);

    struct State {
        u32 nonce;
        Psn expected;
        Psn answered;
        u8 syndrome;
    };
    [[nodiscard]] bool send(Run& run, const State& state, const HeldPackets& held);

private:
    struct Wanted {
        Psn next, end;
    };
    struct Wants : Allocated, Fifo<Wanted, 256> {};

    Owned<Wants> wants_;
    u32 serial_ = 0;
    u32 echo_ = 0;
    u8 duplicates_ = 0;
    bool changed_ = false;
    bool owed_ = false;
};

}  // namespace softhca::rc
