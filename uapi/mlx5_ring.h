// SPDX-License-Identifier: GPL-2.0
// What libmlx5 and a ConnectX exchange. Commands are in the host's order, and queues and doorbells are big-endian.
#pragma once

#include "core/base/byte_order.h"

namespace softhca::mlx5::abi {

constexpr u32 kDriverId = 1;
constexpr u32 kVersion = 1;

// ---- The context ----

constexpr u64 kKnowsDynamicUars = 1 << 1;

struct ContextRequest {
    u32 registers, low_latency_registers;
    u32 flags;
    u32 comp_mask;
    u8 highest_cqe_version;
    std::array<u8, 7> reserved;
    u64 library_abilities;
};

constexpr u32 kHasClockRegister = 1 << 0;
constexpr u8 kKernelMakesAhs = 3;

struct ContextReply {
    u32 max_qps;
    u32 blueflame_bytes, static_registers;
    u32 cache_line_bytes;
    u16 max_send_wqe_bytes, max_receive_wqe_bytes;
    u32 max_send_blocks, max_receives, max_shared_receives;
    u16 ports, flow_actions;
    u32 comp_mask;
    u32 reply_bytes;
    u8 cqe_version, private_commands, least_inlined_header, clock_info_versions;
    u64 clock_register_offset;
    u32 log_uar_bytes, uars_per_page, dynamic_registers, null_key;
};
static_assert(sizeof(ContextReply) == 72);

// What the provider maps, by page offset.
constexpr u64 kClockRegisterPage = 5 << 8;
constexpr u64 kClockInfoPage = 7 << 8;

constexpr u64 device_memory_page(u32 index)
{
    return 8 << 8 | index % 256 | index / 256 << 16;
}

// Turns a timestamp into the time of day.
struct ClockInfo {
    u32 sequence, reserved;
    u64 nanoseconds, cycles, fraction;
    u32 multiplier, shift;
    u64 mask, overflow_period;
};

// ---- Doorbells. A store to the UAR names a queue, whose record has the rest ----

constexpr u32 kArmDoorbell = 0x20;
constexpr std::array<u32, 2> kSendDoorbells = {0x800, 0x900};

constexpr u32 kRecordBytes = 8;
constexpr u32 kReceivesRecord = 0, kSendsRecord = 4;  // Of a QP or an SRQ: what has been posted, modulo 65536.
constexpr u32 kConsumerRecord = 0, kArmRecord = 4;    // Of a CQ.
constexpr u32 kCountMask = 0xff'ffff;
constexpr u32 kArmSolicitedOnly = 1 << 24;

// ---- Making objects ----

struct NumberReply {
    u32 number, reserved;
};

struct AhReply {
    u32 reply_bytes;
    std::array<u8, 12> mac;  // With padding.
};

constexpr u16 kCqNamesItsUar = 1 << 1;

struct CqRequest {
    u64 ring, record;
    u32 slot_bytes;
    u8 compressed, compression_format;
    u16 flags;
};

struct ResizeRequest {
    u64 ring;
    u16 slot_bytes;
    std::array<u16, 3> reserved;
};

struct SrqRequest {
    u64 ring, record;
    u32 flags, reserved;
    u32 user_index, reserved_too;
};

// These say which UAR to use, or allow data in CQEs. The others ask for signatures, DC or raw packets.
constexpr u32 kHarmlessQpFlags = 1 << 1 | 1 << 3 | 1 << 8 | 1 << 10;

struct QpRequest {
    u64 rings, record;
    u32 send_blocks, receives, receive_shift;
    u32 flags;
    u32 user_index, register_index;
};

constexpr u32 kMaxRingEntries = 32768;
constexpr u32 kMaxReceiveWqeBytes = 512;

// ---- WQEs ----

constexpr u32 kUnitBytes = 16;
constexpr u32 kBlockBytes = 64;
constexpr u32 kMaxUnits = 63;

enum Opcode : u8 {
    kNop = 0x00,
    kSendInvalidate = 0x01,
    kWrite = 0x08,
    kWriteImmediate = 0x09,
    kSend = 0x0a,
    kSendImmediate = 0x0b,
    kRead = 0x10,
    kCompareSwap = 0x11,
    kFetchAdd = 0x12,
    kUmr = 0x25,
};

// The top three bits are the fence mode. Modes 2 and up wait for earlier READs and atomics. Mode 1 waits only for
// earlier changes to keys, which are always carried out in order here.
enum ControlFlag : u8 { kSolicited = 0x02, kSignalled = 0x08, kFence = 0xc0 };

struct Control {
    u8 modifier;
    Be16 counter;
    u8 opcode;
    Be32 qpn_and_units;
    std::array<u8, 3> reserved;
    u8 flags;
    Be32 immediate;  // Or a key.
};

struct Xrc {
    Be32 srq;
    std::array<u8, 12> reserved;
};

constexpr u32 kHasWholeAddress = 1U << 31;

struct Destination {
    Be32 qkey, reserved;
    Be32 qpn;  // Under kHasWholeAddress.
    Be32 rate_and_port;
};

// It follows a Destination.
struct Route {
    std::array<u8, 10> reserved_and_mac;
    u8 traffic_class, hop_limit;
    Be32 gid_index_and_flow_label;
    std::array<u64, 2> gid;
};

struct Remote {
    Be64 address;
    Be32 key, reserved;
};

struct Atomic {
    Be64 swap_or_add, compare;
};

constexpr u32 kInline = 1U << 31;  // In place of a Data: the length with this bit, and then the bytes.
constexpr u32 kEndOfList = 0x100;  // The key that ends a receive's.

struct Data {
    Be32 length, key;
    Be64 address;
};

// A UMR changes a key. Its first block has the Control and this.
constexpr u8 kMustBelongToQp = 0x08;

struct UmrControl {
    u8 flags;
    std::array<u8, 47> rest;
};

constexpr u8 kFree = 0x40;
constexpr u32 kNoQp = 0xff'ffff;
enum KeyAccess : u8 { kRemoteRead = 0x10, kRemoteWrite = 0x20, kRemoteAtomic = 0x40 };

// The second block. For a bind, the third starts with a Data.
struct KeyContext {
    u8 state, reserved;
    u8 access, reserved_too;
    Be32 qpn_and_tag;
    Be64 unused;
    Be64 start, length;
    std::array<u8, 32> rest;
};

struct SrqLink {
    Be16 reserved, next;
    std::array<u8, 12> rest;
};

static_assert(sizeof(Control) == kUnitBytes && sizeof(Route) == 2 * kUnitBytes && sizeof(KeyContext) == kBlockBytes);

// ---- CQEs ----

enum CqeKind : u8 {
    kSent = 0,
    kReceivedWriteImmediate = 1,
    kReceivedSend = 2,
    kReceivedSendImmediate = 3,
    kReceivedSendInvalidate = 4,
    kResized = 5,
    kSendFailed = 13,
    kReceiveFailed = 14,
};

enum Source : u32 { kOverIpv6 = 1 << 24, kOverIpv4 = 2 << 24, kOverUdp = 1 << 27, kHasGrh = 1 << 28 };

constexpr u8 kSolicitedEntry = 0x02;

// It is the end of its slot.
struct Cqe {
    std::array<u8, 24> unused;
    Be32 source;
    Be32 reserved;
    Be32 user_index;
    Be32 immediate;  // Or the key that was invalidated.
    Be32 reserved_too;
    Be32 length;
    Be64 timestamp;  // Its last byte is a failure's syndrome.
    Be32 opcode_and_qpn;
    Be16 counter;
    u8 signature;
    u8 kind_and_owner;
};
static_assert(sizeof(Cqe) == 64);

}  // namespace softhca::mlx5::abi
