// SPDX-License-Identifier: GPL-2.0
// The SEND or WRITE that a connected QP is taking in, a packet at a time.
#pragma once

#include "core/roce/port/connection.h"
#include "core/roce/port/verdict.h"

namespace softhca::roce {

class InboundMessage : Immovable {
public:
    InboundMessage(const QpParts& qp, const Connection& connection, const Validator& validator)
        : receives_(qp.receives), memory_(qp.memory), monitor_(qp.monitor), connection_(connection),
          validator_(validator)
    {
    }

    bool in_progress() const { return in_progress_; }
    // A receive that it has taken stays current, for the next message or the flush.
    void abandon() { in_progress_ = false; }

    // The packet is next in sequence. If the verdict puts it off, it can be given again.
    Verdict accept(const Packet& packet);

    // Accepts the middle packets of RC that come next, as far as all is well with them. Returns how many.
    u32 accept_middles(Incoming& packets, Psn psn, bool& ack_request);

    // A SEND with Invalidate must not complete while another QP's run is using the key's region. If accept() found it
    // so, the message is unfinished, and nothing more may be accepted or acknowledged until finish() has seen to it.
    bool unfinished() const { return unfinished_.has_value(); }
    Verdict finish();

private:
    Verdict accept_send(const Packet& packet);
    Verdict accept_write(const Packet& packet);
    Verdict fail_receive(u8 status);

    Receives& receives_;
    MemoryAccess& memory_;
    const Monitor& monitor_;
    const Connection& connection_;
    const Validator& validator_;

    Sge target_{};
    u32 offset_ = 0;
    bool in_progress_ = false;
    bool is_write_ = false;
    std::optional<Completion> unfinished_;
};

// The completion of a receive that `packet` has ended.
Completion completion_for(const Packet& packet, u32 length);

}  // namespace softhca::roce
