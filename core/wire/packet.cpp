// SPDX-License-Identifier: GPL-2.0
// Transport headers to and from their wire form.
#include "core/wire/packet.h"

#include "core/base/byte_order.h"

namespace softhca {
namespace {

struct Bth {
    u8 opcode;
    u8 flags;
    Be16 pkey;
    Be32 qpn;  // Under the congestion bits.
    Be32 psn;  // Under the ACK request.
};
static_assert(sizeof(Bth) == kBthBytes);

constexpr u8 kSolicited = 0x80;
// With no alternate path a QP is always in the migrated state, which hardware shows in every packet.
constexpr u8 kMigrated = 0x40;
constexpr u32 kPadShift = 4;
constexpr u8 kVersionMask = 0x0f;
constexpr u32 kBecn = 1U << 30;
constexpr u32 kAckRequest = 1U << 31;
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

void build_extensions(const OpcodeInfo& info, const Packet& packet, u8* to)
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
    const OpcodeInfo& info = kOpcodes[bth.opcode];
    const u32 overhead = info.header_bytes + (bth.flags >> kPadShift & 3);
    if (info.role == Role::kUnknown || (bth.flags & kVersionMask) != 0 || bytes.size() < overhead)
        return Parsed::kMalformed;
    if ((bth.pkey & kPartitionMask) != kPartitionMask)
        return Parsed::kForeignPartition;

    packet.opcode = bth.opcode;
    packet.solicited = (bth.flags & kSolicited) != 0;
    packet.ack_request = (bth.psn & kAckRequest) != 0;
    packet.qpn = bth.qpn & kLow24;
    packet.psn = bth.psn & kLow24;
    packet.payload = bytes.subspan(info.header_bytes, bytes.size() - overhead);
    if (info.extensions != 0)
        parse_extensions(info, bytes.data() + kBthBytes, packet);
    return Parsed::kOk;
}

void build(const Packet& packet, u32 pad_bytes, u8* to)
{
    put(to, Bth{
                .opcode = packet.opcode,
                .flags = static_cast<u8>((packet.solicited ? kSolicited : 0) | kMigrated | pad_bytes << kPadShift),
                .pkey = kDefaultPkey,
                .qpn = (packet.qpn & kLow24) | (packet.opcode == kCongestionNotice ? kBecn : 0),
                .psn = (packet.psn & kLow24) | (packet.ack_request ? kAckRequest : 0),
            });
    if (const OpcodeInfo& info = packet.info(); info.extensions != 0)
        build_extensions(info, packet, to);
}

}  // namespace softhca
