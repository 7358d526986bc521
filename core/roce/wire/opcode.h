// SPDX-License-Identifier: GPL-2.0
// What each BTH opcode means and which headers follow it, in one table.
#pragma once

#include "core/base/types.h"

namespace softhca {

// RC's opcodes. UC and UD add their service to the same low bits.
enum Opcode : u8 {
    kSendFirst = 0x00,
    kSendMiddle,
    kSendLast,
    kSendLastImmediate,
    kSendOnly,
    kSendOnlyImmediate,
    kWriteFirst,
    kWriteMiddle,
    kWriteLast,
    kWriteLastImmediate,
    kWriteOnly,
    kWriteOnlyImmediate,
    kReadRequest,
    kReadResponseFirst,
    kReadResponseMiddle,
    kReadResponseLast,
    kReadResponseOnly,
    kAcknowledge,
    kAtomicAcknowledge,
    kCompareSwap,
    kFetchAdd,
    kSendLastInvalidate = 0x16,
    kSendOnlyInvalidate,
    kFlush = 0x1c,
    kAtomicWrite,
    kCongestionNotice = 0x81,
    kFirstTidOpcode = 0xe0,
    kLastTidOpcode = 0xe7,
    kSack,
    kProbe,
    kRefusal,
};

constexpr u8 kServiceMask = 0xe0;
constexpr u8 kReliable = 0x00;
constexpr u8 kUnreliable = 0x20;
constexpr u8 kDatagram = 0x60;
// Only on the wire. Inside, its packets have RC's opcodes and a flag.
constexpr u8 kXrc = 0xa0;

// Extension headers, in the order in which they travel.
enum Extension : u8 {
    kDeth = 1 << 0,
    kFeth = 1 << 1,
    kReth = 1 << 2,
    kAtomicEth = 1 << 3,
    kAeth = 1 << 4,
    kAtomicAckEth = 1 << 5,
    kImmediateData = 1 << 6,
    kIeth = 1 << 7,
};

constexpr u32 kBthBytes = 12;
constexpr u32 kXrcethBytes = 4;
constexpr u32 kIcrcBytes = 4;

enum class Role : u8 { kUnknown, kRequest, kResponse, kCongestion, kTid, kSelective };

// Where a packet stands in its message.
enum Position : u8 { kMiddle = 0, kFirst = 1 << 0, kLast = 1 << 1, kOnly = kFirst | kLast };

constexpr Position position_of(u32 index, u32 packets)
{
    return static_cast<Position>((index == 0 ? kFirst : kMiddle) | (index + 1 == packets ? kLast : kMiddle));
}

struct alignas(8) OpcodeInfo {
    Role role = Role::kUnknown;
    u8 operation = 0;  // enum hca_operation. Only a message's last packet shows an immediate or an invalidation.
    u8 extensions = 0;
    u8 header_bytes = kBthBytes;
    bool first = true;
    bool last = true;
    u8 filler_bytes = 0;  // What its headers lack of those of its message's first packet.

    constexpr bool has(u8 extension) const { return (extensions & extension) != 0; }
};

namespace opcode_table {

// The operation of a reserved RC opcode: a request that no QP accepts.
constexpr u8 kReserved = 0xff;

constexpr OpcodeInfo row(Role role, u8 operation, u8 extensions, Position position = kOnly)
{
    constexpr std::array<u8, 8> kBytes = {8, 4, 16, 28, 4, 8, 4, 4};
    u8 bytes = kBthBytes;
    for (u32 i = 0; i < kBytes.size(); ++i)
        bytes += (extensions >> i & 1) * kBytes[i];
    return {role, operation, extensions, bytes, (position & kFirst) != 0, (position & kLast) != 0};
}

constexpr std::array<OpcodeInfo, 256> build()
{
    using enum Role;
    std::array<OpcodeInfo, 256> table{};
    for (u32 opcode = kReliable; opcode < kUnreliable; ++opcode)
        table[opcode] = row(kRequest, kReserved, 0);

    table[kSendFirst] = row(kRequest, HCA_SEND, 0, kFirst);
    table[kSendMiddle] = row(kRequest, HCA_SEND, 0, kMiddle);
    table[kSendLast] = row(kRequest, HCA_SEND, 0, kLast);
    table[kSendLastImmediate] = row(kRequest, HCA_SEND_IMM, kImmediateData, kLast);
    table[kSendLastInvalidate] = row(kRequest, HCA_SEND_INV, kIeth, kLast);
    table[kSendOnly] = row(kRequest, HCA_SEND, 0);
    table[kSendOnlyImmediate] = row(kRequest, HCA_SEND_IMM, kImmediateData);
    table[kSendOnlyInvalidate] = row(kRequest, HCA_SEND_INV, kIeth);
    table[kWriteFirst] = row(kRequest, HCA_WRITE, kReth, kFirst);
    table[kWriteMiddle] = row(kRequest, HCA_WRITE, 0, kMiddle);
    table[kWriteLast] = row(kRequest, HCA_WRITE, 0, kLast);
    table[kWriteLastImmediate] = row(kRequest, HCA_WRITE_IMM, kImmediateData, kLast);
    table[kWriteOnly] = row(kRequest, HCA_WRITE, kReth);
    table[kWriteOnlyImmediate] = row(kRequest, HCA_WRITE_IMM, kReth | kImmediateData);
    table[kReadRequest] = row(kRequest, HCA_READ, kReth);
    table[kCompareSwap] = row(kRequest, HCA_COMPARE_SWAP, kAtomicEth);
    table[kFetchAdd] = row(kRequest, HCA_FETCH_ADD, kAtomicEth);
    table[kFlush] = row(kRequest, HCA_FLUSH, kFeth | kReth);
    table[kAtomicWrite] = row(kRequest, HCA_ATOMIC_WRITE, kReth);

    table[kReadResponseFirst] = row(kResponse, HCA_READ, kAeth, kFirst);
    table[kReadResponseMiddle] = row(kResponse, HCA_READ, 0, kMiddle);
    table[kReadResponseLast] = row(kResponse, HCA_READ, kAeth, kLast);
    table[kReadResponseOnly] = row(kResponse, HCA_READ, kAeth);
    table[kAcknowledge] = row(kResponse, kReserved, kAeth);
    table[kAtomicAcknowledge] = row(kResponse, kReserved, kAeth | kAtomicAckEth);

    for (u32 opcode = kSendFirst; opcode <= kWriteOnlyImmediate; ++opcode)
        table[kUnreliable | opcode] = table[opcode];
    for (const u8 opcode : {kWriteMiddle, kWriteLast, kWriteLastImmediate})
        table[opcode].filler_bytes = table[kWriteFirst].header_bytes - table[opcode].header_bytes;
    table[kReadResponseMiddle].filler_bytes = table[kReadResponseFirst].header_bytes - kBthBytes;
    table[kDatagram | kSendOnly] = row(kRequest, HCA_SEND, kDeth);
    table[kDatagram | kSendOnlyImmediate] = row(kRequest, HCA_SEND_IMM, kDeth | kImmediateData);
    table[kCongestionNotice] = row(kCongestion, kReserved, 0);
    for (u32 opcode = kFirstTidOpcode; opcode <= kLastTidOpcode; ++opcode)
        table[opcode] = row(kTid, kReserved, 0);
    table[kSack] = table[kProbe] = table[kRefusal] = row(kSelective, kReserved, 0);
    return table;
}

}  // namespace opcode_table

inline constexpr std::array<OpcodeInfo, 256> kOpcodes = opcode_table::build();

// The RC opcode for one packet of a SEND or a WRITE.
constexpr u8 data_opcode(u32 operation, Position position)
{
    const bool first = (position & kFirst) != 0;
    const bool write = operation == HCA_WRITE || operation == HCA_WRITE_IMM;
    const u8 base = write ? kWriteFirst : kSendFirst;
    if ((position & kLast) == 0)
        return base + (first ? kSendFirst : kSendMiddle);
    if (operation == HCA_SEND_INV)
        return first ? kSendOnlyInvalidate : kSendLastInvalidate;
    if (operation == HCA_SEND_IMM || operation == HCA_WRITE_IMM)
        return base + (first ? kSendOnlyImmediate : kSendLastImmediate);
    return base + (first ? kSendOnly : kSendLast);
}

constexpr u8 read_response_opcode(Position position)
{
    return std::array{kReadResponseMiddle, kReadResponseFirst, kReadResponseLast, kReadResponseOnly}[position];
}

}  // namespace softhca
