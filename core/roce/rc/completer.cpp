// SPDX-License-Identifier: GPL-2.0
// The RC completer. The standard recovery is go-back-N: after a NAK or a timeout, everything from the oldest
// unacknowledged PSN is sent again. Between two of our own, the repairer mends most gaps before it comes to that.
#include "core/roce/rc/completer.h"

namespace softhca::roce::rc {
namespace {

constexpr Nanoseconds kLongestRnrBackoff = 64 * kMillisecond;

}  // namespace

void Completer::receive(const Packet& packet)
{
    const s32 ahead = flight_.acknowledged.distance_to(packet.psn);
    if (ahead < 0)
        return on_duplicate(packet, ahead);
    const Psn psn = flight_.acknowledged + ahead;
    const bool has_result = packet.opcode != kAcknowledge;
    const bool positive = !packet.info().has(kAeth) || is_ack(packet.syndrome);
    if (!(psn < flight_.sent) || (has_result && !positive))
        return monitor_.count(hca_rx_drop_unexpected);

    if (!positive && repairer_.active())
        take_held(Limit::kNone);

    // Acknowledgements are cumulative: any response acknowledges the PSNs before its own, and an ACK its own too.
    if (!acknowledge(positive && !has_result ? psn + 1 : psn))
        return on_early(psn, packet);
    if (has_result) {
        if (!on_response(packet))
            return connection_.put_back();
    } else if (positive) {
        flight_.credits.hear(packet.syndrome);
    } else if (psn == flight_.acknowledged) {
        on_nak(packet.syndrome);
    }
    resume();
}

void Completer::receive_middles(Incoming& packets)
{
    const Psn psn = flight_.acknowledged;
    if (repairer_.active() || !(psn < flight_.sent) || qp_.failed())
        return;
    const SendEntry& entry = sends_.oldest_unfinished();
    const std::optional<Psn> end = flight_.rd_atomics.end_after(psn);
    if (!entry.is(kReads) || entry.failed() || !end)
        return;
    Middles wanted{kReadResponseMiddle, psn.on_wire(), connection_.mtu(), static_cast<u32>(*end - psn - 1)};
    if (const u32 placed =
            packets.place_middles(wanted, sends_.buffer_of(entry), offset_of(entry, psn, connection_.mtu())))
        progress(psn + placed);
}

// An ACK that is repeated may bring new credits.
void Completer::on_duplicate(const Packet& packet, s32 ahead)
{
    if (packet.opcode != kAcknowledge)
        repairer_.duplicate_response();
    else if (ahead == -1 && is_ack(packet.syndrome))
        flight_.credits.hear(packet.syndrome);
}

void Completer::receive_sack(u32 psn, const selective::Sack& sack, std::span<const u8> bitmap)
{
    const Psn expected{flight_.acknowledged.count() + flight_.acknowledged.distance_to(psn)};
    if (flight_.sent < expected)
        return monitor_.count(hca_rx_drop_unexpected);
    if (!repairer_.enabled()) {
        if (!(expected < flight_.acknowledged) && acknowledge(expected) && !bitmap.empty() && !flight_.idle())
            on_gap(hca_packet_seq_err, "sequence NAK");
        return;
    }
    const Repairer::News news = repairer_.sack(expected, sack, bitmap);
    if (news == Repairer::News::kGoBack)
        go_back("READ data changed");
    resume();
    if (news == Repairer::News::kSome && expected == flight_.acknowledged && is_ack(sack.syndrome))
        flight_.credits.hear(sack.syndrome);
}

// A READ or an atomic is acknowledged only by its own response, so this returns false if it comes to one.
bool Completer::acknowledge(Psn end)
{
    while (flight_.acknowledged < end && !qp_.failed()) {
        const SendEntry& entry = sends_.oldest_unfinished();
        if (entry.is(kAnsweredOperations))
            return false;
        progress(min(end, end_of(entry)));
    }
    return !qp_.failed();
}

// A later PSN has been acknowledged before a response came, which the specification calls an implied NAK. After a
// rewind nothing is held until there is progress: it could be older than the data that will come before it.
void Completer::on_early(Psn psn, const Packet& packet)
{
    if (qp_.failed() || recovering_)
        return;
    if (repairer_.enabled() &&
        (packet.opcode != kAcknowledge ? repairer_.early_response(psn, packet)
                                       : is_ack(packet.syndrome) && repairer_.early_ack(psn + 1)))
        return;
    on_gap(hca_implied_nak_seq_err, "lost response");
}

void Completer::take_held(Limit limit)
{
    while (repairer_.active() && !acknowledge(repairer_.executed()) && !qp_.failed()) {
        const Packet* packet = repairer_.held_response();
        if (packet == nullptr)
            return;
        if (limit == Limit::kByBudget && !budget_.may_receive())
            return budget_.run_again();
        budget_.charge_received(packet->payload.size());
        if (!on_response(*packet))
            return;
    }
}

void Completer::progress(Psn end)
{
    for (; !flight_.timed.empty() && flight_.timed.front().psn < end; flight_.timed.pop())
        path_.sample(timers_.now() - flight_.timed.front().sent_at);
    flight_.acknowledged = end;
    flight_.next = max(flight_.next, end);
    flight_.after_rnr_nak = false;
    flight_.rnr_timer.stop();
    retries_.refill();
    if (end == flight_.next)
        retries_.stop_timer();
    else
        retries_.restart_timer();
    recovering_ = false;
    rnr_since_ = kNever;
    repairer_.progress();
    if (SendEntry& entry = sends_.oldest_unfinished(); end == end_of(entry)) {
        if (entry.is(kUseReceives))
            flight_.credits.complete_message();
        entry.finish();
        sends_.retire();
    }
}

// False if it is parked for a page. One that is dropped instead is asked for again when the page has come.
bool Completer::on_response(const Packet& packet)
{
    const SendEntry& entry = sends_.oldest_unfinished();
    const bool fits = answers(entry, packet);
    const Placed placed = fits ? place(entry, packet) : Placed::kRefused;
    if (placed == Placed::kYes) [[likely]] {
        if (repairer_.active()) [[unlikely]]
            repairer_.response_placed(flight_.acknowledged);
        if (packet.info().last)
            flight_.rd_atomics.finish_oldest();
        progress(flight_.acknowledged + 1);
    } else if (placed == Placed::kRefused) {
        sends_.fail_oldest(fits ? HCA_LOCAL_PROTECTION_ERROR : HCA_BAD_RESPONSE);
    } else if (placed == Placed::kParked) {
        return false;
    } else {
        monitor_.count(hca_rx_drop_page_fault);
        recovering_ = true;
        rewind("page fault");
    }
    return true;
}

// Whether a response is the one that the oldest request is waiting for.
bool Completer::answers(const SendEntry& entry, const Packet& packet) const
{
    const Psn psn = flight_.acknowledged;
    if (!entry.is(kAnsweredOperations) || entry.is(kAtomics) != (packet.opcode == kAtomicAcknowledge))
        return false;
    const u32 mtu = connection_.mtu();
    const u32 expected = entry.is(kReads) ? min(entry.length() - offset_of(entry, psn, mtu), mtu) : 0;
    return packet.payload.size() == expected && packet.info().last == flight_.rd_atomics.is_oldest_end(psn + 1);
}

// Puts a response where its request asked for it.
Placed Completer::place(const SendEntry& entry, const Packet& packet) const
{
    const Psn psn = flight_.acknowledged;
    std::span<const u8> data = packet.payload;
    if (entry.is(kAtomics))
        data = {reinterpret_cast<const u8*>(&packet.swap_add), sizeof(u64)};
    const Buffer buffer = sends_.buffer_of(entry);
    const u32 offset = offset_of(entry, psn, connection_.mtu());
    return memory_.write(buffer, offset, data, Ending{psn + 1 == end_of(entry)});
}

void Completer::on_nak(u8 syndrome)
{
    if (is_rnr_nak(syndrome))
        on_rnr(syndrome);
    else if (syndrome == kNakSequence)
        on_gap(hca_packet_seq_err, "sequence NAK");
    else
        retries_.give_up(syndrome);
}

// The NAK's timer is a minimum. The longer the peer has been not ready, the longer we wait, so that an rnr_retry of 7,
// which means for ever, costs next to nothing.
void Completer::on_rnr(u8 syndrome)
{
    if (flight_.rnr_timer.running() || !retries_.spend_rnr())
        return;
    recovering_ = false;
    rnr_since_ = min(rnr_since_, timers_.now());

    rewind("RNR NAK");
    path_.delivered(0);
    flight_.after_rnr_nak = true;
    flight_.credits.ran_out();
    flight_.rnr_timer.start(max(rnr_delay(syndrome), min((timers_.now() - rnr_since_) / 8, kLongestRnrBackoff)));
}

void Completer::on_gap(hca_counter counter, const char* cause)
{
    if (recovering_ || flight_.rnr_timer.running())
        return;
    monitor_.count(counter);
    retry(cause);
    path_.back_off(Congestion::kGoBackN);
}

void Completer::retry(const char* cause)
{
    if (!retries_.spend())
        return;
    recovering_ = true;
    rewind(cause);
    repairer_.note_loss();
}

// The first go-back after progress is free. Each later one spends a retry.
void Completer::go_back(const char* cause)
{
    if (flight_.packets() == 0)
        return;
    if (std::exchange(recovering_, true))
        retry(cause);
    else
        rewind(cause);
    path_.back_off(Congestion::kGoBackN);
}

void Completer::rewind(const char* cause)
{
    const SendEntry& oldest = sends_.oldest_unfinished();
    monitor_.trace_retry(cause, flight_.acknowledged.on_wire());
    flight_.next = flight_.acknowledged;
    flight_.cursor = sends_.head();
    flight_.rd_atomics.rewind();
    flight_.credits.rewind(oldest.is(kUseReceives) && start_of(oldest) < flight_.next ? 1 : 0);
    flight_.timed.clear();
    repairer_.rewind();
    retries_.stop_timer();
}

// The path decides whether a timeout means congestion, since the fault may be this connection's alone.
void Completer::expire()
{
    flight_.rnr_timer.expire();
    if (!flight_.idle() && retries_.timed_out()) {
        monitor_.count(hca_local_ack_timeout_err);
        retry("timeout");
        path_.stall();
    }
}

}  // namespace softhca::roce::rc
