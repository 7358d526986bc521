// SPDX-License-Identifier: GPL-2.0
// What a requester knows of each PSN in flight, once packets have gone missing.
//
//    acknowledged               answered           executed                      next
//   ------|------------------------|------------------|----------------------------|------>  PSN
//         | responses: held by us, | responses are on | requests: held by the      |
//         | or missing             | their way        | peer, missing, or on their way
//
// A missing packet is *wanted* once it has been judged lost, and until it arrives. It then is either `lost`, and waits
// to be repaired, or a repair is under way. A READ request goes by its first PSN.
#pragma once

#include "core/roce/path/loss_detector.h"
#include "core/roce/rc/held_packets.h"
#include "core/roce/rc/in_flight.h"

namespace softhca::roce::rc {

class Scoreboard : public Allocated {
public:
    // Something has arrived that was sent after the requests before one PSN, the responses before another, and the
    // repairs before a stamp. Those that are still missing after the reordering tolerance are lost.
    struct Overtaking {
        Instant at;
        Psn requests;
        Psn responses;
        LossDetector::Stamp echo = 0;
    };

    struct Found {
        Losses requests;
        Losses responses;
    };

    Scoreboard(const SendQueue& sends, const InFlight& flight, const HeldPackets& responses,
               const LossDetector& detector);

    Psn executed() const { return executed_; }
    // All PSNs before this one have left the network, but for those that are wanted. The peer holds so many more.
    Psn answered() const { return max(answered_, flight_.acknowledged); }
    u32 held_by_peer() const { return held_count_; }
    u32 wanted_responses() const { return wanted_responses_; }

    // ---- News ----

    void execute_before(Psn psn);
    void execute_request_of(Psn response);
    // A SACK's bitmap from executed() on, which replaces the last one. Returns the PSN after the last that is held.
    Psn set_held(u32 packets, std::span<const u8> bitmap);
    void response_arrived(Psn psn);
    void overtake(const Overtaking& news);

    Found judge(Instant now);
    // When there will be more to judge.
    Instant deadline() const;

    // ---- Repairs ----

    // The first PSN from `from` on that waits for one.
    std::optional<Psn> next_lost(Psn from);
    bool may_repair(u32 most_under_way);
    void repairing(Psn psn, LossDetector::Stamp stamp);

private:
    struct Repair {
        u32 stamp;
        u16 psn;  // As in a PsnSet.
        bool of_request;
    };

    bool is_held(Psn psn) const;
    bool is_missing(Psn psn) const;
    Psn psn_of(u32 member) const;
    void judge_requests(Psn end, Losses& losses);
    void judge_responses(Psn end, Losses& losses);
    void judge_repairs(LossDetector::Stamp echo, Found& found);

    const SendQueue& sends_;
    const InFlight& flight_;
    const HeldPackets& responses_;
    const LossDetector& detector_;

    Psn executed_, answered_;
    Psn requests_judged_, responses_judged_;  // Of first transmissions.
    Psn held_from_, held_end_;
    u32 held_count_ = 0;
    u32 wanted_responses_ = 0;
    bool any_lost_ = false;
    PsnSet held_;  // Counted from `held_from_`.
    PsnSet wanted_;
    PsnSet lost_;
    Fifo<Overtaking, 16> overtakings_;
    Fifo<Repair, 512> repairs_;
};

}  // namespace softhca::roce::rc
