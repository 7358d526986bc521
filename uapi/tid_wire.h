// SPDX-License-Identifier: GPL-2.0
// TID RDMA's headers as they travel, big-endian. docs/tid-rdma.md gives their meaning.
#pragma once

#include "core/base/byte_order.h"

namespace softhca::roce::tid::wire {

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
    kPutOff = 1 << 3,      // In a target's ACK: it is an RNR NAK for the segment, and reports nothing.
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

}  // namespace softhca::roce::tid::wire
