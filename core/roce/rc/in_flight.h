// SPDX-License-Identifier: GPL-2.0
// What an RC QP has in flight. The requester moves its front, and the completer moves its back or rewinds it.
#pragma once

#include "core/base/fifo.h"
#include "core/roce/rc/credits.h"
#include "core/roce/wire/psn.h"

namespace softhca::roce::rc {

inline Psn start_of(const SendEntry& entry)
{
    return Psn{entry.extent().first};
}

inline Psn end_of(const SendEntry& entry)
{
    return start_of(entry) + entry.extent().count;
}

// Where the data of one of its PSNs lies in a request's buffer.
inline u32 offset_of(const SendEntry& entry, Psn psn, u32 mtu)
{
    return static_cast<u32>(psn - start_of(entry)) * mtu;
}

// The request that holds a PSN which is in flight. Local operations lie between the others, and hold none.
inline SendEntry& entry_of(const SendQueue& sends, Psn psn)
{
    u64 low = sends.head();
    for (u64 high = sends.started(); low + 1 < high;) {
        const u64 middle = low + (high - low) / 2;
        u64 index = middle;
        while (index != high && sends[index].extent().count == 0)
            ++index;
        if (index == high || psn < start_of(sends[index]))
            high = middle;
        else
            low = index;
    }
    return sends[low];
}

// The READ and atomic request packets that have not been answered in full, by the PSN after their last response. A long
// READ is cut into several as the window allows, and a retry must cut it in the same places.
class RdAtomics {
public:
    // What max_rd_atomic limits.
    u32 in_flight() const { return in_flight_; }
    bool is_oldest_end(Psn psn) const { return ends_.front() == static_cast<u32>(psn.count()); }

    // The end of the request that covers `psn`, if one has been sent.
    std::optional<Psn> end_after(Psn psn) const
    {
        for (u32 i = 0; i < ends_.size(); ++i) {
            if (const auto ahead = static_cast<s32>(ends_[i] - psn.count()); ahead > 0)
                return psn + ahead;
        }
        return {};
    }

    void sent(Psn end)
    {
        if (in_flight_++ == ends_.size())
            ends_.push(end.count());
    }

    // After a rewind, a late response can finish a request that has not been sent again.
    void finish_oldest()
    {
        ends_.pop();
        in_flight_ -= min(in_flight_, 1);
    }

    void rewind() { in_flight_ = 0; }

private:
    Fifo<u32, kMaxRdAtomic> ends_;
    u32 in_flight_ = 0;
};

//        acknowledged        next              sent             assigned
//   ----------|---------------|-----------------|------------------|---------->  PSN
//      done   |   in flight   | to be sent again| never sent so far|
//
// `next` is behind `sent` only after a rewind. A request is assigned all its PSNs when it starts.
struct InFlight {
    // A packet whose round trip is being timed.
    struct Timed {
        Psn psn;
        Instant sent_at;
    };

    explicit InFlight(const QpParts& qp) : rnr_timer(qp.timers), credits(qp) {}

    Psn acknowledged, next, sent, assigned;

    u64 cursor = 0;  // An index in the send queue. No request before it holds `next`.
    Timer rnr_timer;
    bool after_rnr_nak = false;  // One packet then goes alone, to find out whether the peer is ready.
    CreditLimit credits;
    Fifo<Timed, 4> timed;
    RdAtomics rd_atomics;

    u32 packets() const { return static_cast<u32>(next - acknowledged); }
    bool idle() const { return acknowledged == assigned; }

    void assign(SendEntry& entry, u32 packets, bool padded = false)
    {
        entry.assign({assigned.count(), packets, padded});
        assigned += packets;
    }
};

}  // namespace softhca::roce::rc
