// SPDX-License-Identifier: GPL-2.0
// Splits an arrival into packets, and lets through only those that are whole and well formed.
#pragma once

#include "core/base/counters.h"
#include "core/wire/arrival.h"
#include "core/wire/icrc.h"
#include "core/wire/packet.h"

namespace softhca {

// A run of middle packets that have a BTH and at most filler. Most packets are in one, and are checked as a whole.
struct Middles {
    u8 opcode;
    u32 psn;  // Of the first.
    u32 mtu;
    u32 most;
    bool ack_request = false;  // Comes back set if any that was taken had it.
};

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
    // Gives `take` the payload of each packet that follows, for as long as they are intact, are as wanted, and are
    // taken. Returns how many were. Anything else is left for next().
    template <typename Take>
    u32 take_middles(Middles& wanted, Take take)
    {
        const u32 packet_bytes = arrival_.packet_bytes;
        const u32 filler_bytes = packet_bytes - (kBthBytes + wanted.mtu + kIcrcBytes);
        if (filler_bytes != 0 && filler_bytes != kOpcodes[wanted.opcode].filler_bytes)
            return 0;
        const u8 version = filler_bytes != 0 ? Bth::kFilledVersion : 0;
        const u32 most = min(wanted.most, (arrival_.end - offset_) / packet_bytes);
        u32 taken = 0;
        for (packet_bytes_ = packet_bytes; taken != most; ++taken, ++next_id_, offset_ += packet_bytes) {
            const u8* bytes = bytes_.view(offset_, packet_bytes, bounce_.data());
            const auto bth = load_unaligned<Bth>(bytes);
            if (bth.opcode != wanted.opcode || (bth.flags & ~Bth::kMigrated) != version || bth.pkey != kDefaultPkey ||
                ((bth.psn ^ (wanted.psn + taken)) & kLow24) != 0 || !intact(bytes, next_id_) ||
                !take(std::span{bytes + kBthBytes + filler_bytes, wanted.mtu}))
                break;
            wanted.ack_request |= (bth.psn & Bth::kAckRequest) != 0;
        }
        return taken;
    }

    // These describe the packet last returned.
    u32 packet_offset() const { return offset_ - packet_bytes_; }
    u32 packet_bytes() const { return packet_bytes_; }
    std::array<u8, kGrhBytes> grh() const { return make_grh(arrival_.ip_header, packet_bytes_, id_); }

private:
    bool intact(const u8* bytes, u16 counted_id)
    {
        if (matches(bytes, fixed_id_ ? envelope_.first_id : counted_id)) [[likely]]
            return true;
        return matches_other_id(bytes, counted_id);
    }

    bool matches(const u8* bytes, u16 id)
    {
        const u32 covered = packet_bytes_ - kIcrcBytes;
        id_ = id;
        return ~crc32(vector_.for_bytes(covered), seeds_.for_packet(bytes, packet_bytes_, id), bytes, covered) ==
               load_unaligned<Le32>(bytes + covered);
    }

    bool matches_other_id(const u8* bytes, u16 counted_id);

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
