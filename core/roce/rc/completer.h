// SPDX-License-Identifier: GPL-2.0
// Matches an RC QP's responses to its requests, and decides when to complete, retry or give up.
#pragma once

#include "core/roce/rc/repairer.h"

namespace softhca::roce::rc {

class Completer : Immovable {
public:
    Completer(const QpParts& qp, Connection& connection, Path& path, Retries& retries, InFlight& flight,
              Repairer& repairer)
        : qp_(qp.state), sends_(qp.sends), memory_(qp.memory), timers_(qp.timers), budget_(qp.budget),
          monitor_(qp.monitor), connection_(connection), path_(path), retries_(retries), flight_(flight),
          repairer_(repairer)
    {
    }

    void receive(const Packet& packet);
    // Takes the middle responses that follow in the same arrival, if all is well.
    void receive_middles(Incoming& packets);
    void receive_sack(u32 psn, const selective::Sack& sack, std::span<const u8> bitmap);
    // Takes the responses that were held and whose turn has come, as far as the run's budget allows.
    void resume()
    {
        if (repairer_.active()) [[unlikely]]
            take_held(Limit::kByBudget);
    }
    void expire();
    // Selective repeat cannot go on, so everything in flight is sent again.
    void go_back(const char* cause);

private:
    enum class Limit : bool { kNone, kByBudget };

    void on_duplicate(const Packet& packet, s32 ahead);
    bool acknowledge(Psn end);
    void on_early(Psn psn, const Packet& packet);
    void take_held(Limit limit);
    void progress(Psn end);
    [[nodiscard]] bool on_response(const Packet& packet);
    bool answers(const SendEntry& entry, const Packet& packet) const;
    Placed place(const SendEntry& entry, const Packet& packet) const;
    void on_nak(u8 syndrome);
    void on_rnr(u8 syndrome);
    void on_gap(hca_counter counter, const char* cause);
    void retry(const char* cause);
    void rewind(const char* cause);

    const QpState& qp_;
    Sends& sends_;
    MemoryAccess& memory_;
    const Timers& timers_;
    Budget& budget_;
    const Monitor& monitor_;
    Connection& connection_;
    Path& path_;
    Retries& retries_;
    InFlight& flight_;
    Repairer& repairer_;

    // From a retry until the next progress. Further signs of the same loss are then ignored, and spend no retry.
    bool recovering_ = false;
    Instant rnr_since_ = kNever;  // The first RNR NAK since the last progress.
};

}  // namespace softhca::roce::rc
