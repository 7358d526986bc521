// SPDX-License-Identifier: GPL-2.0
// The requester's half of selective repeat. It finds lost requests and lost responses alike, sends the former again,
// and asks for the latter in a probe. A repair spends no retry.
#pragma once

#include "core/rc/scoreboard.h"
#include "core/tid/negotiation.h"

namespace softhca::rc {

class Repairer : Immovable {
public:
    Repairer(InFlight& flight, tid::Negotiation& negotiation) : flight_(flight), negotiation_(negotiation) {}

    // A QP with no retries has asked to fail at its first loss.
    bool enabled(const Endpoint& ep) const { return negotiation_.own_selective() && ep.attr.retry_cnt != 0; }
    // Whether anything has gone missing since the last rewind. The calls that return bool begin that, if they can.
    bool active() const { return bool{board_}; }

    // ---- From the completer ----

    // These are for packets beyond a response that is missing.
    [[nodiscard]] bool early_response(Run& run, Psn psn, const Packet& packet);
    [[nodiscard]] bool early_ack(Run& run, Psn end);
    void duplicate_response(Run& run);

    enum class News : u8 { kNone, kSome, kGoBack };
    News sack(Run& run, Psn expected, const selective::Sack& sack, std::span<const u8> bitmap);

    // What may be acknowledged, and the response whose turn it is. Both need active().
    Psn executed() const { return board_->executed(); }
    const Packet* held_response() const { return responses_.at(flight_.acknowledged); }

    void response_placed(Psn psn) { board_->response_arrived(psn); }
    // `acknowledged` has moved.
    void progress(Run& run)
    {
        heard_ = true;
        if (active()) [[unlikely]]
            catch_up(run);
    }
    // Everything will be sent again.
    void rewind();
    void note_loss(Instant now);
    void stop();

    // ---- Once in each run ----

    // Tells the path what the run's arrivals have shown.
    void judge(Run& run);
    // Before new requests if it is active(), and after them.
    void repair(Run& run);
    void probe_if_silent(Run& run);

    u32 packets_in_flight() const;
    Instant deadline(const Path& path) const;

private:
    struct ProbeBody {
        selective::Probe probe;
        std::array<selective::Range, selective::kMostRanges> ranges;
    };

    bool activate(Run& run);
    void catch_up(Run& run);
    bool is_rewound() const { return flight_.acknowledged < rewound_until_; }
    Psn delivered() const;
    Nanoseconds probe_delay(const Run& run) const;
    bool repair_request(Run& run, Psn psn);
    void send_probe(Run& run, ProbeBody& body, u32 ranges);

    InFlight& flight_;
    tid::Negotiation& negotiation_;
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

}  // namespace softhca::rc
