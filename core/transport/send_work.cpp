// SPDX-License-Identifier: GPL-2.0
// Checks on send requests, fences, local operations and completion in order.
#include "core/transport/send_work.h"

namespace softhca {
namespace {

// Works out the request's length, too.
hca_status check(const Endpoint& qp, SendEntry& entry)
{
    SendRequest& request = entry.request;
    if (!entry.is(operations_of(qp.type)))
        return HCA_LOCAL_OPERATION_ERROR;
    if (entry.is(kLocalOperations | Operations{HCA_FLUSH})) {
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

    const u64 length = total_length(entry.sges());
    if (length > qp.port.limits.max_message_bytes || (entry.is(kAtomics) && length < sizeof(u64)))
        return HCA_LOCAL_LENGTH_ERROR;
    request.length = entry.is(kAtomics) ? sizeof(u64) : length;
    return HCA_SUCCESS;
}

bool uses_key(const SendEntry& entry, u32 key)
{
    for (const Sge& sge : entry.sges()) {
        if (key_index(sge.key) == key_index(key))
            return true;
    }
    return false;
}

// A fence waits for earlier responses, and on a local operation for everything. An invalidation also waits for
// whatever might have to read the region again for a retry.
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
        if (invalidates && uses_key(earlier, entry.work().invalidate_key))
            return true;
    }
    return false;
}

bool run_locally(Run& run, const hca_work& work)
{
    KeyTable& keys = run.memory.keys_unheld();
    if (work.operation == HCA_FAST_REG)
        return keys.fast_register(run.qp.accessor(), work);
    if (work.operation == HCA_BIND)
        return keys.bind(run.qp.accessor(), work);
    return keys.invalidate(run.qp.accessor(), work.invalidate_key);
}

const char* describe(u8 status)
{
    switch (status) {
    case HCA_LOCAL_LENGTH_ERROR:
        return "a send request had a bad length";
    case HCA_LOCAL_OPERATION_ERROR:
        return "a send request was malformed";
    case HCA_LOCAL_PROTECTION_ERROR:
        return "a send request had a bad lkey or range";
    case HCA_BIND_ERROR:
        return "a bind, registration or invalidation was refused";
    case HCA_BAD_RESPONSE:
        return "the peer sent a bad response";
    case HCA_REMOTE_INVALID_REQUEST:
        return "the peer found a request invalid";
    case HCA_REMOTE_ACCESS_ERROR:
        return "the peer refused an rkey or range";
    case HCA_REMOTE_OPERATION_ERROR:
        return "the peer could not carry out a request";
    case HCA_RETRY_EXCEEDED:
        return "retries ran out";
    case HCA_RNR_RETRY_EXCEEDED:
        return "RNR retries ran out";
    default:
        return "a send request failed";
    }
}

}  // namespace

Operations operations_of(hca_qp_type type)
{
    constexpr Operations kDatagramSends{HCA_SEND, HCA_SEND_IMM};
    if (type == HCA_QP_RC)
        return kAllOperations;
    return type == HCA_QP_UC ? kDatagramSends | kWrites | kLocalOperations : kDatagramSends;
}

void fetch_sends(Run& run)
{
    Endpoint& qp = run.qp;
    while (!qp.sends.full()) {
        const Fetched fetched = qp.sends.fetch(*qp.rings);
        if (fetched == Fetched::kCorrupt)
            qp.fail("its send ring is corrupt", HCA_EVENT_QP_FATAL);
        if (fetched != Fetched::kRequest)
            return;

        SendEntry& entry = qp.sends[qp.sends.tail() - 1];
        if (!entry.failed())
            entry.request.status = check(qp, entry);
        if (run.faulty && qp.state() == HCA_RTS) [[unlikely]] {
            if (const Fault fault = run.injected(qp.port.faults.send(qp.qpn)))
                entry.request.status = fault.value;
        }
        if (run.tracing) [[unlikely]]
            env_trace_post(qp.owner, &entry.work(), entry.request.length);
    }
}

SendEntry* next_to_start(Run& run)
{
    SendQueue& sends = run.qp.sends;
    while (run.qp.state() == HCA_RTS) {
        if (!sends.has_waiting())
            fetch_sends(run);
        if (!sends.has_waiting() || run.qp.failed())
            break;
        SendEntry& entry = sends[sends.started()];
        if (entry.failed()) {
            retire_sends(run);
            break;
        }
        if (must_wait(sends, entry) || !run.may_work())
            break;
        if (!entry.is(kLocalOperations))
            return &entry;

        run.charge();
        if (run_locally(run, entry.work())) {
            entry.done = true;
            sends.start();
        } else {
            entry.request.status = HCA_BIND_ERROR;
        }
        retire_sends(run);
    }
    return nullptr;
}

void retire_sends(Run& run)
{
    Endpoint& qp = run.qp;
    while (!qp.sends.empty() && qp.state() < HCA_SQE) {
        SendEntry& entry = qp.sends[qp.sends.head()];
        if (entry.done && entry.work().operation == HCA_READ_INV && !run_locally(run, entry.work()))
            entry.request.status = HCA_BIND_ERROR;
        const u8 status = entry.request.status;
        if (status == HCA_SUCCESS && !entry.done)
            return;
        // In SQD a request that has not started stays as it is, bad or not.
        if (!qp.sends.has_started() && qp.state() != HCA_RTS)
            return;
        run.completions.complete_send(status);
        if (status != HCA_SUCCESS && !qp.failed())
            qp.move_to(qp.type == HCA_QP_RC ? HCA_ERR : HCA_SQE, describe(status));
    }
}

bool send_data_packet(Run& run, SendEntry& entry, Psn psn, bool ack_request)
{
    const Endpoint& qp = run.qp;
    const hca_work& work = entry.work();
    const auto index = static_cast<u32>(psn - Psn{entry.first_psn});
    const u32 offset = index * qp.mtu();
    const u32 bytes = min(entry.request.length - offset, qp.mtu());
    const bool last = index + 1 == entry.psn_count;
    const u8 service = qp.type == HCA_QP_RC ? kReliable : kUnreliable;

    Packet packet = qp.packet_for_peer(service | data_opcode(work.operation, index == 0, last), psn);
    packet.ack_request = ack_request;
    packet.solicited = last && (work.flags & HCA_SOLICITED) != 0 && work.operation != HCA_WRITE;
    packet.remote = {work.remote_address, entry.request.length, work.rkey};
    packet.immediate = work.immediate;
    packet.invalidate_key = work.invalidate_key;

    // A bad SGE anywhere keeps the whole message off the wire.
    const bool readable = index != 0 || last || run.memory.check(buffer_of(qp, entry));
    const Sent sent = readable ? run.send(packet, payload_of(qp, entry, offset, bytes)) : Sent::kUnreadable;
    if (sent == Sent::kUnreadable)
        entry.request.status = HCA_LOCAL_PROTECTION_ERROR;
    run.charge(bytes);
    return sent == Sent::kYes;
}

}  // namespace softhca
