// SPDX-License-Identifier: GPL-2.0
// Sending a packet and taking a receive, with the faults that may be injected into each.
#include "core/transport/run.h"

namespace softhca {

Run::Run(Endpoint& endpoint, const hca_run& given)
    : qp(endpoint), now(given.now), tracing(given.tracing), faulty(qp.port.faults.armed()),
      tally(qp.counters, given.counters), scratch_(*static_cast<Scratch*>(given.scratch)), budget_(given.send_budget),
      memory(qp.port.keys, qp.serial), writer({qp.owner, qp.next_ip_id, qp.port.batching, tracing}, vector, tally),
      completions(qp, scratch_.completions, tally, tracing)
{
}

[[gnu::flatten]] Sent Run::send(const Packet& packet, const Payload& payload)
{
    if (rules_see(packet)) [[unlikely]] {
        if (const Fault fault = injected(qp.port.faults.outgoing(qp.qpn, packet.opcode)))
            return send_with_fault(packet, payload, fault);
    }
    return build(packet, payload);
}

Sent Run::build(const Packet& packet, const Payload& payload)
{
    if (!writer.open(packet, payload.bytes.size() + payload.length))
        return Sent::kLater;
    if (!payload.bytes.empty())
        writer.append(payload.bytes.data(), payload.bytes.size());
    const auto append = [&](std::span<const u8> piece) { writer.append(piece.data(), piece.size()); };
    if (!memory.for_each_piece(payload.buffer, payload.offset, payload.length, append))
        return Sent::kUnreadable;
    writer.close();
    return Sent::kYes;
}

// The packet travels in a train of its own, which is then spoiled.
[[gnu::noinline]] Sent Run::send_with_fault(const Packet& packet, const Payload& payload, Fault fault)
{
    if (fault.action == Action::kDrop)
        return Sent::kYes;
    writer.flush();
    const Sent sent = build(packet, payload);
    if (sent != Sent::kYes)
        return sent;
    if (fault.action == Action::kDuplicate)
        (void)build(packet, payload);
    if (fault.action == Action::kCorrupt)
        writer.corrupt_last();
    writer.flush(fault.action == Action::kDelay ? fault.value : 0);
    return Sent::kYes;
}

void Run::trace_retry(const char* cause, u32 psn) const
{
    if (tracing) [[unlikely]]
        env_trace_retry(qp.owner, cause, psn);
}

Fault Run::injected(Fault fault) const
{
    if (fault)
        count(hca_injected_faults);
    return fault;
}

bool Run::take_receive()
{
    if (qp.receives.holding())
        return true;
    const Fetched fetched = qp.receives.fetch(*qp.rings);
    if (fetched == Fetched::kCorrupt)
        qp.fail("its receive ring is corrupt", HCA_EVENT_QP_FATAL);
    else if (fetched == Fetched::kNothing)
        count(hca_out_of_buffer);
    else if (const Fault fault = faulty ? injected(qp.port.faults.receive(qp.qpn)) : Fault{})
        qp.receives.request().status = fault.value;
    return fetched == Fetched::kRequest;
}

}  // namespace softhca
