// SPDX-License-Identifier: GPL-2.0
// The responses that an RC responder owes, and those that it may be asked for again.
#pragma once

#include "core/transport/run.h"

namespace softhca {

class SavedResponses {
public:
    struct Response {
        Psn first, end;  // All the PSNs that the request took.
        Psn start;       // Where the transmission under way began.
        Psn next;        // And how far it has come.
        Sge source;      // For a READ, the data from `start` on.
        u64 original;    // For an atomic.
        u32 msn;
        u8 request_opcode;
        bool sent_once;

        bool owed() const { return next < end; }
    };

    // Memory for a responder depth is allocated outside the gate, and adopted inside. What comes back can be freed.
    using Room = Array<Response>;
    static Errno allocate(Room& room, u32 depth);
    void adopt(Room& room);

    // Those that have never been sent whole, which is what the responder depth limits.
    u32 unfinished() const;
    bool any_owed() const { return oldest_owed_ != end_; }

    // Forgets the oldest, if there is no room.
    void add(const Packet& request, Psn psn, u32 packets, u32 msn, u64 original);
    // Owes the response to a repeated request again. False if it is not one that was saved.
    [[nodiscard]] bool replay(const Endpoint& qp, const Packet& request, Psn psn);

    // Sends what is owed, oldest first. Returns the response whose region could not be read, which is then not owed.
    std::optional<Response> transmit(Run& run);
    void forget_all() { begin_ = oldest_owed_ = end_; }

private:
    Response& at(u64 index) const { return ring_[index & (ring_.size() - 1)]; }

    Room ring_;
    u64 begin_ = 0;
    u64 oldest_owed_ = 0;
    u64 end_ = 0;
};

}  // namespace softhca
