// SPDX-License-Identifier: GPL-2.0
// The RC completer. Recovery is go-back-N: after a loss, everything from the oldest unacknowledged PSN is sent again.
#include "core/rc/completer.h"

#include "core/endpoint/send_work.h"

namespace softhca::rc {
namespace {

constexpr u32 kCwndStep = 2;
constexpr u8 kEndlessRnrRetries = 7;
constexpr Nanoseconds kLongestRnrBackoff = 64 * kMillisecond;

void rewind(Run& run, InFlight& flight)
{
    flight.next = flight.acknowledged;
    flight.cursor = run.ep.sends.head();
    flight.rd_atomics = 0;
}

// Puts a response where its request asked for it.
hca_status place(Run& run, const SendEntry& entry, Psn psn, const Packet& packet)
{
    const Endpoint& ep = run.ep;
    if (entry.is(kAtomics) != (packet.opcode == kAtomicAcknowledge))
        return HCA_BAD_RESPONSE;
    const u32 offset = static_cast<u32>(psn - Psn{entry.first_psn}) * ep.mtu();
    const u32 expected = entry.is(kReads) ? min(entry.request.length - offset, ep.mtu()) : 0;
    if (packet.payload.size() != expected || packet.info().last != (psn + 1 == end_of_responses(ep, entry, psn)))
        return HCA_BAD_RESPONSE;

    std::span<const u8> data = packet.payload;
    if (entry.is(kAtomics))
        data = {reinterpret_cast<const u8*>(&packet.swap_add), sizeof(u64)};
    const Buffer buffer = buffer_of(ep, entry);
    const bool last = psn + 1 == end_of(entry);
    const bool placed = last ? run.memory.write_last(buffer, offset, data) : run.memory.write(buffer, offset, data);
    return placed ? HCA_SUCCESS : HCA_LOCAL_PROTECTION_ERROR;
}

}  // namespace

void Completer::receive(Run& run, InFlight& flight, const Packet& packet)
{
    const s32 ahead = flight.acknowledged.distance_to(packet.psn);
    if (ahead < 0)
        return;
    const Psn psn = flight.acknowledged + ahead;
    const bool has_result = packet.opcode != kAcknowledge;
    const bool positive = !packet.info().has(kAeth) || is_ack(packet.syndrome);
    if (!(psn < flight.sent) || (has_result && !positive))
        return run.count(hca_rx_drop_unexpected);

    // Acknowledgements are cumulative: any response acknowledges the PSNs before its own, and an ACK its own too.
    if (!acknowledge(run, flight, positive && !has_result ? psn + 1 : psn))
        return;
    if (has_result)
        on_response(run, flight, packet);
    else if (!positive)
        on_nak(run, flight, packet.syndrome);
}

// A READ or an atomic is acknowledged only by its own response. If a later PSN is acknowledged first, that response was
// lost, which the specification calls an implied NAK. This then returns false.
bool Completer::acknowledge(Run& run, InFlight& flight, Psn end)
{
    while (flight.acknowledged < end && !run.ep.failed()) {
        const SendEntry& entry = run.ep.sends.oldest_unfinished();
        if (entry.is(kAnsweredOperations)) {
            on_gap(run, flight, hca_implied_nak_seq_err, "lost response");
            return false;
        }
        progress(run, flight, min(end, end_of(entry)));
    }
    return !run.ep.failed();
}

void Completer::progress(Run& run, InFlight& flight, Psn end)
{
    run.ep.path.delivered(end - flight.acknowledged, kCwndStep);
    flight.acknowledged = end;
    flight.next = max(flight.next, end);
    flight.after_rnr_nak = false;
    flight.rnr_timer.clear();
    run.ep.budget.timeout.set(end == flight.next ? kNever : run.now + run.ep.ack_timeout());
    run.ep.budget.refill(run.ep.attr);
    recovering_ = false;
    rnr_since_ = kNever;
    if (SendEntry& entry = run.ep.sends.oldest_unfinished(); end == end_of(entry)) {
        entry.done = true;
        retire_sends(run);
    }
}

void Completer::on_response(Run& run, InFlight& flight, const Packet& packet)
{
    const SendEntry& entry = run.ep.sends.oldest_unfinished();
    const hca_status status =
        entry.is(kAnsweredOperations) ? place(run, entry, flight.acknowledged, packet) : HCA_BAD_RESPONSE;
    if (status != HCA_SUCCESS)
        return fail_oldest(run, status);
    // After a rewind, a late response can finish a request that has not been sent again.
    if (packet.info().last && flight.rd_atomics != 0)
        --flight.rd_atomics;
    progress(run, flight, flight.acknowledged + 1);
}

void Completer::on_nak(Run& run, InFlight& flight, u8 syndrome)
{
    if (is_rnr_nak(syndrome))
        on_rnr(run, flight, syndrome);
    else if (syndrome == kNakSequence)
        on_gap(run, flight, hca_packet_seq_err, "sequence NAK");
    else
        fail_oldest_by_nak(run, syndrome);
}

// The NAK's timer is a minimum. The longer the peer has been not ready, the longer we wait, so that an rnr_retry of 7,
// which means for ever, costs next to nothing. The NAK also shows that the peer is alive, which refills retry_cnt.
void Completer::on_rnr(Run& run, InFlight& flight, u8 syndrome)
{
    if (flight.rnr_timer.armed())
        return;
    run.count(hca_rnr_nak_retry_err);
    if (run.ep.budget.rnr_retries == 0) {
        run.count(hca_req_rnr_retries_exceeded);
        return fail_oldest(run, HCA_RNR_RETRY_EXCEEDED);
    }
    if (run.ep.attr.rnr_retry != kEndlessRnrRetries)
        --run.ep.budget.rnr_retries;
    run.ep.budget.retries = run.ep.attr.retry_cnt;
    recovering_ = false;
    rnr_since_ = min(rnr_since_, run.now);

    run.trace_retry("RNR NAK", flight.acknowledged.on_wire());
    rewind(run, flight);
    flight.after_rnr_nak = true;
    run.ep.budget.timeout.clear();
    flight.rnr_timer.set(run.now + max(rnr_delay(syndrome), min((run.now - rnr_since_) / 8, kLongestRnrBackoff)));
}

void Completer::on_gap(Run& run, InFlight& flight, hca_counter counter, const char* cause)
{
    if (recovering_ || flight.rnr_timer.armed())
        return;
    run.count(counter);
    retry(run, flight, cause);
}

void Completer::retry(Run& run, InFlight& flight, const char* cause)
{
    if (!spend_retry(run))
        return;
    recovering_ = true;
    run.trace_retry(cause, flight.acknowledged.on_wire());
    rewind(run, flight);
    run.ep.path.halve();
    run.ep.budget.timeout.clear();
}

void Completer::expire(Run& run, InFlight& flight)
{
    flight.rnr_timer.expire(run.now);
    if (!flight.idle() && run.ep.budget.timeout.expire(run.now)) {
        run.count(hca_local_ack_timeout_err);
        retry(run, flight, "timeout");
    }
}

}  // namespace softhca::rc
