// SPDX-License-Identifier: GPL-2.0
// One end of a numbered run of segments: all of a connection's TID WRITEs one way, or all of its TID READs.
#pragma once

#include "core/tid/message.h"
#include "core/transport/inbound_message.h"

namespace softhca::tid {

// Segment numbers wrap.
constexpr bool precedes(u32 a, u32 b)
{
    return static_cast<s32>(a - b) < 0;
}

inline u32 segment_bytes(const Endpoint& qp)
{
    return min(wire::kMostSegmentBytes, wire::kMostSegmentPackets * qp.mtu());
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

// Segments open at the horizon, are granted in order, and retire in order at the base.
class Stream : public Allocated {
public:
    u32 base() const { return base_; }
    u32 granted() const { return granted_; }
    u32 horizon() const { return horizon_; }
    u16 generation() const { return generation_; }
    bool empty() const { return base_ == horizon_; }
    bool holds(u32 number) const { return number - base_ < wire::kSlots; }

    // A retired segment stays readable, but for `packets`, until its slot is opened again.
    Segment& operator[](u32 number) { return slots_[number % wire::kSlots]; }
    const Segment& operator[](u32 number) const { return slots_[number % wire::kSlots]; }

    // The caller fills in where it lies at this end. Null if it is open already or has no slot.
    Segment* open(const Endpoint& qp, u32 number, const Sge& remote)
    {
        Segment& segment = (*this)[number];
        if (!holds(number) || segment.packets != 0)
            return nullptr;
        const u32 bytes = min(remote.length, segment_bytes(qp));
        segment = {.remote = remote, .bytes = bytes, .packets = qp.packets_for(bytes)};
        while (holds(horizon_) && (*this)[horizon_].packets != 0)
            ++horizon_;
        return &segment;
    }

    // Nothing moves for this segment or any later one. Earlier ones finish first.
    void fail(u32 number, const Verdict& verdict)
    {
        if (!is_blocked(number)) {
            failed_ = number;
            verdict_ = verdict;
        }
    }
    // Why the oldest segment cannot finish, if it cannot.
    const Verdict* failure() const { return failed_ == base_ ? &verdict_ : nullptr; }

    wire::Header header(u32 segment, u8 syndrome = 0) const { return {flags_, syndrome, generation_, segment}; }
    bool at_target() const { return (flags_ & wire::kFromTarget) != 0; }

    Psn psn;  // What this end's packets carry in their BTH.

protected:
    // Numbers start where the nonce says, which keeps out the packets of an earlier connection.
    Stream(u64 nonce, u8 flags)
        : base_(nonce), granted_(base_), horizon_(base_), generation_(nonce >> 32), flags_(flags)
    {
    }

    bool is_blocked(u32 number) const { return failed_ && !precedes(number, *failed_); }

    void retire_base()
    {
        if (failed_ == base_)
            failed_.reset();
        if (granted_ == base_)
            ++granted_;
        (*this)[base_++].packets = 0;
    }

    u32 base_;
    u32 granted_;
    u32 horizon_;  // The first segment that is not open.
    u16 generation_;

private:
    u8 flags_;
    std::optional<u32> failed_;
    Verdict verdict_;
    std::array<Segment, wire::kSlots> slots_{};
};

}  // namespace softhca::tid
