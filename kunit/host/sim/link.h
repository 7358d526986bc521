// SPDX-License-Identifier: GPL-2.0
// The way into one host, which all who send to it share, and all that can befall a packet there.
#pragma once

#include <map>

#include "kunit/host/sim/packet.h"

namespace sim {

class Host;
class World;

struct Fate {
    bool drop = false;
    bool duplicate = false;
    bool corrupt = false;  // Flips one bit that the ICRC covers.
    Time delay = 0;        // For a duplicated packet, only the copy is delayed.
};

// Probabilities are per packet.
struct Faults {
    double loss = 0, duplication = 0, corruption = 0, reordering = 0;
    Time reorder_delay = 50 * kMicrosecond;  // A reordered packet is late by up to this much.
};

class Link : Pinned {
public:
    Link(World& world, Host& host) : world_(world), host_(host) {}

    Time delay = 5 * kMicrosecond;
    u64 bytes_per_second = 0;     // Zero is unlimited.
    u64 queue_bytes = kMiB;       // With a rate, what may wait. The rest is dropped.
    u64 marking_bytes = 0;        // Unless it is zero, an ECN-capable packet that finds this much waiting is marked.
    bool queue_is_local = false;  // The queue is the sender's own qdisc, which env_queued_bytes() sees.
    bool down = false;
    Faults faults;

    // Packets that arrive together are merged into trains, as GRO would, whichever trains they were sent in.
    double splitting = 0;    // The chance of a cut between two packets.
    Time coalescing = 0;     // Arrivals wait for the next multiple of this.
    bool fixed_ids = false;  // As if the sender gave every packet the same IPv4 ID.

    // Acts once, on the next packet with `opcode` after `skip` others.
    void drop_next(u8 opcode, u32 skip = 0) { befall_next(opcode, skip, {.drop = true}); }
    void befall_next(u8 opcode, u32 skip, Fate fate) { rules_.push_back({opcode, skip, fate}); }

    // Sees every packet, and may change it. The ICRC is then made anew.
    std::function<Fate(Packet&)> filter;

    u64 offered = 0, dropped = 0;  // Packets.

    void carry(Frame frame, Time held_back = 0);
    // Arrives after the usual delay, whatever the faults.
    void inject(Frame frame);

private:
    struct Rule {
        u8 opcode;
        u32 skip;
        Fate fate;
    };

    Fate judge(Frame& frame);
    std::optional<Time> serialise(Frame& frame);
    void launch(Frame frame, Time arrival);
    void deliver();
    bool joins(const std::vector<Frame>& train, const Frame& next);

    World& world_;
    Host& host_;
    std::vector<Rule> rules_;
    std::map<Time, std::vector<Frame>> in_flight_;
    Time busy_until_ = 0;
};

}  // namespace sim
