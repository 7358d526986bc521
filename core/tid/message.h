// SPDX-License-Identifier: GPL-2.0
// A TID packet that has arrived, taken apart; and how one is put together.
#pragma once

#include "core/transport/run.h"
#include "uapi/tid_wire.h"

namespace softhca::tid {

// Which packets of one segment.
class PacketSet {
public:
    static constexpr u32 kWords = wire::kMostSegmentPackets / 64;

    PacketSet() = default;
    explicit PacketSet(const wire::Arrivals& arrivals)
    {
        for (u32 i = 0; i < kWords; ++i)
            words_[i] = arrivals[i];
    }
    wire::Arrivals on_wire() const { return {words_[0], words_[1], words_[2], words_[3]}; }

    bool has(u32 index) const { return (words_[index / 64 % kWords] >> index % 64 & 1) != 0; }
    void add(u32 index) { words_[index / 64 % kWords] |= u64{1} << index % 64; }
    void remove(u32 index) { words_[index / 64 % kWords] &= ~(u64{1} << index % 64); }

    // Returns how many that took out.
    u32 remove_all(const PacketSet& others)
    {
        u32 removed = 0;
        for (u32 i = 0; i < kWords; ++i) {
            removed += count_bits(words_[i] & others.words_[i]);
            words_[i] &= ~others.words_[i];
        }
        return removed;
    }

    // The first member from `index` on, or kMostSegmentPackets.
    u32 next(u32 index) const
    {
        for (; index < wire::kMostSegmentPackets; index = (index | 63) + 1) {
            if (const u64 rest = words_[index / 64] >> index % 64; rest != 0)
                return index + std::countr_zero(rest);
        }
        return wire::kMostSegmentPackets;
    }

private:
    // std::popcount would call libgcc, which a module does not have.
    static u32 count_bits(u64 word)
    {
        word -= word >> 1 & 0x5555'5555'5555'5555;
        word = (word & 0x3333'3333'3333'3333) + (word >> 2 & 0x3333'3333'3333'3333);
        return ((word + (word >> 4)) & 0x0f0f'0f0f'0f0f'0f0f) * 0x0101'0101'0101'0101 >> 56;
    }

    std::array<u64, kWords> words_{};
};

// Beyond the header, only the part that goes with the opcode means anything.
struct Message {
    const Packet& packet;
    wire::Header header;
    wire::Request request;
    wire::Data data;
    wire::Report report;
    std::span<const u8> rest;  // The data, or a report's arrivals.

    [[nodiscard]] bool parse();

    bool of_reads() const { return (header.flags & wire::kOfReads) != 0; }
    bool from_target() const { return (header.flags & wire::kFromTarget) != 0; }
    bool is_request() const { return packet.opcode == wire::kWriteRequest || packet.opcode == wire::kReadRequest; }
    bool is_report() const { return packet.opcode == wire::kWriteResponse || packet.opcode == wire::kAck; }
    bool is_data() const { return !is_request() && !is_report() && packet.opcode != wire::kResync; }

    // Of the `nth` granted segment.
    PacketSet arrivals(u32 nth) const
    {
        return PacketSet{load_unaligned<wire::Arrivals>(&rest[nth * sizeof(wire::Arrivals)])};
    }
};

template <typename Body>
struct Framed {
    wire::Header header;
    Body body;
};

template <typename T>
std::span<const u8> bytes_of(const T& headers)
{
    return {reinterpret_cast<const u8*>(&headers), sizeof(T)};
}

}  // namespace softhca::tid
