// SPDX-License-Identifier: GPL-2.0
// TID RDMA's headers as they travel, big-endian. docs/tid-rdma.md gives their meaning.
#pragma once

#include "core/base/byte_order.h"

namespace softhca::tid::wire {

constexpr u16 kFirstVersion = 1;
constexpr u16 kSelectiveVersion = 2;  // Adds selective_wire.h.
constexpr u16 kPaddingVersion = 3;    // Adds filled packets and padded ACKs.
constexpr u16 kLateAckVersion = 4;    // A message without AckReq gets an ACK too, a little later.
constexpr u16 kVersion = 4;
constexpr u32 kSlots = 8;  // Segments that one stream may have open.
constexpr u32 kMostSegmentBytes = 256 * 1024;
constexpr u32 kMostSegmentPackets = 256;
constexpr u32 kStampNanoseconds = 64;

enum Opcode : u8 {
    kWriteRequest = 0xe0,
    kWriteResponse,
    kWriteData,
    kWriteDataLast,
    kReadRequest,
    kReadResponse,
    kResync,
    kAck,
};

enum Flag : u8 {
    kOfReads = 1 << 0,     // Otherwise of the stream of WRITEs.
    kFromTarget = 1 << 1,  // Otherwise from the initiator.
    kLapsed = 1 << 2,      // In a report: this generation's grants have timed out.
    kPutOff = 1 << 3,      // In a target's ACK, from version 2: it is an RNR NAK for the segment, and reports nothing.
};

// Follows the BTH of every packet, and is all of a RESYNC.
struct Header {
    u8 flags;
    u8 syndrome;  // As in an AETH.
    Be16 generation;
    Be32 segment;  // In a report or a RESYNC, the oldest that is open.
};

struct Request {
    Be64 address;
    Be32 rkey;
    Be32 remaining;  // From this segment's first byte to the end of the message.
    Be32 base;
};

// The data follows. A packet without any is a probe.
struct Data {
    Be32 stamp;
    Be16 horizon;
    Be16 index;
};

// Of a WRITE_RESP or an ACK. One Arrivals follows for each granted segment.
struct Report {
    Be32 echo;
    Be16 horizon;
    u8 duplicates;
    u8 granted;
};

// Packet `i` is bit `i % 64` of word `i / 64`.
using Arrivals = std::array<Be64, kMostSegmentPackets / 64>;

static_assert(sizeof(Header) == 8 && sizeof(Request) == 20 && sizeof(Data) == 8 && sizeof(Report) == 8);

// ---- Negotiation: a vendor-specific management datagram, from QP1 to QP1 ----

constexpr u8 kMadVersion = 1;
constexpr u8 kVendorClass = 0x4f;
constexpr u8 kGet = 0x01;
constexpr u8 kGetResponse = 0x81;
constexpr u16 kOfferAttribute = 0xff54;
constexpr u16 kInvalidField = 0x1c;
constexpr u32 kOui = 0x02'53'48;               // Locally administered.
constexpr u64 kMagic = 0x736f'6674'6863'6154;  // "softhcaT"
constexpr u32 kMadBytes = 256;

struct Offer {
    u8 base_version;
    u8 management_class;
    u8 class_version;
    u8 method;
    Be16 status;
    Be16 class_specific;
    Be64 nonce;  // The transaction ID.
    Be16 attribute;
    Be16 reserved;
    Be32 modifier;
    std::array<u8, 12> rmpp;
    Be32 oui;

    Be64 magic;
    Be16 version;  // The highest that the initiator speaks, or the one that the target has chosen.
    Be16 mtu;
    Be32 initiator_qpn;
    Be32 target_qpn;
    Be32 first_psn;
};
static_assert(sizeof(Offer) == 64);

}  // namespace softhca::tid::wire
