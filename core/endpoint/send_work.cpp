// SPDX-License-Identifier: GPL-2.0
// Checks on send requests, fences, local operations and completion in order.
#include "core/endpoint/send_work.h"

namespace softhca {
namespace {

// Works out the request's length, too.
hca_status check(const Endpoint& ep, SendEntry& entry)
{
    SendRequest& request = entry.request;
    if (!entry.is(ep.traits.operations))
        return HCA_LOCAL_OPERATION_ERROR;
    if (entry.is(kLocalOperations | kNop | Operations{HCA_FLUSH})) {
        request.sge_count = 0;
        request.length = 0;
        return HCA_SUCCESS;
    }
    if (request.work.operation == HCA_ATOMIC_WRITE)
        return entry.is_inline() && request.length == sizeof(u64) ? HCA_SUCCESS : HCA_LOCAL_LENGTH_ERROR;
    if (entry.is_inline()) {
        request.sge_count = 0;
        return entry.is(kSends | kWrites) ? HCA_SUCCESS : HCA_LOCAL_OPERATION_ERROR;
    }

    if (request.work.operation == HCA_READ_INV) {
        if (request.sge_count == 0)
            return HCA_LOCAL_OPERATION_ERROR;
        request.work.invalidate_key = entry.sges()[0].key;
    }

    if (request.prefix != 0 && !entry.is(kSends | kWrites))
        return HCA_LOCAL_OPERATION_ERROR;
    const u64 length = request.prefix + total_length(entry.sges());
    if (length > ep.device.limits.max_message_bytes || (entry.is(kAtomics) && length < sizeof(u64)))
        return HCA_LOCAL_LENGTH_ERROR;
    request.length = entry.is(kAtomics) ? sizeof(u64) : length;
    return HCA_SUCCESS;
}

bool uses_key(const SendEntry& entry, Key key)
{
    for (const Sge& sge : entry.sges()) {
        if (index_of(Key{sge.key}) == index_of(key))
            return true;
    }
    return false;
}

// A fenced request waits for earlier READs and atomics, and a fenced local operation for all earlier requests. An
// invalidation also waits for earlier requests that use its key, since a retry would read their data again.
bool must_wait(const SendQueue& sends, const SendEntry& entry)
{
    const bool fenced = (entry.work().flags & HCA_FENCE) != 0;
    const bool invalidates = entry.work().operation == HCA_LOCAL_INV;
    if (!fenced && !invalidates) [[likely]]
        return false;
    for (u64 i = sends.head(); i != sends.started(); ++i) {
        const SendEntry& earlier = sends[i];
        if (earlier.done)
            continue;
        if (fenced && (earlier.is(kAnsweredOperations) || entry.is(kLocalOperations)))
            return true;
        if (invalidates && uses_key(earlier, Key{entry.work().invalidate_key}))
            return true;
    }
    return false;
}

// Binds, registers or invalidates. False if that cannot finish in this run. A refusal marks the request as failed.
bool change_key(Run& run, SendEntry& entry)
{
    KeyTable& keys = run.memory.keys_unheld();
    const hca_work& work = entry.work();
    const Accessor accessor = run.ep.accessor();
    KeyRefusal& why = run.ep.key_refusal;
    const KeyChange change = work.operation == HCA_FAST_REG ? keys.fast_register(accessor, work, why)
                             : work.operation == HCA_BIND   ? keys.bind(accessor, work, why)
                                                            : keys.invalidate(accessor, Key{work.invalidate_key}, why);
    if (change == KeyChange::kRefused)
        entry.request.status = HCA_BIND_ERROR;
    if (change == KeyChange::kStillHeld)
        run.wait_for_holds();
    return change != KeyChange::kStillHeld;
}

constexpr std::pair<hca_status, const char*> kCauses[] = {
    {HCA_LOCAL_LENGTH_ERROR, "a send request had a bad length"},
    {HCA_LOCAL_OPERATION_ERROR, "a send request was malformed"},
    {HCA_LOCAL_PROTECTION_ERROR, "a send request had a bad lkey or range"},
    {HCA_BIND_ERROR, "a bind, registration or invalidation was refused"},
    {HCA_BAD_RESPONSE, "the peer sent a bad response"},
    {HCA_REMOTE_INVALID_REQUEST, "the peer found a request invalid"},
    {HCA_REMOTE_ACCESS_ERROR, "the peer refused an rkey or range"},
    {HCA_REMOTE_OPERATION_ERROR, "the peer could not carry out a request"},
    {HCA_RETRY_EXCEEDED, "retries ran out"},
    {HCA_RNR_RETRY_EXCEEDED, "RNR retries ran out"},
};

void stop_at(Endpoint& ep, const SendEntry& failed)
{
    const u8 status = failed.request.status;
    const char* cause = look_up(kCauses, status, "a send request failed");
    const bool by_key = !failed.injected && (status == HCA_LOCAL_PROTECTION_ERROR || status == HCA_BIND_ERROR);
    log_failure(ep, cause, {.send = &failed, .by_key = by_key});
    ep.move_to(ep.traits.state_after_send_error, cause);
}

}  // namespace

void fetch_sends(Run& run)
{
    Endpoint& ep = run.ep;
    while (!ep.sends.full()) {
        const Fetched fetched = ep.sends.fetch(*ep.queues);
        if (fetched == Fetched::kCorrupt)
            ep.fail("its send ring is corrupt", HCA_EVENT_QP_FATAL);
        if (fetched != Fetched::kRequest)
            return;

        SendEntry& entry = ep.sends[ep.sends.tail() - 1];
        if (!entry.failed())
            entry.request.status = check(ep, entry);
        const Fault fault =
            run.faulty && ep.state() == HCA_RTS ? run.injected(ep.device.faults.send(ep.subject())) : Fault{};
        entry.injected = bool{fault};
        if (fault) [[unlikely]]
            entry.request.status = fault.value;
        if (run.tracing) [[unlikely]]
            env_trace_post(ep.owner, &entry.work(), entry.request.length);
    }
}

SendEntry* next_to_start(Run& run)
{
    SendQueue& sends = run.ep.sends;
    while (run.ep.state() == HCA_RTS) {
        if (!sends.has_waiting())
            fetch_sends(run);
        if (!sends.has_waiting() || run.ep.failed())
            break;
        SendEntry& entry = sends[sends.started()];
        if (entry.failed()) {
            retire_sends(run);
            break;
        }
        if (must_wait(sends, entry) || !run.may_work())
            break;
        if (!entry.is(kLocalOperations | kNop))
            return &entry;

        run.charge();
        // A READ that is done and has not retired is waiting to invalidate its key, and must do that first.
        if (sends[sends.head()].done) {
            run.wait_for_holds();
            break;
        }
        if (!entry.is(kNop) && !change_key(run, entry))
            break;
        entry.done = !entry.failed();
        if (entry.done)
            sends.start();
        retire_sends(run);
    }
    return nullptr;
}

void retire_sends(Run& run)
{
    Endpoint& ep = run.ep;
    while (!ep.sends.empty() && ep.state() < HCA_SQE) {
        SendEntry& entry = ep.sends[ep.sends.head()];
        if (entry.done && entry.work().operation == HCA_READ_INV && !change_key(run, entry))
            return;
        const u8 status = entry.request.status;
        if (status == HCA_SUCCESS && !entry.done)
            return;
        // In SQD a request that has not started stays as it is, bad or not.
        if (!ep.sends.has_started() && ep.state() != HCA_RTS)
            return;
        run.completions.complete_send(status);
        if (status != HCA_SUCCESS && !ep.failed())
            stop_at(ep, entry);
    }
}

void fail_oldest(Run& run, hca_status status)
{
    run.ep.sends.oldest_unfinished().request.status = status;
    retire_sends(run);
}

void fail_oldest_by_nak(Run& run, u8 syndrome)
{
    const auto fail = [&](hca_counter counter, hca_status status) {
        run.count(counter);
        fail_oldest(run, status);
    };
    switch (syndrome) {
    case kNakInvalidRequest:
        return fail(hca_req_remote_invalid_request, HCA_REMOTE_INVALID_REQUEST);
    case kNakRemoteAccess:
        return fail(hca_req_remote_access_errors, HCA_REMOTE_ACCESS_ERROR);
    case kNakRemoteOperation:
        return fail(hca_req_remote_operation_errors, HCA_REMOTE_OPERATION_ERROR);
    default:
        return fail_oldest(run, HCA_BAD_RESPONSE);
    }
}

// An adapter starts the timer when a packet reaches the wire. We can only see whether any is still queued, so the timer
// starts again while one is, and once more afterwards. A queue further on counts too, if other QPs show it.
// A netdev that never sends must still end in an error.
bool timed_out(Run& run)
{
    constexpr u8 kMostExcusedTimeouts = 64;
    RetryBudget& budget = run.ep.budget;
    if (!budget.timeout.expire(run.now)) [[likely]]
        return false;
    const bool queued = env_queued_bytes(run.ep.owner) != 0;
    const bool excused =
        std::exchange(budget.was_queued, queued) || queued || run.ep.path.is_queued(run.now, run.ep.ack_timeout());
    if (excused && budget.excused_timeouts < kMostExcusedTimeouts) {
        ++budget.excused_timeouts;
        budget.timeout.set(run.now + run.ep.ack_timeout());
        return false;
    }
    return true;
}

bool spend_rnr_retry(Run& run)
{
    constexpr u8 kEndlessRnrRetries = 7;
    run.count(hca_rnr_nak_retry_err);
    if (run.ep.budget.rnr_retries == 0) {
        run.count(hca_req_rnr_retries_exceeded);
        fail_oldest(run, HCA_RNR_RETRY_EXCEEDED);
        return false;
    }
    if (run.ep.attr.rnr_retry != kEndlessRnrRetries)
        --run.ep.budget.rnr_retries;
    run.ep.budget.retries = run.ep.attr.retry_cnt;
    return true;
}

bool spend_retry(Run& run)
{
    if (run.ep.budget.retries != 0) {
        --run.ep.budget.retries;
        return true;
    }
    run.count(hca_req_transport_retries_exceeded);
    fail_oldest(run, HCA_RETRY_EXCEEDED);
    return false;
}

bool send_data_packet(Run& run, SendEntry& entry, Psn psn, AckRequest ack_request)
{
    const Endpoint& ep = run.ep;
    const hca_work& work = entry.work();
    const auto index = static_cast<u32>(psn - Psn{entry.first_psn});
    const u32 offset = index * ep.mtu();
    const u32 bytes = min(entry.request.length - offset, ep.mtu());
    const bool last = index + 1 == entry.psn_count;

    Packet packet = ep.packet_for_peer(
        ep.traits.opcode_prefix | data_opcode(work.operation, position_of(index, entry.psn_count)), psn);
    packet.ack_request = ack_request == AckRequest::kYes;
    packet.solicited = last && (work.flags & HCA_SOLICITED) != 0 && work.operation != HCA_WRITE;
    packet.remote = {work.remote_address, entry.request.length, work.rkey};
    packet.immediate = work.immediate;
    packet.invalidate_key = work.invalidate_key;
    packet.srq = work.srq;
    packet.filled = entry.filled && bytes == ep.mtu();

    // A bad SGE anywhere keeps the whole message off the wire.
    const bool readable = index != 0 || last || run.memory.check(buffer_of(ep, entry));
    // The packet before a wait for a page asks for an ACK, or the wait would end in a timeout.
    if (ep.paging.in_use && readable && !last && ep.traits.reliable()) [[unlikely]] {
        const Payload with_next = payload_of(ep, entry, offset, min(entry.request.length - offset, 2 * ep.mtu()));
        packet.ack_request |= run.memory.lacks_page(with_next.buffer, with_next.offset, with_next.length);
    }
    const Sent sent = readable ? run.send(packet, payload_of(ep, entry, offset, bytes)) : Sent::kUnreadable;
    if (sent == Sent::kUnreadable)
        entry.request.status = HCA_LOCAL_PROTECTION_ERROR;
    run.charge(bytes, sent);
    return sent == Sent::kYes;
}

}  // namespace softhca
