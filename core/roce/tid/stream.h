// SPDX-License-Identifier: GPL-2.0
// One end of a numbered run of segments: all of a connection's TID WRITEs one way, or all of its TID READs.
#pragma once

#include "core/roce/features/tid_rdma.h"
#include "core/roce/tid/message.h"

namespace softhca::roce::tid {

inline u32 segment_bytes(u32 mtu)
{
    return min(wire::kMostSegmentBytes, wire::kMostSegmentPackets * mtu);
}

struct Segment {
    Sge remote;     // From this segment's first byte to the end of its message.
    Buffer buffer;  // This end's memory, in which the segment starts at `offset`.
    u32 offset;
    u32 bytes;
    u32 packets;  // Zero in a vacant slot.
    u64 request;  // At the initiator, its index in the send queue.

    bool ends_message() const { return bytes == remote.length; }
    u32 bytes_in_packet(u32 index, u32 mtu) const { return min(bytes - index * mtu, mtu); }
};

//             base              granted              horizon            base + kSlots
//   -----------|-------------------|--------------------|--------------------|---------->  segment number
//     retired  | data may be sent  | open, and waiting  | free slots         |
//              |                   | for a grant        |                    |
//
// A segment opens when the initiator has cut it from its message, or the target has had the request for it. A target
// may open one beyond the horizon, if an earlier request was lost. The end that receives the data grants segments in
// order. They retire in order too, when all their data has arrived.
class Stream : public Allocated {
public:
    SegmentNumber base() const { return base_; }
    SegmentNumber granted() const { return granted_; }
    SegmentNumber horizon() const { return horizon_; }
    u16 generation() const { return generation_; }
    bool empty() const { return base_ == horizon_; }
    bool contains(SegmentNumber number) const { return number.is_within(base_, base_ + kSlots); }

    // A retired segment stays readable, but for `packets`, until its slot is opened again.
    Segment& operator[](SegmentNumber number) { return slots_[number.slot()]; }
    const Segment& operator[](SegmentNumber number) const { return slots_[number.slot()]; }

    // The caller fills in where it lies at this end. Null if it is open already or has no slot.
    Segment* open(SegmentNumber number, const Sge& remote)
    {
        Segment& segment = (*this)[number];
        if (!contains(number) || segment.packets != 0)
            return nullptr;
        const u32 bytes = min(remote.length, segment_bytes(connection_.mtu()));
        segment = {.remote = remote, .bytes = bytes, .packets = connection_.packets_for(bytes)};
        while (contains(horizon_) && (*this)[horizon_].packets != 0)
            ++horizon_;
        return &segment;
    }

    // Nothing moves for this segment or any later one. Earlier ones finish first.
    void fail(SegmentNumber number, const Verdict& verdict)
    {
        if (!is_blocked(number)) {
            failed_ = number;
            verdict_ = verdict;
        }
    }
    bool is_blocked(SegmentNumber number) const { return failed_ && !(number < *failed_); }
    // Why the oldest segment cannot finish, if it cannot.
    const Verdict* failure() const { return failed_ == base_ ? &verdict_ : nullptr; }

    wire::Header header(SegmentNumber segment, u8 syndrome = 0) const
    {
        return {flags_, syndrome, generation_, segment.value};
    }
    bool at_target() const { return (flags_ & wire::kFromTarget) != 0; }

    Psn psn;  // What this end's packets carry in their BTH.

protected:
    // Numbers start where the nonce says, which keeps out the packets of an earlier connection.
    Stream(Connection& connection, u64 nonce, u8 flags)
        : connection_(connection), base_{static_cast<u32>(nonce)}, granted_(base_), horizon_(base_),
          generation_(nonce >> 32), flags_(flags)
    {
    }

    void retire_base()
    {
        if (failed_ == base_)
            failed_.reset();
        if (granted_ == base_)
            ++granted_;
        (*this)[base_].packets = 0;
        ++base_;
    }

    Connection& connection_;
    SegmentNumber base_;
    SegmentNumber granted_;
    SegmentNumber horizon_;  // The first segment that is not open.
    u16 generation_;

private:
    u8 flags_;
    std::optional<SegmentNumber> failed_;
    Verdict verdict_;
    std::array<Segment, wire::kSlots> slots_{};
};

}  // namespace softhca::roce::tid
