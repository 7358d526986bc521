// SPDX-License-Identifier: GPL-2.0
// A TID packet that has arrived, taken apart; and how one is put together.
#pragma once

#include "core/base/bit_set.h"
#include "core/roce/wire/packet.h"
#include "uapi/tid_wire.h"

namespace softhca::roce::tid {

// A stream numbers its segments consecutively. The numbers wrap, so only those near each other can be compared.
struct SegmentNumber {
    u32 value = 0;

    constexpr SegmentNumber operator+(s32 segments) const { return {value + static_cast<u32>(segments)}; }
    constexpr SegmentNumber operator-(s32 segments) const { return *this + -segments; }
    constexpr SegmentNumber& operator++() { return *this = *this + 1; }
    constexpr s32 distance_to(SegmentNumber other) const { return static_cast<s32>(other.value - value); }
    constexpr bool operator==(const SegmentNumber&) const = default;
    constexpr bool operator<(SegmentNumber other) const { return other.distance_to(*this) < 0; }
    // Whether it is `first` or comes after it, and comes before `end`.
    constexpr bool is_within(SegmentNumber first, SegmentNumber end) const
    {
        return value - first.value < end.value - first.value;
    }

    constexpr u32 slot() const { return value % wire::kSlots; }
    constexpr u16 low_half() const { return static_cast<u16>(value); }
};

constexpr s32 kSlots = wire::kSlots;

using PacketSet = BitSet<wire::kMostSegmentPackets>;  // Which packets of one segment.

// Beyond the header, only the part that goes with the opcode means anything.
struct Message {
    const Packet& packet;
    wire::Header header;
    wire::Request request;
    wire::Data data;
    wire::Report report;
    std::span<const u8> rest;  // The data, or a report's arrivals.
    bool in_sequence;          // At a target: the responder is between two messages, and expects this packet's PSN.

    [[nodiscard]] bool parse();

    SegmentNumber segment() const { return {header.segment}; }
    bool of_reads() const { return (header.flags & wire::kOfReads) != 0; }
    bool from_target() const { return (header.flags & wire::kFromTarget) != 0; }
    bool is_request() const { return packet.opcode == wire::kWriteRequest || packet.opcode == wire::kReadRequest; }
    bool is_report() const { return packet.opcode == wire::kWriteResponse || packet.opcode == wire::kAck; }
    bool is_data() const { return !is_request() && !is_report() && packet.opcode != wire::kResync; }

    // Of the `nth` granted segment.
    PacketSet arrivals(u32 nth) const
    {
        const auto words = load_unaligned<wire::Arrivals>(&rest[nth * sizeof(wire::Arrivals)]);
        return {{words[0], words[1], words[2], words[3]}};
    }
};

template <typename Body>
struct Framed {
    wire::Header header;
    Body body;
};

}  // namespace softhca::roce::tid
