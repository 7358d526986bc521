// SPDX-License-Identifier: GPL-2.0
// The SEND or WRITE that a connected QP is taking in, a packet at a time.
#pragma once

#include "core/endpoint/incoming.h"

namespace softhca {

// Whether a responder accepts a request packet, and if not, why. RC sends the peer the syndrome; UC sends nothing.
struct [[nodiscard]] Verdict {
    u8 syndrome = kAck;
    bool completed = false;  // A receive's completion has reported the error, so no event is due.
    bool by_key = false;     // The QP's KeyRefusal says more.
    bool lacks_page = false;
    u8 operation = HCA_SEND;
    const char* cause = nullptr;

    bool accepted() const { return syndrome == kAck; }
    // Whether the peer may send the request again. Any other refusal ends the connection.
    bool puts_off() const { return syndrome == kRnrNak || syndrome == kNakSequence; }
    Verdict on(u8 peers_operation) const { return {syndrome, completed, by_key, lacks_page, peers_operation, cause}; }

    static Verdict not_ready() { return {.syndrome = kRnrNak}; }
    static Verdict page_absent() { return {.syndrome = kRnrNak, .lacks_page = true}; }
    static Verdict invalid(const char* cause) { return {.syndrome = kNakInvalidRequest, .cause = cause}; }
    static Verdict beyond_max_dest_rd_atomic() { return invalid("the peer had too many READs and atomics in flight"); }
    static Verdict denied()
    {
        return {.syndrome = kNakRemoteAccess, .by_key = true, .cause = "the peer used a bad rkey or range"};
    }
    // For an access by the peer's rkey.
    static Verdict of(Reached reached)
    {
        if (reached == Reached::kYes) [[likely]]
            return {};
        return reached == Reached::kAbsent ? page_absent() : denied();
    }
};

// Whether the QP and the region both allow a peer `right` over `remote`. An empty range needs no key.
Verdict check_remote(Run& run, const Sge& remote, u32 right);
// What the fault rules make of an RC request packet that is next in sequence.
Verdict injected_verdict(Run& run, u8 opcode);
// Counts an error that ends the connection, and fails the QP.
void fail_responder(Run& run, const Verdict& verdict);

class InboundMessage {
public:
    bool in_progress() const { return in_progress_; }
    // A receive that it has taken stays held, for the next message or the flush.
    void abandon() { in_progress_ = false; }

    // The packet is next in sequence. If the verdict puts it off, it can be given again.
    Verdict accept(Run& run, const Packet& packet);

    // Accepts the middle packets of RC that come next, as far as all is well with them. Returns how many.
    u32 accept_middles(Run& run, Incoming& packets, Psn psn, bool& ack_request);

    // A SEND with Invalidate must not complete while another QP's run is using the key's region. If accept() found it
    // so, the message is unfinished, and nothing more may be accepted or acknowledged until finish() has seen to it.
    bool unfinished() const { return unfinished_.has_value(); }
    Verdict finish(Run& run);

private:
    Verdict accept_send(Run& run, const Packet& packet) const;
    Verdict accept_write(Run& run, const Packet& packet);

    Sge target_{};
    u32 offset_ = 0;
    bool in_progress_ = false;
    bool is_write_ = false;
    std::optional<Completion> unfinished_;
};

// The completion of a receive that `packet` has ended.
Completion completion_for(const Packet& packet, u32 length);

}  // namespace softhca
