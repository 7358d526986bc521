// SPDX-License-Identifier: GPL-2.0
// Transport headers to and from their wire form.
#include "core/roce/wire/packet.h"

namespace softhca {
namespace {

constexpr u32 kPadShift = 4;
constexpr u8 kVersionMask = 0x0f;
constexpr u32 kBecn = 1U << 30;
constexpr u16 kPartitionMask = 0x7fff;

template <typename T>
T take(const u8*& from)
{
    return load_unaligned<T>(std::exchange(from, from + sizeof(T)));
}

template <typename T>
void put(u8*& to, T value)
{
    store_unaligned(std::exchange(to, to + sizeof(T)), value);
}

void parse_extensions(const OpcodeInfo& info, const u8* from, Packet& packet)
{
    if (info.has(kDeth)) {
        packet.qkey = take<Be32>(from);
        packet.source_qpn = take<Be32>(from) & kLow24;
    }
    if (info.has(kFeth)) {
        const u32 word = take<Be32>(from);
        packet.flush_placement = word & 0xf;
        packet.flush_selectivity = word >> 4 & 3;
    }
    if (info.has(kReth | kAtomicEth)) {
        packet.remote.address = take<Be64>(from);
        packet.remote.key = take<Be32>(from);
        packet.remote.length = info.has(kReth) ? u32{take<Be32>(from)} : sizeof(u64);
    }
    if (info.has(kAtomicEth)) {
        packet.swap_add = take<Be64>(from);
        packet.compare = take<Be64>(from);
    }
    if (info.has(kAeth)) {
        const u32 word = take<Be32>(from);
        packet.syndrome = word >> 24 & 0x7f;
        packet.msn = word & kLow24;
    }
    if (info.has(kAtomicAckEth))
        packet.swap_add = take<Be64>(from);
    if (info.has(kImmediateData))
        packet.immediate = take<u32>(from);
    if (info.has(kIeth))
        packet.invalidate_key = take<Be32>(from);
}

void build_extensions(const OpcodeInfo& info, const Packet& packet, u8*& to)
{
    if (info.has(kDeth)) {
        put<Be32>(to, packet.qkey);
        put<Be32>(to, packet.source_qpn);
    }
    if (info.has(kFeth))
        put<Be32>(to, (packet.flush_selectivity & 3U) << 4 | (packet.flush_placement & 0xfU));
    if (info.has(kReth | kAtomicEth)) {
        put<Be64>(to, packet.remote.address);
        put<Be32>(to, packet.remote.key);
    }
    if (info.has(kReth))
        put<Be32>(to, packet.remote.length);
    if (info.has(kAtomicEth)) {
        put<Be64>(to, packet.swap_add);
        put<Be64>(to, packet.compare);
    }
    if (info.has(kAeth))
        put<Be32>(to, u32{packet.syndrome} << 24 | (packet.msn & kLow24));
    if (info.has(kAtomicAckEth))
        put<Be64>(to, packet.swap_add);
    if (info.has(kImmediateData))
        put<u32>(to, packet.immediate);
    if (info.has(kIeth))
        put<Be32>(to, packet.invalidate_key);
}

}  // namespace

Parsed parse(std::span<const u8> bytes, Packet& packet)
{
    const auto bth = load_unaligned<Bth>(bytes.data());
    const u8 version = bth.flags & kVersionMask;
    packet.xrc = (bth.opcode & kServiceMask) == kXrc;
    packet.opcode = packet.xrc ? bth.opcode ^ kXrc : bth.opcode;
    const OpcodeInfo& info = packet.info();
    packet.padded = version == Bth::kPaddedVersion && info.filler_bytes != 0;
    const u32 header_bytes = packet.header_bytes();
    const u32 overhead = header_bytes + (bth.flags >> kPadShift & 3);
    if (info.role == Role::kUnknown || (version != 0 && !packet.padded) || bytes.size() < overhead)
        return Parsed::kMalformed;
    if ((bth.pkey & kPartitionMask) != kPartitionMask)
        return Parsed::kForeignPartition;

    packet.solicited = (bth.flags & Bth::kSolicited) != 0;
    packet.ack_request = (bth.psn & Bth::kAckRequest) != 0;
    packet.qpn = bth.qpn & kLow24;
    packet.psn = bth.psn & kLow24;
    packet.payload = bytes.subspan(header_bytes, bytes.size() - overhead);
    const u8* from = bytes.data() + kBthBytes;
    if (packet.has_xrceth()) [[unlikely]]
        packet.srq = take<Be32>(from) & kLow24;
    if (info.extensions != 0)
        parse_extensions(info, from, packet);
    return Parsed::kOk;
}

void build(const Packet& packet, u32 pad_bytes, u8* to)
{
    const bool is_cnp = packet.opcode == kCongestionNotice;
    const u32 flags = (packet.solicited ? Bth::kSolicited : 0) | (is_cnp ? 0 : Bth::kMigrated) | pad_bytes << kPadShift;
    const OpcodeInfo& info = packet.info();
    const bool padded = packet.padded && info.filler_bytes != 0;
    put(to, Bth{
                .opcode = static_cast<u8>(packet.xrc ? packet.opcode | kXrc : packet.opcode),
                .flags = static_cast<u8>(flags | (padded ? Bth::kPaddedVersion : 0)),
                .pkey = kDefaultPkey,
                .qpn = (packet.qpn & kLow24) | (is_cnp ? kBecn : 0),
                .psn = (packet.psn & kLow24) | (packet.ack_request ? Bth::kAckRequest : 0),
            });
    if (packet.has_xrceth()) [[unlikely]]
        put<Be32>(to, packet.srq & kLow24);
    if (info.extensions != 0)
        build_extensions(info, packet, to);
    for (u32 done = 0; padded && done != info.filler_bytes; done += sizeof(u32))
        put<u32>(to, 0);
}

}  // namespace softhca
