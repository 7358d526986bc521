// SPDX-License-Identifier: GPL-2.0
// Splits an arrival into packets, and lets through only those that are whole and well formed.
#pragma once

#include "core/base/counters.h"
#include "core/roce/wire/arrival.h"
#include "core/roce/wire/icrc.h"
#include "core/roce/wire/packet.h"

namespace softhca {

static_assert(kBthBytes + kMostFillerBytes < 32, "a middle packet suits crc32_beside_copy()");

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
    TrainReader(const hca_arrival& arrival, IcrcSeeds& seeds, Bounce& bounce, VectorUnit& vector, Counters counters);

    const Envelope& envelope() const { return envelope_; }
    u16 vlan() const { return arrival_.vlan; }
    // Of the whole arrival, good or bad.
    u32 packets() const { return divide_up(arrival_.end - arrival_.begin, arrival_.packet_bytes); }

    // False at the end. The payload lasts until the next call.
    bool next(Packet& packet);
    // Takes the packets that follow, for as long as they are intact, are as wanted, and find a place. Returns how many
    // did, and leaves the rest for next(). For each, `place` is given a function to call on every piece of memory that
    // the payload fills. Those must last until its next call.
    template <typename Place>
    u32 take_middles(Middles& wanted, Place place)
    {
        const u32 packet_bytes = arrival_.packet_bytes;
        const u32 filler_bytes = packet_bytes - (kBthBytes + wanted.mtu + kIcrcBytes);
        if (filler_bytes != 0 && filler_bytes != kOpcodes[wanted.opcode].filler_bytes)
            return 0;
        const u8 version = filler_bytes != 0 ? Bth::kPaddedVersion : 0;
        const u32 most = min(wanted.most, (arrival_.end - offset_) / packet_bytes);
        u32 taken = 0;
        Copy owed{};  // Of the packet that was checked last. It is done while the next one is checked.
        for (packet_bytes_ = packet_bytes; taken != most; ++taken, ++next_id_, offset_ += packet_bytes) {
            const u8* bytes = bytes_.view(offset_, packet_bytes, bounce_.data());
            const auto bth = load_unaligned<Bth>(bytes);
            const u8* from = bytes + kBthBytes + filler_bytes;
            const auto fill = [&](std::span<u8> piece) {
                const Copy copy{piece.data(), std::exchange(from, from + piece.size()), piece.size()};
                if (copy.bytes == wanted.mtu && bytes != bounce_.data())
                    owed = copy;
                else
                    do_copy(vector_.for_bytes(wanted.mtu), copy);
            };
            if (bth.opcode != wanted.opcode || (bth.flags & ~Bth::kMigrated) != version || bth.pkey != kDefaultPkey ||
                ((bth.psn ^ (wanted.psn + taken)) & kLow24) != 0 || !intact(bytes, next_id_, std::exchange(owed, {})) ||
                !place(fill))
                break;
            wanted.ack_request |= (bth.psn & Bth::kAckRequest) != 0;
        }
        if (owed.bytes != 0)
            do_copy(vector_.for_bytes(owed.bytes), owed);
        return taken;
    }

    // These describe the packet last returned.
    u32 packet_offset() const { return offset_ - packet_bytes_; }
    u32 packet_bytes() const { return packet_bytes_; }
    std::array<u8, kGrhBytes> grh() const { return make_grh(arrival_.ip_header, packet_bytes_, id_); }

private:
    bool intact(const u8* bytes, u16 counted_id, const Copy& meanwhile = {})
    {
        if (matches(bytes, fixed_id_ ? envelope_.first_id : counted_id, meanwhile)) [[likely]]
            return true;
        return matches_other_id(bytes, counted_id);
    }

    bool matches(const u8* bytes, u16 id, const Copy& meanwhile = {})
    {
        const u32 covered = packet_bytes_ - kIcrcBytes;
        const u32 seed = seeds_.for_packet(bytes, packet_bytes_, id);
        id_ = id;
        return ~crc32_beside_copy(vector_.for_bytes(covered), seed, bytes, covered, meanwhile) ==
               load_unaligned<Le32>(bytes + covered);
    }

    bool matches_other_id(const u8* bytes, u16 counted_id);

    const hca_arrival& arrival_;
    ArrivalBytes bytes_{arrival_};
    IcrcSeeds& seeds_;
    Bounce& bounce_;
    VectorUnit& vector_;
    Counters counters_;
    Envelope envelope_;
    u32 offset_;
    u16 next_id_;

    u32 packet_bytes_ = 0;
    u16 id_ = 0;
    bool fixed_id_ = false;
};

}  // namespace softhca
