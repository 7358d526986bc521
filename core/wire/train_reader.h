// SPDX-License-Identifier: GPL-2.0
// Splits an arrival into packets, and lets through only those that are whole and well formed.
#pragma once

#include "core/base/counters.h"
#include "core/wire/arrival.h"
#include "core/wire/icrc.h"
#include "core/wire/packet.h"

namespace softhca {

class TrainReader : Immovable {
public:
    using Bounce = std::array<u8, kMaxPacketBytes>;

    // `bounce` takes a packet that lies in several pieces.
    TrainReader(const hca_arrival& arrival, Bounce& bounce, VectorUnit& vector, Counters counters);

    const Envelope& envelope() const { return envelope_; }
    u16 vlan() const { return arrival_.vlan; }
    // Of the whole arrival, good or bad.
    u32 packets() const { return divide_up(arrival_.end - arrival_.begin, arrival_.packet_bytes); }

    // False at the end. The payload lasts until the next call.
    bool next(Packet& packet);
    // These describe the packet last returned.
    u32 packet_bytes() const { return packet_bytes_; }
    std::array<u8, kGrhBytes> grh() const { return make_grh(arrival_.ip_header, packet_bytes_, id_); }

private:
    bool intact(const u8* bytes, u16 counted_id);

    const hca_arrival& arrival_;
    ArrivalBytes bytes_{arrival_};
    Bounce& bounce_;
    VectorUnit& vector_;
    Counters counters_;
    Envelope envelope_;
    IcrcSeeds seeds_{envelope_};
    u32 offset_;
    u16 next_id_;

    u32 packet_bytes_ = 0;
    u16 id_ = 0;
    bool fixed_id_ = false;
};

}  // namespace softhca
