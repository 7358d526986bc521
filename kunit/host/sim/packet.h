// SPDX-License-Identifier: GPL-2.0
// RoCEv2 packets as the specification lays them out. Nothing here comes from the core, which it is used to check.
#pragma once

#include <optional>

#include "kunit/host/sim/basics.h"

namespace sim {

// RC's opcodes. Those of UC and UD are the same with kUc or kUd added.
enum Opcode : u8 {
    kSendFirst = 0x00,
    kSendMiddle = 0x01,
    kSendLast = 0x02,
    kSendLastImmediate = 0x03,
    kSendOnly = 0x04,
    kSendOnlyImmediate = 0x05,
    kWriteFirst = 0x06,
    kWriteMiddle = 0x07,
    kWriteLast = 0x08,
    kWriteLastImmediate = 0x09,
    kWriteOnly = 0x0a,
    kWriteOnlyImmediate = 0x0b,
    kReadRequest = 0x0c,
    kReadResponseFirst = 0x0d,
    kReadResponseMiddle = 0x0e,
    kReadResponseLast = 0x0f,
    kReadResponseOnly = 0x10,
    kAcknowledge = 0x11,
    kAtomicAcknowledge = 0x12,
    kCompareSwap = 0x13,
    kFetchAdd = 0x14,
    kSendLastInvalidate = 0x16,
    kSendOnlyInvalidate = 0x17,
    kFlush = 0x1c,
    kAtomicWrite = 0x1d,
    kUc = 0x20,
    kUd = 0x60,
    kCongestionNotification = 0x81,
    kXrc = 0xa0,
    kSack = 0xe8,
    kProbe = 0xe9,
    kRefusal = 0xea,
};

enum Syndrome : u8 {
    kAck = 0x1f,     // With no credit count.
    kRnrNak = 0x20,  // Plus a timer code.
    kNakSequence = 0x60,
    kNakInvalidRequest = 0x61,
    kNakRemoteAccess = 0x62,
    kNakRemoteOperation = 0x63,
};

constexpr u32 kPsnMask = 0xff'ffff;
constexpr u32 kBthBytes = 12;
constexpr u32 kIcrcBytes = 4;
constexpr u32 kUdpBytes = 8;
constexpr u32 kGrhBytes = 40;

// A GID. IPv4 addresses are IPv4-mapped.
using Address = std::array<u8, 16>;
Address ipv4(u8 a, u8 b, u8 c, u8 d);
bool is_ipv4(const Address& address);

// What the IP and UDP headers say.
struct Envelope {
    Address source{}, destination{};
    u32 flow_label = 0;
    u16 id = 0;
    u16 source_port = 0xc000;
    u16 vlan = HCA_NO_VLAN;
    u8 traffic_class = 0;
    u8 hop_limit = 64;
    bool dont_fragment = true;

    bool operator==(const Envelope&) const = default;
    Bytes ip_header(size_t udp_payload_bytes) const;
};

// A packet in transit. Its bytes run from the BTH to the ICRC.
struct Frame {
    Envelope ip;
    Bytes bytes;

    bool icrc_is_valid() const;
    void repair_icrc();
};

std::optional<Frame> parse_ethernet(std::span<const u8> bytes);

// A packet by its fields. Only those of the opcode's headers count. With an opcode that is not above, all that follows
// the BTH is payload.
struct Packet {
    Envelope ip;
    Time sent_at = 0;

    u8 opcode = 0;
    bool solicited = false, migrated = false, ack_request = false;
    u8 version = 0;  // With 1, filler follows the headers of some opcodes.
    u16 pkey = 0xffff;
    u8 congestion = 0;  // The byte that holds FECN and BECN.
    u32 qpn = 0, psn = 0;

    u32 qkey = 0, source_qpn = 0;  // DETH
    u32 srq = 0;                   // XRCETH
    u32 flush = 0;                 // FETH
    u64 address = 0;               // RETH and AtomicETH
    u32 rkey = 0, length = 0;
    u64 swap_add = 0, compare = 0;
    u8 syndrome = kAck;  // AETH
    u32 msn = 0;
    u64 original = 0;   // AtomicAckETH
    u32 immediate = 0;  // ImmDt or IETH, as a number.

    Bytes payload;  // Without padding.

    // Empty if the frame is too short for its opcode.
    static std::optional<Packet> parse(const Frame& frame);
    // Padded, with a valid ICRC.
    Frame frame() const;
    // One line, for a person.
    std::string describe() const;

    bool is_nak() const { return opcode == kAcknowledge && syndrome > kAck; }
    // The opcodes that the specification leaves to manufacturers, which TID RDMA uses.
    bool is_proprietary() const { return opcode >= 0xc0; }
};

u64 load_big_endian(std::span<const u8> bytes);
void append_big_endian(Bytes& bytes, u64 value, u32 width);

}  // namespace sim
