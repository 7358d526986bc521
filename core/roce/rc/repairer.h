// SPDX-License-Identifier: GPL-2.0
// The requester's half of selective repeat. It finds lost requests and lost responses alike, sends the former again,
// and asks for the latter in a probe. A repair spends no retry.
#pragma once

#include "core/roce/rc/requester.h"
#include "core/roce/rc/scoreboard.h"

namespace softhca::roce::rc {

class Repairer : Immovable {
public:
    Repairer(const QpParts& qp, Connection& connection, Path& path, const Retries& retries, Negotiation& negotiation,
             InFlight& flight, Requester& requester)
        : sends_(qp.sends), timers_(qp.timers), budget_(qp.budget), monitor_(qp.monitor), connection_(connection),
          path_(path), retries_(retries), negotiation_(negotiation), flight_(flight), requester_(requester),
          detector_(qp.timers, qp.budget, path), responses_(qp, connection, path)
    {
    }

    bool enabled() const { return negotiation_.own_selective() && retries_.allowed(); }
    // Whether anything has gone missing since the last rewind. The calls that return bool begin that, if they can.
    bool active() const { return bool{board_}; }

    // ---- From the completer ----

    // These are for packets beyond a response that is missing.
    [[nodiscard]] bool early_response(Psn psn, const Packet& packet);
    [[nodiscard]] bool early_ack(Psn end);
    void duplicate_response();

    enum class News : u8 { kNone, kSome, kGoBack };
    News sack(Psn expected, const selective::Sack& sack, std::span<const u8> bitmap);

    // What may be acknowledged, and the response whose turn it is. Both need active().
    Psn executed() const { return board_->executed(); }
    const Packet* held_response() const { return responses_.at(flight_.acknowledged); }

    void response_placed(Psn psn) { board_->response_arrived(psn); }
    // `acknowledged` has moved.
    void progress()
    {
        heard_ = true;
        if (active()) [[unlikely]]
            catch_up();
    }
    // Everything will be sent again.
    void rewind();
    void note_loss();
    void stop();

    // ---- Once in each run ----

    // Tells the path what the run's arrivals have shown.
    void judge();
    // Before new requests, if it is active().
    void repair();
    // After them.
    void probe_if_silent();

    u32 packets_in_flight() const;

private:
    struct ProbeBody {
        selective::Probe probe;
        std::array<selective::Range, selective::kMostRanges> ranges;
    };

    bool activate();
    void catch_up();
    bool is_rewound() const { return flight_.acknowledged < rewound_until_; }
    Psn delivered() const;
    Nanoseconds probe_delay() const;
    void send_probe(ProbeBody& body, u32 ranges);

    const SendQueue& sends_;
    Timers& timers_;
    Budget& budget_;
    const Monitor& monitor_;
    Connection& connection_;
    Path& path_;
    const Retries& retries_;
    Negotiation& negotiation_;
    InFlight& flight_;
    Requester& requester_;

    LossDetector detector_;
    HeldPackets responses_;
    Owned<Scoreboard> board_;

    std::optional<u32> sack_serial_;
    Instant lossy_until_;
    bool heard_ = false;           // Progress or a new echo, in this run.
    bool answered_ = false;        // Any other sign of life.
    std::optional<Psn> reported_;  // What delivered() was when the path was last told.

    // A probe with this stamp or a later one followed every request before this PSN.
    LossDetector::Stamp probed_stamp_ = 0;
    Psn probed_;

    // Until this PSN, an ACK or a SACK may describe the transmission before the rewind, unless it echoes a later stamp.
    Psn rewound_until_;
    LossDetector::Stamp rewound_stamp_ = 0;
    bool expects_duplicates_ = false;
};

}  // namespace softhca::roce::rc
