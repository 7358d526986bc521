// SPDX-License-Identifier: GPL-2.0
// The RC responder's sequence checks and acknowledgements.
#include "core/rc/responder.h"

#include "core/endpoint/xrc.h"

namespace softhca::rc {
namespace {

// An error that ends the connection shows in the completion of the receive that its message uses, if there is one. Only
// otherwise is it an affiliated event.
Verdict blame_receive(Run& run, const Packet& packet, Verdict verdict)
{
    const bool denied = verdict.syndrome == kNakRemoteAccess;
    const bool needs_receive = denied && packet.info().operation == HCA_WRITE_IMM;
    if (verdict.completed || !(run.ep.receive.holding() || (needs_receive && run.take_receive())))
        return verdict;
    run.completions.fail_receive(denied ? HCA_LOCAL_ACCESS_ERROR : HCA_REMOTE_INVALID_REQUEST);
    verdict.completed = true;
    return verdict;
}

}  // namespace

// The memory stays, since a modify that has reserved it may be waiting for the gate.
void Responder::reset()
{
    saved_.forget_all();
    SavedResponses kept = std::move(saved_);
    renew(*this, negotiation_);
    saved_ = std::move(kept);
}

void Responder::stop()
{
    held_.release();
    sack_.cancel();
}

bool Responder::hasten()
{
    piggyback_.cancel();
    return ack_owed_;
}

void Responder::receive(Run& run, const Packet& packet)
{
    const bool ready = finish_message(run);
    if (!fatal_.accepted()) [[unlikely]]
        return run.count(hca_rx_drop_qp_state);
    const s32 ahead = expected_.distance_to(packet.psn);
    if (ahead < 0) [[unlikely]]
        return on_duplicate(run, packet, Psn{expected_.count() + ahead});
    if (ahead > 0 || !ready) [[unlikely]]
        return on_gap(run, packet, expected_ + ahead);
    if (!take_in_sequence(run, packet)) [[unlikely]]
        return run.put_back();
    resume(run);
}

void Responder::receive_middles(Run& run, Incoming& packets)
{
    if (!fatal_.accepted() || nak_owed_ != 0 || gap_reported_ || !held_.empty())
        return;
    if (const u32 accepted = message_.accept_middles(run, packets, expected_, ack_owed_); accepted != 0) {
        last_data_ = expected_ + (accepted - 1);
        expected_ += accepted;
    }
}

// False if the packet is parked for a page. It may be a held one, which otherwise does not outlast this call.
bool Responder::take_in_sequence(Run& run, const Packet& packet)
{
    if (const Verdict verdict = execute(run, packet); !verdict.accepted()) [[unlikely]] {
        if (verdict.lacks_page && run.arrivals_parked())
            return false;
        refuse(run, packet, verdict);
        return true;
    }
    gap_reported_ = false;
    // A late packet has closed the gap, but those that were dropped beyond it must still come again.
    if (nak_owed_ != 0) [[unlikely]]
        nak_owed_ = furthest_dropped_ < expected_ ? 0 : kNakSequence;
    if (!held_.empty()) [[unlikely]] {
        ack_owed_ = true;
        held_.drop_before(run.now, expected_);
    }
    return true;
}

void Responder::take_held(Run& run)
{
    while (!run.ep.failed() && finish_message(run) && fatal_.accepted()) {
        const Packet* packet = held_.at(expected_);
        if (packet == nullptr)
            return;
        if (!run.may_receive())
            return run.run_again();
        run.charge_received(packet->payload.size());
        if (!take_in_sequence(run, *packet))
            return;
    }
}

void Responder::receive_probe(u32 psn, u32 stamp, std::span<const u8> ranges)
{
    sack_.probed(stamp, Psn{expected_.count() + expected_.distance_to(psn)}, ranges);
}

void Responder::fall_back()
{
    if (!held_.empty() && nak_owed_ == 0) {
        nak_owed_ = kNakSequence;
        furthest_dropped_ = held_.end();
    }
    stop();
}

// Until this returns true, later requests count as beyond a gap, and the NAK or SACK for them waits with the ACK.
bool Responder::finish_message(Run& run)
{
    if (!message_.unfinished()) [[likely]]
        return true;
    fatal_ = message_.finish(run);
    if (!fatal_.accepted())
        expected_ = *last_data_;
    run.completions.publish();
    return !message_.unfinished() && !run.ep.failed();
}

// A duplicate is not executed again. A READ or an atomic gets its response again, unless it is a repair that was not
// needed, and anything else an ACK.
void Responder::on_duplicate(Run& run, const Packet& packet, Psn psn)
{
    using enum SavedResponses::Replay;
    if (!kAnsweredOperations.has(packet.info().operation)) {
        ack_owed_ = true;
    } else if (packet.ack_request || !negotiation_.peers_selective()) {
        const SavedResponses::Replay replay = saved_.replay(run.ep, packet, psn);
        replay_waits_ = replay == kLater;
        if (replay_waits_)
            return run.put_back();
        run.count(hca_rx_drop_unexpected, replay == kUnknown ? 1 : 0);
    }
    run.count(hca_duplicate_request);
    sack_.count_duplicate();
    piggyback_.cancel();
    read_put_off_ = false;
}

// The peer hears at once of a new gap, and of one that a late packet has narrowed. Every READ request has
// AckReq, so short ones share a SACK.
void Responder::hold(Run& run, const Packet& packet, Psn psn)
{
    constexpr u32 kReadPsnsPerSack = 16;
    const u32 psns = packet.opcode == kReadRequest ? run.ep.packets_for(packet.remote.length) : 1;
    const bool can_wait = packet.opcode == kReadRequest && psn.on_wire() % kReadPsnsPerSack + psns < kReadPsnsPerSack;
    if ((packet.ack_request && !can_wait) || held_.empty() || psn != held_.end())
        sack_.owe();
    if (held_.add(run, expected_, psn, psns, packet) == HeldPackets::Added::kAlready) {
        run.count(hca_duplicate_request);
        sack_.count_duplicate();
    }
}

// After a NAK the peer sends everything again, so nothing is held.
void Responder::on_gap(Run& run, const Packet& packet, Psn psn)
{
    run.count(hca_out_of_sequence);
    if (gap_reported_)
        return;
    if (nak_owed_ == 0 && negotiation_.peers_selective())
        return hold(run, packet, psn);
    furthest_dropped_ = nak_owed_ != 0 ? max(furthest_dropped_, psn) : psn;
    if (nak_owed_ == 0)
        nak_owed_ = kNakSequence;
}

Verdict Responder::execute(Run& run, const Packet& packet)
{
    const OpcodeInfo& info = packet.info();
    if (packet.xrc) [[unlikely]] {
        if (const Verdict verdict = select_srq(run, packet.srq); !verdict.accepted())
            return verdict;
    }
    if (run.faulty && !packet.continues_read()) [[unlikely]] {
        if (const Verdict verdict = injected_verdict(run, packet.opcode); !verdict.accepted())
            return verdict;
    }
    if (!run.ep.device.format.peer_operations.has(info.operation))
        return Verdict::invalid("the peer used an opcode that this QP does not support");
    if (kAnsweredOperations.has(info.operation))
        return answer(run, packet);

    const Verdict verdict = message_.accept(run, packet);
    if (verdict.accepted()) {
        last_data_ = expected_;
        expected_ += 1;
        msn_ += info.last ? 1 : 0;
        ack_owed_ |= packet.ack_request;
        if (negotiation_.peers(negotiation::kPadding) && run.ep.device.batching)
            piggyback_.executed(run.now);
    }
    return verdict;
}

Verdict Responder::answer(Run& run, const Packet& packet)
{
    if (message_.in_progress())
        return Verdict::invalid("the peer's opcodes were out of order");
    if (!saved_.admits(packet, run.ep.attr.max_dest_rd_atomic))
        return Verdict::beyond_max_dest_rd_atomic();
    u64 original = 0;
    const Verdict verdict = perform_remote_operation(run, packet, original);
    if (verdict.accepted()) {
        const u32 packets = packet.opcode == kReadRequest ? run.ep.packets_for(packet.remote.length) : 1;
        SavedResponses::Response& response = saved_.add(packet, expected_, packets);
        response.original = original;
        response.msn = ++msn_;
        response.pd = run.ep.pd;
        response.filled =
            negotiation_.peers(negotiation::kPadding) && run.ep.device.batching && packets <= kMostFilledPackets;
        if (negotiation_.peers_selective())
            saved_.seal();
        expected_ += packets;
        ack_owed_ = false;
    }
    return verdict;
}

void Responder::refuse(Run& run, const Packet& packet, const Verdict& verdict)
{
    if (!verdict.puts_off()) {
        fatal_ = blame_receive(run, packet, verdict.on(packet.info().operation));
        return stop();
    }
    if (nak_owed_ == 0)
        furthest_dropped_ = held_.empty() ? expected_ : held_.end();
    stop();
    if (verdict.syndrome == kRnrNak && !verdict.lacks_page)
        credits_.ran_out(run);
    nak_owed_ = verdict.syndrome | (verdict.syndrome == kRnrNak ? run.ep.attr.min_rnr_timer : 0);
    gap_reported_ = false;
}

void Responder::respond(Run& run)
{
    held_.expire(run.now);
    if (!fatal_.accepted() || nak_owed_ != 0 || !held_.empty() || saved_.any_owed()) [[unlikely]]
        piggyback_.cancel();
    ack_owed_ |= credits_.replenished(run);
    const u32 ack_bytes = piggyback_.take_ack_bytes();
    const bool repeated = sack_.repeat_responses(run, saved_);
    const bool answered = !saved_.any_owed() || send_responses(run);
    if (std::exchange(replay_waits_, false) && (answered || saved_.lacks_page())) [[unlikely]]
        run.run_again();
    const bool was_unfinished = message_.unfinished();
    if (!finish_message(run))
        return;
    if (was_unfinished && !held_.empty()) [[unlikely]]
        run.run_again();
    // Any acknowledgement would tell the peer that the responses which it has overtaken are lost.
    if (saved_.could_be_overtaken(run)) [[unlikely]] {
        if (ack_owed_ || sack_.owed() || nak_owed_ != 0 || !fatal_.accepted())
            run.run_again();
        return;
    }
    if ((sack_.owed() || (ack_owed_ && !held_.empty())) && fatal_.accepted() && nak_owed_ == 0) [[unlikely]] {
        if (repeated)
            send_sack(run);
        return;
    }
    if (!answered)
        return;
    if (!fatal_.accepted()) [[unlikely]] {
        if (send_acknowledge(run, expected_, fatal_.syndrome))
            fail_responder(run, fatal_);
    } else if (nak_owed_ != 0) [[unlikely]] {
        if (!send_acknowledge(run, expected_, nak_owed_))
            return;
        run.count(nak_owed_ == kNakSequence ? hca_tx_seq_naks : hca_tx_rnr_naks);
        sack_.cancel();
        nak_owed_ = 0;
        gap_reported_ = true;
        ack_owed_ = false;
    } else if (ack_owed_ && last_data_ && (credits_.in_use(run.now) || !piggyback_.holds(run.now))) {
        if (send_acknowledge(run, *last_data_, credits_.advertise(run), ack_bytes))
            ack_owed_ = false;
    }
}

// Unlike an ACK, it need not wait for the responses that are owed, since it says how far those have come.
void Responder::send_sack(Run& run)
{
    const Psn answered = saved_.any_owed() ? saved_.next_owed() : expected_;
    const u32 nonce = negotiation_.peers_selective().value_or(0);
    if (sack_.send(run, {nonce, expected_, answered, credits_.advertise(run)}, held_))
        ack_owed_ = false;
}

// A READ whose region has gone normally fails this QP. A duplicate READ does not: the first response may have arrived
// after all, and the application was then right to deregister. It gets a NAK, which a peer that is done will ignore.
bool Responder::send_responses(Run& run)
{
    while (const std::optional<SavedResponses::Response> failed = saved_.transmit(run)) {
        if (failed->sent_once) {
            send_acknowledge(run, failed->next, kNakRemoteAccess);
        } else {
            saved_.forget_all();
            expected_ = failed->next;
            fatal_ = Verdict::denied().on(HCA_READ);
        }
    }
    if (saved_.lacks_page() && run.is_overdue(run.ep.paging.reading)) [[unlikely]]
        put_off_read(run);
    else
        read_put_off_ = false;
    return !saved_.any_owed();
}

// The peer would spend its retries while a READ waits for a page. An RNR NAK tells it that we are alive.
void Responder::put_off_read(Run& run)
{
    if (read_put_off_)
        return;
    read_put_off_ = send_acknowledge(run, saved_.next_owed(), kRnrNak | run.ep.attr.min_rnr_timer);
    run.count(hca_tx_rnr_naks, read_put_off_ ? 1 : 0);
}

bool Responder::send_acknowledge(Run& run, Psn psn, u8 syndrome, u32 packet_bytes) const
{
    static constexpr std::array<u8, Piggyback::kLongestPacket> kZeroes{};
    Packet packet = run.ep.packet_for_peer(kAcknowledge, psn);
    packet.syndrome = syndrome;
    packet.msn = msn_;
    const u32 padding = packet_bytes - min(packet_bytes, packet.header_bytes() + kIcrcBytes);
    return run.send(packet, {.bytes = {kZeroes.data(), padding}}) == Sent::kYes;
}

}  // namespace softhca::rc
