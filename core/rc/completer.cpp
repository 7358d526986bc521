// SPDX-License-Identifier: GPL-2.0
// The RC completer. The standard recovery is go-back-N: after a NAK or a timeout, everything from the oldest
// unacknowledged PSN is sent again. Between two of our own, the repairer mends most gaps before it comes to that.
#include "core/rc/completer.h"

#include "core/endpoint/send_work.h"

namespace softhca::rc {
namespace {

constexpr Nanoseconds kLongestRnrBackoff = 64 * kMillisecond;

}  // namespace

void Completer::receive(Run& run, const Packet& packet)
{
    const s32 ahead = flight_.acknowledged.distance_to(packet.psn);
    if (ahead < 0)
        return on_duplicate(run, packet, ahead);
    const Psn psn = flight_.acknowledged + ahead;
    const bool has_result = packet.opcode != kAcknowledge;
    const bool positive = !packet.info().has(kAeth) || is_ack(packet.syndrome);
    if (!(psn < flight_.sent) || (has_result && !positive))
        return run.count(hca_rx_drop_unexpected);

    if (!positive && repairer_.active())
        take_held(run, Budget::kIgnored);

    // Acknowledgements are cumulative: any response acknowledges the PSNs before its own, and an ACK its own too.
    if (!acknowledge(run, positive && !has_result ? psn + 1 : psn))
        return on_early(run, psn, packet);
    if (has_result) {
        if (!on_response(run, packet))
            return run.put_back();
    } else if (positive) {
        flight_.credits.hear(packet.syndrome);
    } else if (psn == flight_.acknowledged) {
        on_nak(run, packet.syndrome);
    }
    resume(run);
}

void Completer::receive_middles(Run& run, Incoming& packets)
{
    const Psn psn = flight_.acknowledged;
    if (repairer_.active() || !(psn < flight_.sent) || run.ep.failed())
        return;
    const SendEntry& entry = run.ep.sends.oldest_unfinished();
    const std::optional<Psn> end = flight_.rd_atomics.end_after(psn);
    if (!entry.is(kReads) || entry.failed() || !end)
        return;
    Middles wanted{kReadResponseMiddle, psn.on_wire(), run.ep.mtu(), static_cast<u32>(*end - psn - 1)};
    if (const u32 placed = packets.place_middles(wanted, buffer_of(run.ep, entry), offset_of(run.ep, entry, psn)))
        progress(run, psn + placed);
}

// An ACK that is repeated may bring new credits.
void Completer::on_duplicate(Run& run, const Packet& packet, s32 ahead)
{
    if (packet.opcode != kAcknowledge)
        repairer_.duplicate_response(run);
    else if (ahead == -1 && is_ack(packet.syndrome))
        flight_.credits.hear(packet.syndrome);
}

void Completer::receive_sack(Run& run, u32 psn, const selective::Sack& sack, std::span<const u8> bitmap)
{
    const Psn expected{flight_.acknowledged.count() + flight_.acknowledged.distance_to(psn)};
    if (flight_.sent < expected)
        return run.count(hca_rx_drop_unexpected);
    if (!repairer_.enabled(run.ep)) {
        if (!(expected < flight_.acknowledged) && acknowledge(run, expected) && !bitmap.empty() && !flight_.idle())
            on_gap(run, hca_packet_seq_err, "sequence NAK");
        return;
    }
    const Repairer::News news = repairer_.sack(run, expected, sack, bitmap);
    if (news == Repairer::News::kGoBack)
        go_back(run, "READ data changed");
    resume(run);
    if (news == Repairer::News::kSome && expected == flight_.acknowledged && is_ack(sack.syndrome))
        flight_.credits.hear(sack.syndrome);
}

// A READ or an atomic is acknowledged only by its own response, so this returns false if it comes to one.
bool Completer::acknowledge(Run& run, Psn end)
{
    while (flight_.acknowledged < end && !run.ep.failed()) {
        const SendEntry& entry = run.ep.sends.oldest_unfinished();
        if (entry.is(kAnsweredOperations))
            return false;
        progress(run, min(end, end_of(entry)));
    }
    return !run.ep.failed();
}

// A later PSN has been acknowledged before a response came, which the specification calls an implied NAK. After a
// rewind nothing is held until there is progress: it could be older than the data that will come before it.
void Completer::on_early(Run& run, Psn psn, const Packet& packet)
{
    if (run.ep.failed() || recovering_)
        return;
    if (repairer_.enabled(run.ep) &&
        (packet.opcode != kAcknowledge ? repairer_.early_response(run, psn, packet)
                                       : is_ack(packet.syndrome) && repairer_.early_ack(run, psn + 1)))
        return;
    on_gap(run, hca_implied_nak_seq_err, "lost response");
}

void Completer::take_held(Run& run, Budget budget)
{
    while (repairer_.active() && !acknowledge(run, repairer_.executed()) && !run.ep.failed()) {
        const Packet* packet = repairer_.held_response();
        if (packet == nullptr)
            return;
        if (budget == Budget::kKept && !run.may_receive())
            return run.run_again();
        run.charge_received(packet->payload.size());
        if (!on_response(run, *packet))
            return;
    }
}

void Completer::progress(Run& run, Psn end)
{
    for (; !flight_.timed.empty() && flight_.timed.front().psn < end; flight_.timed.pop())
        run.ep.path.sample(run.now - flight_.timed.front().sent_at);
    flight_.acknowledged = end;
    flight_.next = max(flight_.next, end);
    flight_.after_rnr_nak = false;
    flight_.rnr_timer.clear();
    run.ep.budget.timeout.set(end == flight_.next ? kNever : run.now + run.ep.ack_timeout());
    run.ep.budget.refill(run.ep.attr);
    recovering_ = false;
    rnr_since_ = kNever;
    repairer_.progress(run);
    if (SendEntry& entry = run.ep.sends.oldest_unfinished(); end == end_of(entry)) {
        if (entry.is(kUseReceives))
            flight_.credits.complete_message();
        entry.done = true;
        retire_sends(run);
    }
}

// False if it is parked for a page. One that has waited too long is dropped, and asked for again when the page has
// come.
bool Completer::on_response(Run& run, const Packet& packet)
{
    const SendEntry& entry = run.ep.sends.oldest_unfinished();
    const bool fits = answers(run.ep, entry, packet);
    const Reached reached = fits ? place(run, entry, packet) : Reached::kRefused;
    if (reached == Reached::kYes) [[likely]] {
        if (repairer_.active()) [[unlikely]]
            repairer_.response_placed(flight_.acknowledged);
        if (packet.info().last)
            flight_.rd_atomics.finish_oldest();
        progress(run, flight_.acknowledged + 1);
    } else if (reached == Reached::kRefused) {
        fail_oldest(run, fits ? HCA_LOCAL_PROTECTION_ERROR : HCA_BAD_RESPONSE);
    } else if (run.arrivals_parked()) {
        return false;
    } else {
        run.count(hca_rx_drop_page_fault);
        recovering_ = true;
        rewind(run, "page fault");
    }
    return true;
}

// Whether a response is the one that the oldest request is waiting for.
bool Completer::answers(const Endpoint& ep, const SendEntry& entry, const Packet& packet) const
{
    const Psn psn = flight_.acknowledged;
    if (!entry.is(kAnsweredOperations) || entry.is(kAtomics) != (packet.opcode == kAtomicAcknowledge))
        return false;
    const u32 expected = entry.is(kReads) ? min(entry.request.length - offset_of(ep, entry, psn), ep.mtu()) : 0;
    return packet.payload.size() == expected && packet.info().last == flight_.rd_atomics.is_oldest_end(psn + 1);
}

// Puts a response where its request asked for it.
Reached Completer::place(Run& run, const SendEntry& entry, const Packet& packet) const
{
    const Psn psn = flight_.acknowledged;
    std::span<const u8> data = packet.payload;
    if (entry.is(kAtomics))
        data = {reinterpret_cast<const u8*>(&packet.swap_add), sizeof(u64)};
    const Buffer buffer = buffer_of(run.ep, entry);
    const u32 offset = offset_of(run.ep, entry, psn);
    return run.memory.write(buffer, offset, data, Ending{psn + 1 == end_of(entry)});
}

void Completer::on_nak(Run& run, u8 syndrome)
{
    if (is_rnr_nak(syndrome))
        on_rnr(run, syndrome);
    else if (syndrome == kNakSequence)
        on_gap(run, hca_packet_seq_err, "sequence NAK");
    else
        fail_oldest_by_nak(run, syndrome);
}

// The NAK's timer is a minimum. The longer the peer has been not ready, the longer we wait, so that an rnr_retry of 7,
// which means for ever, costs next to nothing.
void Completer::on_rnr(Run& run, u8 syndrome)
{
    if (flight_.rnr_timer.armed() || !spend_rnr_retry(run))
        return;
    recovering_ = false;
    rnr_since_ = min(rnr_since_, run.now);

    rewind(run, "RNR NAK");
    run.ep.path.delivered(run.now, 0);
    flight_.after_rnr_nak = true;
    flight_.credits.ran_out();
    flight_.rnr_timer.set(run.now + max(rnr_delay(syndrome), min((run.now - rnr_since_) / 8, kLongestRnrBackoff)));
}

void Completer::on_gap(Run& run, hca_counter counter, const char* cause)
{
    if (recovering_ || flight_.rnr_timer.armed())
        return;
    run.count(counter);
    retry(run, cause);
    run.ep.path.back_off(run.now, Congestion::kGoBackN, run.counters);
}

void Completer::retry(Run& run, const char* cause)
{
    if (!spend_retry(run))
        return;
    recovering_ = true;
    rewind(run, cause);
    repairer_.note_loss(run.now);
}

// The first go-back after progress is free. Each later one spends a retry.
void Completer::go_back(Run& run, const char* cause)
{
    if (flight_.packets() == 0)
        return;
    if (std::exchange(recovering_, true))
        retry(run, cause);
    else
        rewind(run, cause);
    run.ep.path.back_off(run.now, Congestion::kGoBackN, run.counters);
}

void Completer::rewind(Run& run, const char* cause)
{
    const SendEntry& oldest = run.ep.sends.oldest_unfinished();
    run.trace_retry(cause, flight_.acknowledged.on_wire());
    flight_.next = flight_.acknowledged;
    flight_.cursor = run.ep.sends.head();
    flight_.rd_atomics.rewind();
    flight_.credits.rewind(oldest.is(kUseReceives) && Psn{oldest.first_psn} < flight_.next ? 1 : 0);
    flight_.timed.clear();
    repairer_.rewind();
    run.ep.budget.timeout.clear();
}

// The path decides whether a timeout means congestion, since the fault may be this connection's alone.
void Completer::expire(Run& run)
{
    flight_.rnr_timer.expire(run.now);
    if (!flight_.idle() && timed_out(run)) {
        run.count(hca_local_ack_timeout_err);
        retry(run, "timeout");
        run.ep.path.stall(run.now, run.counters);
    }
}

}  // namespace softhca::rc
