// SPDX-License-Identifier: GPL-2.0
// The responder's resources: the responses to READs and atomics that it owes, and those that it may be asked for again.
#pragma once

#include "core/rc/seals.h"

namespace softhca::rc {

// A part of a READ joins an earlier part of it only while fewer requests than this are in flight. So a responder needs
// only this many places more than its max_dest_rd_atomic.
constexpr u32 kMostOverlappingParts = 8;

class SavedResponses {
public:
    struct Response {
        Psn first, end;   // All the PSNs that the request took.
        Psn start, stop;  // Those of the transmission under way. A repeated READ may ask for any part.
        Psn next;         // How far that has come.
        Sge source;       // For a READ, the data from `start` on.
        u64 original;     // For an atomic.
        u64 serial;       // Of the packet at `start`, among all the responses that have been sent.
        u32 msn;
        PdNumber pd;
        u8 request_opcode;
        bool sent_once;
        bool filled;
        bool continues;  // It is a further part of the work request that the one before it began.

        bool owed() const { return next < stop; }
    };

    // Makes sure that `count` responses can be kept. It may sleep, and takes the gate itself.
    Errno reserve(const Endpoint& ep, u32 count);

    // Whether `depth`, which is max_dest_rd_atomic, allows one more. It limits the peer's work requests that have never
    // been answered in full, however many parts each was cut into.
    bool admits(const Packet& request, u32 depth) const;
    bool any_owed() const { return oldest_owed_ != end_; }

    // The next response to be sent, if any is owed.
    Psn next_owed() const { return at(oldest_owed_).next; }

    // Forgets the oldest, if there is no room.
    Response& add(const Packet& request, Psn psn, u32 packets);
    // Lets single packets of all that are saved be sent again.
    void seal() { seals_.reserve(at(end_ - 1).end - at(begin_).first); }
    enum class [[nodiscard]] Replay : u8{
        kOwed, kUnknown,
        kLater,  // An earlier part of the same READ has yet to be sent again.
    };
    // Owes the response to a repeated request again, if it is one that was saved.
    Replay replay(const Endpoint& ep, const Packet& request, Psn psn);

    // Sends what is owed, oldest first. Returns the response whose region could not be read, which is then not owed.
    std::optional<Response> transmit(Run& run);
    // Whether that last stopped at a page which is absent.
    bool lacks_page() const { return lacks_page_; }
    // Whether this run's packets could arrive before responses that earlier runs have sent.
    bool could_be_overtaken(const Run& run) const { return run.would_overtake && run.now < in_transit_until_; }
    // Sends one packet again. Nothing, if it is not one that has been sent.
    std::optional<Sent> repeat(Run& run, Psn psn);
    void forget_all();

private:
    Response& at(u64 index) const { return ring_[index & (ring_.size() - 1)]; }
    void send_middles(Run& run, Response& response);
    bool is_still_queued(const Endpoint& ep, u64 index) const;

    Seals seals_;
    Instant in_transit_until_;
    u64 packets_sent_ = 0;
    u64 replayed_at_ = 0;  // What `packets_sent_` was at the last replay.
    Array<Response> ring_;
    u64 begin_ = 0;
    u64 oldest_owed_ = 0;
    u64 end_ = 0;
    bool lacks_page_ = false;
};

}  // namespace softhca::rc
