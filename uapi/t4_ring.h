// SPDX-License-Identifier: GPL-2.0
// The rings and replies that rdma-core's cxgb4 provider expects. Layouts only; plain integers are in the host's order.
#pragma once

#include "core/base/byte_order.h"

namespace softhca::t4::abi {

constexpr u32 kDriverId = 4;
constexpr u32 kVersion = 3;
constexpr u32 kPageBytes = 4096;

// ---- A work queue: a ring of slots, then a Status. A WQE takes whole slots, and may wrap around the ring's end ----

constexpr u32 kSlotBytes = 64;
constexpr u32 kUnitBytes = 16;

// The most that one WQE takes. A queue of N entries has N times as many, and holds N - 1 requests.
constexpr u32 kSendSlots = 5;
constexpr u32 kReceiveSlots = 2;

// The provider adds up slot numbers in 16 bits.
constexpr u32 kMaxEntries = 0xffff / kSendSlots - 1;

// Follows the last entry of a work queue or a CQ.
struct Status {
    u8 unused[12];
    u8 failed;  // On a work queue: flush this QP. On a CQ: look for QPs to flush.
    u8 unused2[3];
    u16 next_slot;
    u16 consumer;
    u16 producer;
    u16 unused3;
    u32 held_srq_entry;  // What a failed QP took from its SRQ and never filled, or zero.
    u8 unused4[36];
};

enum WqeOpcode : u8 {
    kWriteWqe = 0x14,
    kSendWqe = 0x15,
    kReadWqe = 0x16,
    kReceiveWqe = 0x17,
    kFastRegisterWqe = 0x19,
    kInvalidateWqe = 0x1a,
};

enum WqeFlag : u8 {
    kSignalled = 0x01,
    kSolicited = 0x04,
    kFenced = 0x08,
    kReadInvalidates = 0x20,
    kHasImmediate = 0x40,
};

struct WqeHeader {
    u8 opcode;
    u8 flags;
    u16 index;  // Of the request, not of its slot.
    u8 unused[3];
    u8 units;
};

// This, SendWqe and a receive's bare header are each followed by a DataHeader.
struct WriteWqe {
    WqeHeader header;
    u32 immediate;  // In wire order.
    u32 unused;
    Be32 length;
    Be32 rkey;
    Be64 remote_address;
};

struct SendWqe {
    WqeHeader header;
    Be32 variant;  // Of enum Opcode.
    Be32 invalidate_key;
    Be32 length;
    u8 unused[12];
};

struct ReadWqe {
    WqeHeader header;
    u8 unused[8];
    Be32 lkey;
    Be64 address;
    Be32 length;
    Be32 rkey;
    Be64 remote_address;
    u32 unused2;
};

enum Permission : u8 { kRemoteWrite = 1, kRemoteRead = 2, kLocalWrite = 4, kLocalRead = 8 };

// The card takes a page list after this. Ours is staged in the region, so that no ring holds a kernel address.
struct FastRegisterWqe {
    WqeHeader header;
    u8 unused;
    u8 page_order;  // The page size is kPageBytes times two to this power.
    u8 has_address;
    u8 permissions;
    Be32 key;
    Be64 length;
    Be64 address;
};

struct InvalidateWqe {
    WqeHeader header;
    u32 unused;
    Be32 key;
};

enum DataKind : u8 { kInlineData = 0x81, kSgeList = 0x83 };

struct DataHeader {
    u8 kind;
    u8 unused;
    Be16 sge_count;
    Be32 inline_bytes;
};

struct Sge {
    Be32 key;
    Be32 length;
    Be64 address;
};

constexpr u32 kMaxInline = kSendSlots * kSlotBytes - sizeof(SendWqe) - sizeof(DataHeader);
constexpr u32 kMaxSendSge = kMaxInline / sizeof(Sge);
constexpr u32 kMaxReceiveSge = 4;

// ---- A CQ: a ring of entries, then a Status. An entry starts with a Cqe, and ends with a 64-bit stamp ----

constexpr u32 kShortCqeBytes = 32;
constexpr u32 kLongCqeBytes = 64;
constexpr u32 kMaxCqEntries = 65519;

enum Opcode : u8 {
    kWrite = 0,
    kRead = 1,
    kReadResponse = 2,
    kSend = 3,
    kSendInvalidate = 4,
    kSolicitedSend = 5,
    kSolicitedSendInvalidate = 6,
    kTerminate = 7,
    kWriteImmediate = 8,
    kFastRegister = 10,
    kInvalidate = 11,
};

enum Error : u8 {
    kNoError = 0x00,
    kBadKey = 0x01,
    kWrongPd = 0x02,
    kWrongQp = 0x03,
    kNoAccess = 0x04,
    kAddressWraps = 0x05,
    kOutOfBounds = 0x06,
    kRegionShared = 0x07,
    kRegionHasWindows = 0x08,
    kFlushed = 0x0c,
    kBadPduLength = 0x12,
    kNoReceive = 0x13,
    kBadOpcode = 0x16,
    kBadMsn = 0x18,
    kMsnGap = 0x1b,
    kMsnOutOfRange = 0x1c,
    kInternalError = 0x1f,
};

// The fields of Cqe::header.
constexpr u32 kQpnShift = 12;
constexpr u32 kErrorShift = 5;
constexpr u32 kErrorMask = 0x1f;
constexpr u32 kFromSendQueue = 1 << 4;
constexpr u32 kOpcodeMask = 0xf;

// Marks a READ response that the host never asked for.
constexpr u32 kUnsolicitedKey = 1;

struct Cqe {
    Be32 header;
    Be32 length;
    Be32 key;
    union {
        Be32 msn;
        struct {
            u16 unused;
            u16 index;
        } send;
    };
    u32 immediate;  // In wire order.
    Be32 srq_entry;
};

// The stamp is big-endian. This bit is set on the first lap, and alternates. The card keeps a time in the low bits.
constexpr u64 kGeneration = u64{1} << 63;

// The one little-endian word that the provider stores to a CQ's own page, to arm it or to return credits.
constexpr u32 kArmOffset = 4;
constexpr u32 kArmKindMask = 7 << 13;
constexpr u32 kArmRequest = 6 << 13;
constexpr u32 kArmSolicitedOnly = 1 << 12;

// ---- Requests and replies. Keys are offsets for mmap ----

// A read-only page for each context.
struct DeviceStatus {
    u8 doorbells_off;  // Makes the provider ring by modify_qp.
    u8 has_write_and_send;
    u8 unused[6];
    u64 first_qpn, qpn_count;
    u64 first_cq, cq_count;
};

struct ContextReply {
    u64 status_key;
    u32 status_bytes;
    u32 unused;
};

struct PdReply {
    u32 number;
};

constexpr u32 kLongCqes = 1;

struct CqRequest {
    u32 flags;
    u32 unused;
};

struct CqReply {
    u64 ring_key, arm_key, ring_bytes;
    u32 number, entries, number_mask, flags;
};

constexpr u32 kHasWriteImmediate = 2;

struct QpReply {
    u64 unused;
    u64 send_key, receive_key;
    u64 send_doorbell_key, receive_doorbell_key;
    u64 send_bytes, receive_bytes;
    u32 send_number, receive_number;
    u32 send_entries, receive_entries;
    u32 number_mask, flags;
};

constexpr u32 kDeviceRaisesLimit = 1;

struct SrqReply {
    u64 ring_key, doorbell_key, ring_bytes;
    u32 number, entries;
    u32 first_entry;  // What a CQE calls entry 0.
    u32 number_mask, flags, unused;
};

static_assert(sizeof(Status) == 64 && offsetof(Status, consumer) == 18 && offsetof(Status, held_srq_entry) == 24);
static_assert(sizeof(WriteWqe) == 32 && sizeof(SendWqe) == 32 && sizeof(ReadWqe) == 48);
static_assert(sizeof(FastRegisterWqe) == 32 && sizeof(InvalidateWqe) == 16 && sizeof(Sge) == 16);
static_assert(kMaxInline == 280 && kMaxSendSge == 17 && sizeof(Cqe) == 24);
static_assert(sizeof(DeviceStatus) == 40 && sizeof(CqReply) == 40 && sizeof(QpReply) == 80 && sizeof(SrqReply) == 48);

}  // namespace softhca::t4::abi
