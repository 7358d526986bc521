// SPDX-License-Identifier: GPL-2.0
// The RC completer. Requests retire as soon as they are done, so the oldest PSN in flight is always the head's.
#include "core/transport/completer.h"

#include "core/transport/send_work.h"

namespace softhca {
namespace {

constexpr u8 kEndlessRnrRetries = 7;
constexpr Nanoseconds kLongestRnrBackoff = 64 * kMillisecond;

SendEntry& oldest(Run& run)
{
    return run.qp.sends[run.qp.sends.head()];
}

void fail_oldest(Run& run, hca_status status)
{
    oldest(run).request.status = status;
    retire_sends(run);
}

void rewind(Run& run, Flight& flight)
{
    flight.next = flight.acknowledged;
    flight.cursor = run.qp.sends.head();
    flight.questions = 0;
}

// Puts a response where its request asked for it.
hca_status place(Run& run, const SendEntry& entry, Psn psn, const Packet& packet)
{
    const Endpoint& qp = run.qp;
    if (entry.is(kAtomics) != (packet.opcode == kAtomicAcknowledge))
        return HCA_BAD_RESPONSE;
    const u32 offset = static_cast<u32>(psn - Psn{entry.first_psn}) * qp.mtu();
    const u32 expected = entry.is(kReads) ? min(entry.request.length - offset, qp.mtu()) : 0;
    if (packet.payload.size() != expected || packet.info().last != (psn + 1 == end_of_piece(qp, entry, psn)))
        return HCA_BAD_RESPONSE;

    std::span<const u8> data = packet.payload;
    if (entry.is(kAtomics))
        data = {reinterpret_cast<const u8*>(&packet.swap_add), sizeof(u64)};
    const Buffer buffer = buffer_of(qp, entry);
    const bool last = psn + 1 == end_of(entry);
    const bool placed = last ? run.memory.write_last(buffer, offset, data) : run.memory.write(buffer, offset, data);
    return placed ? HCA_SUCCESS : HCA_LOCAL_PROTECTION_ERROR;
}

}  // namespace

hca_status status_of_nak(Run& run, u8 syndrome)
{
    switch (syndrome) {
    case kNakInvalidRequest:
        run.count(hca_req_remote_invalid_request);
        return HCA_REMOTE_INVALID_REQUEST;
    case kNakRemoteAccess:
        run.count(hca_req_remote_access_errors);
        return HCA_REMOTE_ACCESS_ERROR;
    case kNakRemoteOperation:
        run.count(hca_req_remote_operation_errors);
        return HCA_REMOTE_OPERATION_ERROR;
    default:
        return HCA_BAD_RESPONSE;
    }
}

void Completer::restock(const hca_qp_attr& attr)
{
    retries_ = attr.retry_cnt;
    rnr_retries_ = attr.rnr_retry;
    recovering_ = false;
    rnr_since_ = kNever;
}

void Completer::receive(Run& run, Flight& flight, const Packet& packet)
{
    const s32 ahead = flight.acknowledged.distance_to(packet.psn);
    if (ahead < 0)
        return;
    const Psn psn = flight.acknowledged + ahead;
    const bool is_answer = packet.opcode != kAcknowledge;
    const bool positive = !packet.info().has(kAeth) || is_ack(packet.syndrome);
    if (!(psn < flight.sent) || (is_answer && !positive))
        return run.count(hca_rx_drop_unexpected);

    // Any response vouches for all that came before it, and an ACK for its own packet too.
    if (!acknowledge(run, flight, positive && !is_answer ? psn + 1 : psn))
        return;
    if (is_answer)
        on_answer(run, flight, packet);
    else if (!positive)
        on_nak(run, flight, packet.syndrome);
}

// False if it could not get as far as `end`.
bool Completer::acknowledge(Run& run, Flight& flight, Psn end)
{
    while (flight.acknowledged < end && !run.qp.failed()) {
        const SendEntry& entry = oldest(run);
        if (entry.is(kAnsweredOperations)) {
            on_gap(run, flight, hca_implied_nak_seq_err, "lost response");
            return false;
        }
        progress(run, flight, min(end, end_of(entry)));
    }
    return !run.qp.failed();
}

void Completer::progress(Run& run, Flight& flight, Psn end)
{
    flight.window.grow(end - flight.acknowledged);
    flight.acknowledged = end;
    flight.next = max(flight.next, end);
    flight.probing = false;
    flight.rnr_wait.clear();
    flight.timeout.set(run.now, end == flight.next ? kNever : run.qp.ack_timeout());
    restock(run.qp.attr);
    if (SendEntry& entry = oldest(run); end == end_of(entry)) {
        entry.done = true;
        retire_sends(run);
    }
}

void Completer::on_answer(Run& run, Flight& flight, const Packet& packet)
{
    const SendEntry& entry = oldest(run);
    const hca_status status =
        entry.is(kAnsweredOperations) ? place(run, entry, flight.acknowledged, packet) : HCA_BAD_RESPONSE;
    if (status != HCA_SUCCESS)
        return fail_oldest(run, status);
    // After a rewind, a late answer can finish a question that has not been asked again.
    if (packet.info().last && flight.questions != 0)
        --flight.questions;
    progress(run, flight, flight.acknowledged + 1);
}

void Completer::on_nak(Run& run, Flight& flight, u8 syndrome)
{
    if (is_rnr_nak(syndrome))
        on_rnr(run, flight, syndrome);
    else if (syndrome == kNakSequence)
        on_gap(run, flight, hca_packet_seq_err, "sequence NAK");
    else
        fail_oldest(run, status_of_nak(run, syndrome));
}

// The peer's timer is a minimum. An endless wait backs off beyond it, and so costs next to nothing.
void Completer::on_rnr(Run& run, Flight& flight, u8 syndrome)
{
    if (flight.rnr_wait.armed())
        return;
    run.count(hca_rnr_nak_retry_err);
    if (rnr_retries_ == 0) {
        run.count(hca_req_rnr_retries_exceeded);
        return fail_oldest(run, HCA_RNR_RETRY_EXCEEDED);
    }
    if (run.qp.attr.rnr_retry != kEndlessRnrRetries)
        --rnr_retries_;
    retries_ = run.qp.attr.retry_cnt;
    recovering_ = false;
    rnr_since_ = min(rnr_since_, run.now);

    run.trace_retry("RNR NAK", flight.acknowledged.on_wire());
    rewind(run, flight);
    flight.probing = true;
    flight.timeout.clear();
    flight.rnr_wait.set(run.now, max(rnr_delay(syndrome), min((run.now - rnr_since_) / 8, kLongestRnrBackoff)));
}

void Completer::on_gap(Run& run, Flight& flight, hca_counter counter, const char* cause)
{
    if (recovering_ || flight.rnr_wait.armed())
        return;
    run.count(counter);
    retry(run, flight, cause);
}

void Completer::retry(Run& run, Flight& flight, const char* cause)
{
    if (retries_ == 0) {
        run.count(hca_req_transport_retries_exceeded);
        return fail_oldest(run, HCA_RETRY_EXCEEDED);
    }
    --retries_;
    recovering_ = true;
    run.trace_retry(cause, flight.acknowledged.on_wire());
    rewind(run, flight);
    flight.window.shrink();
    flight.timeout.clear();
}

void Completer::expire(Run& run, Flight& flight)
{
    flight.rnr_wait.expire(run.now);
    if (flight.timeout.expire(run.now)) {
        run.count(hca_local_ack_timeout_err);
        retry(run, flight, "timeout");
    }
}

}  // namespace softhca
