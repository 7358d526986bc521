// SPDX-License-Identifier: GPL-2.0
// Executes a peer's RC requests in order, exactly once, and answers them.
#pragma once

#include "core/endpoint/inbound_message.h"
#include "core/rc/credits.h"
#include "core/rc/piggyback.h"
#include "core/rc/sack_sender.h"
#include "core/tid/negotiation.h"

namespace softhca::rc {

// Checks a READ, an atomic, a FLUSH or an ATOMIC WRITE and does what it asks, short of reading a READ's data.
Verdict perform_remote_operation(Run& run, const Packet& packet, u64& original);

class Responder : Immovable {
public:
    explicit Responder(const tid::Negotiation& negotiation) : negotiation_(negotiation) {}

    void start(Psn first) { expected_ = furthest_dropped_ = first; }
    void reset();
    void stop();
    SavedResponses& saved() { return saved_; }

    void receive(Run& run, const Packet& packet);
    // Takes the middle packets that follow in the same arrival, if all is well.
    void receive_middles(Run& run, Incoming& packets);
    void receive_probe(u32 psn, u32 stamp, std::span<const u8> ranges);
    // Executes the requests that were held and whose turn has come, as far as the run's budget allows.
    void resume(Run& run)
    {
        if (!held_.empty()) [[unlikely]]
            take_held(run);
    }
    // The peer does not have selective repeat after all, so a gap gets its NAK.
    void fall_back();
    // Sends the responses that are owed, and after them one ACK, SACK or NAK for all that the run has seen.
    void respond(Run& run);
    Instant deadline() const
    {
        const Instant ack = ack_owed_ ? piggyback_.deadline() : kNever;
        return min(min(held_.deadline(), credits_.deadline()), ack);
    }
    Piggyback& piggyback() { return piggyback_; }
    // No ACK waits any longer. Returns whether one is owed.
    bool hasten();

    Psn expected() const { return expected_; }
    bool between_messages() const { return !message_.in_progress() && !message_.unfinished() && fatal_.accepted(); }
    bool owes_responses() const { return saved_.any_owed(); }

private:
    void on_duplicate(Run& run, const Packet& packet, Psn psn);
    void on_gap(Run& run, const Packet& packet, Psn psn);
    void hold(Run& run, const Packet& packet, Psn psn);
    void take_held(Run& run);
    [[nodiscard]] bool take_in_sequence(Run& run, const Packet& packet);
    Verdict execute(Run& run, const Packet& packet);
    Verdict answer(Run& run, const Packet& packet);
    void refuse(Run& run, const Packet& packet, const Verdict& verdict);
    bool finish_message(Run& run);
    bool send_responses(Run& run);
    void put_off_read(Run& run);
    void send_sack(Run& run);
    bool send_acknowledge(Run& run, Psn psn, u8 syndrome, u32 packet_bytes = 0) const;

    const tid::Negotiation& negotiation_;
    Psn expected_;
    u32 msn_ = 0;
    InboundMessage message_;

    // An ACK names a SEND's or a WRITE's packet. Naming a READ's would tell the peer that its response was lost.
    std::optional<Psn> last_data_;
    bool ack_owed_ = false;
    Piggyback piggyback_;

    u8 nak_owed_ = 0;            // A sequence or an RNR NAK, for `expected_`.
    bool gap_reported_ = false;  // Each NAK has the peer send everything again, so a gap gets only one.
    Psn furthest_dropped_;       // While a NAK is owed: the latest PSN that came beyond the gap.
    Verdict fatal_;              // To be sent for `expected_`, once the responses before it have gone.

    SavedResponses saved_;
    bool read_put_off_ = false;  // By an RNR NAK, for lack of a page, since the peer last asked for it.
    bool replay_waits_ = false;  // This run has put a repeated READ back, until the responses before it have gone.
    CreditSource credits_;
    HeldPackets held_;
    SackSender sack_;
};

}  // namespace softhca::rc
