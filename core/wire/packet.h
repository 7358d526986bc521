// SPDX-License-Identifier: GPL-2.0
// A RoCE packet's transport headers, in the host's order.
#pragma once

#include "core/limits.h"
#include "core/wire/opcode.h"
#include "core/wire/psn.h"
#include "core/wire/syndrome.h"

namespace softhca {

constexpr u32 kGsiQpn = 1;
constexpr u32 kGsiQkey = 0x8001'0000;
constexpr u16 kDefaultPkey = 0xffff;
// A full payload under the longest headers, with room to spare.
constexpr u32 kMaxPacketBytes = kMaxMtu + 64;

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
    u8 flush_placement = 0;
    u8 flush_selectivity = 0;
    u64 swap_add = 0;  // In an atomic ACK, the original value.
    u64 compare = 0;
    std::span<const u8> payload;  // Of a packet that has arrived.

    const OpcodeInfo& info() const { return kOpcodes[opcode]; }
};

enum class [[nodiscard]] Parsed : u8{kOk, kMalformed, kForeignPartition};

// `bytes` runs from the BTH to the end of the padding, and holds a BTH at least.
Parsed parse(std::span<const u8> bytes, Packet& packet);
// Writes the opcode's `header_bytes`.
void build(const Packet& packet, u32 pad_bytes, u8* to);

}  // namespace softhca
