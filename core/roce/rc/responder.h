// SPDX-License-Identifier: GPL-2.0
// Executes a peer's RC requests in order, exactly once, and answers them.
#pragma once

#include "core/roce/features/negotiation.h"
#include "core/roce/port/device.h"
#include "core/roce/port/inbound_message.h"
#include "core/roce/rc/credits.h"
#include "core/roce/rc/owed.h"
#include "core/roce/rc/piggyback.h"
#include "core/roce/rc/sack_sender.h"

namespace softhca::roce::rc {

class Responder : Immovable {
public:
    Responder(const QpParts& qp, const Device& device, Connection& connection, const Path& path,
              const Negotiation& negotiation, const Validator& validator)
        : qp_(qp.state), receives_(qp.receives), memory_(qp.memory), timers_(qp.timers), budget_(qp.budget),
          monitor_(qp.monitor), device_(device), connection_(connection), negotiation_(negotiation),
          validator_(validator), message_(qp, connection, validator), saved_(qp, connection), credits_(qp),
          held_(qp, connection, path), sack_(qp, connection)
    {
    }

    void start(Psn first) { expected_ = furthest_dropped_ = first; }
    void grow(Array<SavedResponses::Response>& room) { saved_.grow(room); }
    // Gives up selective repeat's state. The packets that were held then get a NAK.
    void stop_selective_repeat();

    void receive(const Packet& packet);
    // Takes the middle packets that follow in the same arrival, if all is well.
    void receive_middles(Incoming& packets);
    void receive_probe(u32 psn, u32 stamp, std::span<const u8> ranges);
    // Executes the requests that were held and whose turn has come, as far as the run's budget allows.
    void resume()
    {
        if (!held_.empty()) [[unlikely]]
            take_held();
    }
    // Sends the responses that are owed, and after them one ACK, SACK or NAK for all that the run has seen.
    void respond();

    // Our own QP is about to send this request, which may be a reply that an ACK has been waiting for.
    void note_request(const SendEntry& entry);
    void never_delay_acks() { piggyback_.give_up(); }
    // No ACK waits any longer. Returns whether one is owed.
    bool hasten();

    Psn expected() const { return expected_; }
    bool between_messages() const { return !message_.in_progress() && !message_.unfinished() && !is_failing(); }
    bool owes_responses() const { return saved_.any_owed(); }

private:
    bool is_failing() const { return owed_.kind == Owed::kFatalNak; }
    bool may_pad() const { return negotiation_.peers(negotiation::kPadding) && connection_.batching(); }

    // ---- In responder.cpp ----

    void on_duplicate(const Packet& packet, Psn psn);
    void on_gap(const Packet& packet, Psn psn);
    void hold(const Packet& packet, Psn psn);
    void take_held();
    [[nodiscard]] bool take_in_sequence(const Packet& packet);
    Verdict execute(const Packet& packet);
    Verdict answer(const Packet& packet);
    void refuse(const Packet& packet, const Verdict& verdict);
    void owe_fatal_nak(const Verdict& verdict);
    bool finish_message();

    // ---- In remote_operation.cpp ----

    // Checks a READ, an atomic, a FLUSH or an ATOMIC WRITE and does what it asks, short of reading a READ's data.
    Verdict perform(const Packet& packet, u64& original);
    Verdict perform_atomic(const Packet& packet, u64& original);
    Verdict perform_flush(const Packet& packet);

    // ---- In responses.cpp ----

    bool send_responses();
    void put_off_read();
    bool send(Owed::Kind kind, u32 ack_bytes);
    bool send_acknowledge(Psn psn, u8 syndrome, u32 packet_bytes = 0);

    const QpState& qp_;
    Receives& receives_;
    MemoryAccess& memory_;
    Timers& timers_;
    Budget& budget_;
    const Monitor& monitor_;
    const Device& device_;
    Connection& connection_;
    const Negotiation& negotiation_;
    const Validator& validator_;

    Psn expected_;
    u32 msn_ = 0;
    InboundMessage message_;

    Owed owed_;  // A NAK is for `expected_`.
    // An ACK names a SEND's or a WRITE's packet. Naming a READ's would tell the peer that its response was lost.
    std::optional<Psn> last_data_;
    Piggyback piggyback_;
    bool gap_reported_ = false;  // Each NAK has the peer send everything again, so a gap gets only one.
    Psn furthest_dropped_;       // While a NAK is owed: the latest PSN that came beyond the gap.
    Verdict failure_;            // The reason for a fatal one.

    SavedResponses saved_;
    bool read_put_off_ = false;  // By an RNR NAK, for lack of a page, since the peer last asked for it.
    bool replay_waits_ = false;  // This run has put a repeated READ back, until the responses before it have gone.
    CreditSource credits_;
    HeldPackets held_;
    SackSender sack_;
};

}  // namespace softhca::roce::rc
