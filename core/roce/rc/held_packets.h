// SPDX-License-Identifier: GPL-2.0
// Copies of packets that came before their turn. They take effect only when the gap before them has closed, which is
// how selective repeat keeps RC's ordering.
#pragma once

#include "core/base/bit_set.h"
#include "core/roce/port/connection.h"
#include "uapi/selective_wire.h"

namespace softhca::roce::rc {

// Of PSNs' counts. All that are in flight are distinct in it.
using PsnSet = BitSet<kMostPacketsInFlight>;

// How far a requester goes beyond its oldest unacknowledged PSN. One SACK can describe all of that.
constexpr u32 psn_span(u32 mtu)
{
    return min(min(kMostBytesInFlight / mtu, kMostPacketsInFlight), (mtu - u32{sizeof(selective::Sack)}) * 8);
}

class HeldPackets : Immovable {
public:
    HeldPackets(const QpParts& qp, const Connection& connection, const Path& path)
        : monitor_(qp.monitor), connection_(connection), path_(path), expiry_(qp.timers)
    {
    }
    ~HeldPackets() { release(); }

    enum class Added : u8 { kYes, kAlready, kNoRoom };
    // `awaited` is the PSN whose turn it is. A READ request stands for as many `psns` as it has responses.
    Added add(Psn awaited, Psn psn, u32 psns, const Packet& packet);

    u32 count() const { return count_; }
    bool empty() const { return count_ == 0; }
    // After the last PSN that is covered, unless it is empty.
    Psn end() const { return end_; }
    bool covers(Psn psn) const { return !empty() && !(psn < begin_) && psn < end_ && index_->covered.has(psn.count()); }
    // Bit `i` says whether `first + i` is covered.
    u64 word_from(Psn first) const;
    // The packet stays until it is dropped.
    const Packet* at(Psn psn) const;

    void drop_before(Psn psn);
    // Drops all the packets, and gives the memory back.
    void release();
    // Does that, if the peer has left them lying.
    void expire()
    {
        if (expiry_.expire()) [[unlikely]]
            release();
    }

private:
    struct Slot : Allocated {
        Slot* next = nullptr;
        Psn psn;
        Packet packet;
        Array<u8> payload;  // Room for the path MTU.
    };

    struct Index : Allocated {
        PsnSet covered;
        std::array<Slot*, 256> chains{};
    };

    bool make_index();
    Slot* make_slot();
    void free_slot(Slot* slot);
    Slot** link_to(Psn psn) const;

    const Monitor& monitor_;
    const Connection& connection_;
    const Path& path_;  // Its peer is charged for the index and the slots.

    Owned<Index> index_;
    Slot* spares_ = nullptr;
    u32 spare_count_ = 0;
    u32 count_ = 0;
    Psn begin_, end_;
    Timer expiry_;
};

}  // namespace softhca::roce::rc
