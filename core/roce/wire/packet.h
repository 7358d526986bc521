// SPDX-License-Identifier: GPL-2.0
// A RoCE packet's transport headers, in the host's order.
#pragma once

#include "core/base/byte_order.h"
#include "core/limits.h"
#include "core/roce/wire/opcode.h"
#include "core/roce/wire/psn.h"
#include "core/roce/wire/syndrome.h"

namespace softhca {

constexpr u32 kGsiQkey = 0x8001'0000;
constexpr u16 kDefaultPkey = 0xffff;
// A full payload under the longest headers, with room to spare.
constexpr u32 kMaxPacketBytes = kMaxMtu + 64;

// A message of so many packets at most is worth padding, so that it does not break its train.
constexpr u32 kMostPaddedPackets = 16;
constexpr u32 kMostFillerBytes = kOpcodes[kWriteMiddle].filler_bytes;

struct Bth {
    static constexpr u8 kSolicited = 0x80;
    // With no alternate path a QP is always in the migrated state, which hardware shows in all but CNPs.
    static constexpr u8 kMigrated = 0x40;
    // The specification has only version 0, so no other responder could mistake filler for data.
    static constexpr u8 kPaddedVersion = 1;
    static constexpr u32 kAckRequest = 1U << 31;

    u8 opcode;
    u8 flags;
    Be16 pkey;
    Be32 qpn;  // Under the congestion bits.
    Be32 psn;  // Under the ACK request.
};
static_assert(sizeof(Bth) == kBthBytes);

// Beyond the BTH, only the fields of the opcode's own extensions mean anything.
struct Packet {
    u8 opcode = 0;
    bool solicited = false;
    bool ack_request = false;
    u8 syndrome = 0;
    u32 qpn = 0;
    u32 psn = 0;
    u32 msn = 0;
    Sge remote{};       // The RETH, or an atomic's address and key.
    u32 immediate = 0;  // In wire order.
    u32 invalidate_key = 0;
    u32 qkey = 0;
    u32 source_qpn = 0;
    u32 srq = 0;  // The XRCETH.
    bool xrc = false;
    bool padded = false;  // Whether zeroes follow its headers, so that it is as long as its message's first packet.
    u8 flush_placement = 0;
    u8 flush_selectivity = 0;
    u64 swap_add = 0;  // In an atomic ACK, the original value.
    u64 compare = 0;
    std::span<const u8> payload;  // Of a packet that has arrived.

    const OpcodeInfo& info() const { return kOpcodes[opcode]; }
    bool has_xrceth() const { return xrc && info().role == Role::kRequest; }
    u32 header_bytes() const
    {
        return info().header_bytes + (has_xrceth() ? kXrcethBytes : 0) + (padded ? info().filler_bytes : 0);
    }
    // A long READ is cut into requests. We mark all but the first with SE, which a responder must ignore there.
    bool continues_read() const { return opcode == kReadRequest && solicited; }
};

enum class [[nodiscard]] Parsed : u8{kOk, kMalformed, kForeignPartition};

// `bytes` runs from the BTH to the end of the padding, and holds a BTH at least.
Parsed parse(std::span<const u8> bytes, Packet& packet);
// Writes its header_bytes().
void build(const Packet& packet, u32 pad_bytes, u8* to);

}  // namespace softhca
