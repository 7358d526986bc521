// SPDX-License-Identifier: GPL-2.0
// Executes a peer's RC requests in order, exactly once, and answers them.
#pragma once

#include "core/endpoint/inbound_message.h"
#include "core/rc/saved_responses.h"

namespace softhca::rc {

// Checks a READ, an atomic, a FLUSH or an ATOMIC WRITE and does what it asks, short of reading a READ's data.
Verdict perform_remote_operation(Run& run, const Packet& packet, u64& original);

class Responder {
public:
    void start(Psn first) { expected_ = furthest_dropped_ = first; }
    void reset();
    SavedResponses& saved() { return saved_; }

    void receive(Run& run, const Packet& packet);
    // Sends the responses that are owed, and after them one ACK or NAK for all that the run has seen.
    void respond(Run& run);

    Psn expected() const { return expected_; }
    bool between_messages() const { return !message_.in_progress() && !message_.unfinished() && fatal_.accepted(); }
    bool owes_responses() const { return saved_.any_owed(); }

private:
    void on_duplicate(Run& run, const Packet& packet, Psn psn);
    void on_gap(Run& run, Psn psn);
    Verdict execute(Run& run, const Packet& packet);
    Verdict answer(Run& run, const Packet& packet);
    void refuse(Run& run, const Packet& packet, const Verdict& verdict);
    bool finish_message(Run& run);
    bool send_responses(Run& run);
    bool send_acknowledge(Run& run, Psn psn, u8 syndrome) const;

    Psn expected_;
    u32 msn_ = 0;
    InboundMessage message_;

    // An ACK names a SEND's or a WRITE's packet. Naming a READ's would tell the peer that its response was lost.
    std::optional<Psn> last_data_;
    bool ack_owed_ = false;

    u8 nak_owed_ = 0;            // A sequence or an RNR NAK, for `expected_`.
    bool gap_reported_ = false;  // Each NAK has the peer send everything again, so a gap gets only one.
    Psn furthest_dropped_;       // While a NAK is owed: the latest PSN that came beyond the gap.
    Verdict fatal_;              // To be sent for `expected_`, once the responses before it have gone.

    SavedResponses saved_;
};

}  // namespace softhca::rc
