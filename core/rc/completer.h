// SPDX-License-Identifier: GPL-2.0
// Matches an RC QP's responses to its requests, and decides when to complete, retry or give up.
#pragma once

#include "core/endpoint/incoming.h"
#include "core/rc/repairer.h"

namespace softhca::rc {

class Completer : Immovable {
public:
    Completer(InFlight& flight, Repairer& repairer) : flight_(flight), repairer_(repairer) {}

    void receive(Run& run, const Packet& packet);
    // Takes the middle responses that follow in the same arrival, if all is well.
    void receive_middles(Run& run, Incoming& packets);
    void receive_sack(Run& run, u32 psn, const selective::Sack& sack, std::span<const u8> bitmap);
    // Takes the responses that were held and whose turn has come, as far as the run's budget allows.
    void resume(Run& run)
    {
        if (repairer_.active()) [[unlikely]]
            take_held(run, Budget::kKept);
    }
    void expire(Run& run);
    // Selective repeat cannot go on, so everything in flight is sent again.
    void go_back(Run& run, const char* cause);

private:
    enum class Budget : bool { kIgnored, kKept };

    void on_duplicate(Run& run, const Packet& packet, s32 ahead);
    bool acknowledge(Run& run, Psn end);
    void on_early(Run& run, Psn psn, const Packet& packet);
    void take_held(Run& run, Budget budget);
    void progress(Run& run, Psn end);
    [[nodiscard]] bool on_response(Run& run, const Packet& packet);
    bool answers(const Endpoint& ep, const SendEntry& entry, const Packet& packet) const;
    Reached place(Run& run, const SendEntry& entry, const Packet& packet) const;
    void on_nak(Run& run, u8 syndrome);
    void on_rnr(Run& run, u8 syndrome);
    void on_gap(Run& run, hca_counter counter, const char* cause);
    void retry(Run& run, const char* cause);
    void rewind(Run& run, const char* cause);

    InFlight& flight_;
    Repairer& repairer_;
    // From a retry until the next progress. Further signs of the same loss are then ignored, and spend no retry.
    bool recovering_ = false;
    Instant rnr_since_ = kNever;  // The first RNR NAK since the last progress.
};

}  // namespace softhca::rc
