// SPDX-License-Identifier: GPL-2.0
// The responder's resources: the responses to READs and atomics that it owes, and those that it may be asked for again.
#pragma once

#include "core/roce/port/connection.h"
#include "core/roce/rc/response_crcs.h"

namespace softhca::roce::rc {

// A part of a READ joins an earlier part of it only while fewer requests than this are in flight. So a responder needs
// only this many places more than its max_dest_rd_atomic.
constexpr u32 kMostOverlappingParts = 24;

class SavedResponses : Immovable {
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
        bool padded;
        bool continues;  // It is a further part of the work request that the one before it began.

        Buffer buffer() const { return {{&source, 1}, pd, HCA_REMOTE_READ}; }
        bool owed() const { return next < stop; }
    };

    SavedResponses(const QpParts& qp, Connection& connection)
        : timers_(qp.timers), budget_(qp.budget), monitor_(qp.monitor), connection_(connection)
    {
    }

    // Room for a max_dest_rd_atomic of `depth`. Allocating it may sleep. Growing leaves in `room` what is not needed.
    static Errno allocate(Array<Response>& room, u32 depth);
    void grow(Array<Response>& room);

    // Whether `depth`, which is max_dest_rd_atomic, allows one more. It limits the peer's work requests that have never
    // been answered in full, however many parts each was cut into.
    bool admits(const Packet& request, u32 depth) const;
    bool any_owed() const { return oldest_owed_ != end_; }

    // The next response to be sent, if any is owed.
    Psn next_owed() const { return at(oldest_owed_).next; }

    // Forgets the oldest, if there is no room.
    Response& add(const Packet& request, Psn psn, u32 packets);
    // Lets single packets of all that are saved be sent again.
    void record_crcs() { crcs_.reserve(at(end_ - 1).end - at(begin_).first); }
    enum class [[nodiscard]] Replay : u8{
        kOwed, kUnknown,
        kLater,  // An earlier part of the same READ has yet to be sent again.
    };
    // Owes the response to a repeated request again, if it is one that was saved.
    Replay replay(const Packet& request, Psn psn);

    // Sends what is owed, oldest first. Returns the response whose region could not be read, which is then not owed.
    std::optional<Response> transmit();
    // Whether that last stopped at a page which is absent.
    bool lacks_page() const { return lacks_page_; }
    // Whether this run's packets could arrive before responses that earlier runs have sent.
    bool could_be_overtaken() const { return connection_.would_overtake() && timers_.now() < in_transit_until_; }
    // Sends one packet again. Nothing, if it is not one that has been sent.
    std::optional<Sent> repeat(Psn psn);
    void forget_all();

private:
    Response& at(u64 index) const { return ring_[index & (ring_.size() - 1)]; }
    Sent send(const Response& response, Psn psn, CrcUse use);
    void send_middles(Response& response);
    bool is_still_queued(u64 index) const;

    const Timers& timers_;
    Budget& budget_;
    const Monitor& monitor_;
    Connection& connection_;

    ResponseCrcs crcs_;
    Instant in_transit_until_;
    u64 packets_sent_ = 0;
    u64 replayed_at_ = 0;  // What `packets_sent_` was at the last replay.
    Array<Response> ring_;
    u64 begin_ = 0;
    u64 oldest_owed_ = 0;
    u64 end_ = 0;
    bool lacks_page_ = false;
};

}  // namespace softhca::roce::rc
