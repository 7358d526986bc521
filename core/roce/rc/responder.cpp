// SPDX-License-Identifier: GPL-2.0
// The RC responder's sequence checks, and what each request leaves it owing.
#include "core/roce/rc/responder.h"

namespace softhca::roce::rc {

void Responder::stop_selective_repeat()
{
    if (!held_.empty() && owed_.kind < Owed::kNak) {
        owed_ = {Owed::kNak, kNakSequence};
        furthest_dropped_ = held_.end();
    } else if (owed_.kind == Owed::kSack) {
        owed_ = {Owed::kAck};
    }
    held_.release();
    sack_.cancel();
}

void Responder::receive(const Packet& packet)
{
    const bool ready = finish_message();
    if (is_failing()) [[unlikely]]
        return monitor_.count(hca_rx_drop_qp_state);
    const s32 ahead = expected_.distance_to(packet.psn);
    if (ahead < 0) [[unlikely]]
        return on_duplicate(packet, Psn{expected_.count() + ahead});
    if (ahead > 0 || !ready) [[unlikely]]
        return on_gap(packet, expected_ + ahead);
    if (!take_in_sequence(packet)) [[unlikely]]
        return connection_.put_back();
    resume();
}

void Responder::receive_middles(Incoming& packets)
{
    if (owed_.kind >= Owed::kNak || gap_reported_ || !held_.empty())
        return;
    bool ack_request = false;
    if (const u32 accepted = message_.accept_middles(packets, expected_, ack_request); accepted != 0) {
        last_data_ = expected_ + (accepted - 1);
        expected_ += accepted;
        owed_.raise(ack_request ? Owed::kAck : Owed::kNothing);
    }
}

// False if the packet is parked for a page. It may be a held one, which otherwise does not outlast this call.
bool Responder::take_in_sequence(const Packet& packet)
{
    if (const Verdict verdict = execute(packet); !verdict.accepted()) [[unlikely]] {
        if (verdict.placed == Placed::kParked)
            return false;
        refuse(packet, verdict);
        return true;
    }
    gap_reported_ = false;
    // A late packet has closed the gap, but those that were dropped beyond it must still come again.
    if (owed_.kind == Owed::kNak) [[unlikely]]
        owed_ = furthest_dropped_ < expected_ ? Owed{Owed::kAck} : Owed{Owed::kNak, kNakSequence};
    if (!held_.empty()) [[unlikely]] {
        owed_.raise(Owed::kAck);
        held_.drop_before(expected_);
    }
    return true;
}

void Responder::take_held()
{
    while (!qp_.failed() && finish_message() && !is_failing()) {
        const Packet* packet = held_.at(expected_);
        if (packet == nullptr)
            return;
        if (!budget_.may_receive())
            return budget_.run_again();
        budget_.charge_received(packet->payload.size());
        if (!take_in_sequence(*packet))
            return;
    }
}

void Responder::receive_probe(u32 psn, u32 stamp, std::span<const u8> ranges)
{
    owed_.raise(Owed::kSack);
    sack_.probed(stamp, Psn{expected_.count() + expected_.distance_to(psn)}, ranges);
}

// Until this returns true, later requests count as beyond a gap, and the NAK or SACK for them waits with the ACK.
bool Responder::finish_message()
{
    if (!message_.unfinished()) [[likely]]
        return true;
    if (const Verdict verdict = message_.finish(); !verdict.accepted()) {
        expected_ = *last_data_;
        owe_fatal_nak(verdict);
    }
    receives_.publish();
    return !message_.unfinished() && !qp_.failed();
}

// A duplicate is not executed again. A READ or an atomic gets its response again, unless it is a repair that was not
// needed, and anything else an ACK.
void Responder::on_duplicate(const Packet& packet, Psn psn)
{
    using enum SavedResponses::Replay;
    if (!kAnsweredOperations.has(packet.info().operation)) {
        owed_.raise(Owed::kAck);
    } else if (packet.ack_request || !negotiation_.peers_selective()) {
        const SavedResponses::Replay replay = saved_.replay(packet, psn);
        replay_waits_ = replay == kLater;
        if (replay_waits_)
            return connection_.put_back();
        monitor_.count(hca_rx_drop_unexpected, replay == kUnknown ? 1 : 0);
    }
    monitor_.count(hca_duplicate_request);
    sack_.count_duplicate();
    piggyback_.cancel();
    read_put_off_ = false;
}

// The peer hears at once of a new gap, and of one that a late packet has narrowed. Every READ request has
// AckReq, so short ones share a SACK.
void Responder::hold(const Packet& packet, Psn psn)
{
    constexpr u32 kReadPsnsPerSack = 16;
    const u32 psns = packet.opcode == kReadRequest ? connection_.packets_for(packet.remote.length) : 1;
    const bool can_wait = packet.opcode == kReadRequest && psn.on_wire() % kReadPsnsPerSack + psns < kReadPsnsPerSack;
    if ((packet.ack_request && !can_wait) || held_.empty() || psn != held_.end())
        owed_.raise(Owed::kSack);
    if (held_.add(expected_, psn, psns, packet) == HeldPackets::Added::kAlready) {
        monitor_.count(hca_duplicate_request);
        sack_.count_duplicate();
    }
}

// After a NAK the peer sends everything again, so nothing is held.
void Responder::on_gap(const Packet& packet, Psn psn)
{
    monitor_.count(hca_out_of_sequence);
    if (gap_reported_)
        return;
    if (owed_.kind == Owed::kNak) {
        furthest_dropped_ = max(furthest_dropped_, psn);
    } else if (negotiation_.peers_selective()) {
        hold(packet, psn);
    } else {
        owed_ = {Owed::kNak, kNakSequence};
        furthest_dropped_ = psn;
    }
}

Verdict Responder::execute(const Packet& packet)
{
    const OpcodeInfo& info = packet.info();
    if (packet.xrc) [[unlikely]] {
        if (const Receives::Selected selected = receives_.select_srq(packet.srq); selected != Receives::Selected::kYes)
            return Verdict::invalid(selected == Receives::Selected::kUnknown
                                        ? "the peer named no SRQ of this XRC domain"
                                        : "the peer named another SRQ in mid-message");
    }
    if (monitor_.has_fault_rules() && !packet.continues_read()) [[unlikely]] {
        if (const Verdict verdict = validator_.ask_fault_rules(packet.opcode); !verdict.accepted())
            return verdict;
    }
    if (!device_.serves(info.operation))
        return Verdict::invalid("the peer used an opcode that this QP does not support");
    if (kAnsweredOperations.has(info.operation))
        return answer(packet);

    const Verdict verdict = message_.accept(packet);
    if (verdict.accepted()) {
        last_data_ = expected_;
        expected_ += 1;
        msn_ += info.last ? 1 : 0;
        owed_.raise(packet.ack_request ? Owed::kAck : Owed::kNothing);
        if (may_pad())
            piggyback_.executed(timers_.now());
    }
    return verdict;
}

Verdict Responder::answer(const Packet& packet)
{
    if (message_.in_progress())
        return Verdict::invalid("the peer's opcodes were out of order");
    if (!saved_.admits(packet, qp_.attr().max_dest_rd_atomic))
        return Verdict::beyond_max_dest_rd_atomic();
    u64 original = 0;
    const Verdict verdict = perform(packet, original);
    if (!verdict.accepted())
        return verdict;

    const u32 packets = packet.opcode == kReadRequest ? connection_.packets_for(packet.remote.length) : 1;
    SavedResponses::Response& response = saved_.add(packet, expected_, packets);
    response.original = original;
    response.msn = ++msn_;
    response.pd = receives_.pd();
    response.padded = may_pad() && packets <= kMostPaddedPackets;
    if (negotiation_.peers_selective())
        saved_.record_crcs();
    expected_ += packets;
    // The response acknowledges all that came before.
    if (owed_.kind == Owed::kAck)
        owed_ = {};
    return verdict;
}

void Responder::refuse(const Packet& packet, const Verdict& verdict)
{
    if (verdict.puts_off()) {
        if (owed_.kind != Owed::kNak)
            furthest_dropped_ = held_.empty() ? expected_ : held_.end();
        const bool not_ready = verdict.syndrome == kRnrNak;
        if (not_ready && verdict.placed == Placed::kYes)
            credits_.ran_out();
        owed_ = {Owed::kNak, static_cast<u8>(verdict.syndrome | (not_ready ? qp_.attr().min_rnr_timer : 0))};
        gap_reported_ = false;
        return stop_selective_repeat();
    }

    // An error that ends the connection shows in the completion of the receive that its message uses, if there is one.
    // Only otherwise is it an affiliated event.
    Verdict fatal = verdict.on(packet.info().operation);
    const bool denied = fatal.syndrome == kNakRemoteAccess;
    const bool needs_receive = denied && packet.info().operation == HCA_WRITE_IMM;
    if (!fatal.completed && (receives_.has_current() || (needs_receive && receives_.take()))) {
        receives_.fail(denied ? HCA_LOCAL_ACCESS_ERROR : HCA_REMOTE_INVALID_REQUEST);
        fatal.completed = true;
    }
    owe_fatal_nak(fatal);
}

void Responder::owe_fatal_nak(const Verdict& verdict)
{
    failure_ = verdict;
    owed_ = {Owed::kFatalNak, verdict.syndrome};
    stop_selective_repeat();
}

}  // namespace softhca::roce::rc
