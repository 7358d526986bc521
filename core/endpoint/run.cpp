// SPDX-License-Identifier: GPL-2.0
// Sending a packet and taking a receive, with the faults that may be injected into each.
#include "core/endpoint/run.h"

namespace softhca {

Run::Run(Endpoint& endpoint, const hca_run& given)
    : ep(endpoint), now{given.now}, tracing(given.tracing), would_overtake(given.would_overtake),
      faulty(ep.device.faults.armed()), counters(ep.counters, given.counters),
      scratch_(*static_cast<Scratch*>(given.scratch)), budget_(given.send_budget),
      receive_budget_(given.receive_budget), vector(given.vectors_are_cheap),
      memory(ep.device.keys, ep.serial, ep.key_refusal, ep.paging, now),
      writer({ep.owner, ep.next_ip_id, ep.outgoing_seeds, ep.device.batching, tracing}, vector, counters),
      completions(ep, scratch_.completions, counters, tracing)
{
}

[[gnu::flatten]] Sent Run::send(const Packet& packet, const Payload& payload)
{
    if (rules_see(packet)) [[unlikely]] {
        if (const Fault fault = injected(ep.device.faults.outgoing(ep.subject(), packet.opcode)))
            return send_with_fault(packet, payload, fault);
    }
    return build(packet, payload);
}

Sent Run::build(const Packet& packet, const Payload& payload)
{
    const TrainWriter::RunningCrc running{payload.sealing.seal != nullptr};
    if (!writer.open(packet, payload.bytes.size() + payload.length, running))
        return Sent::kLater;
    if (!payload.bytes.empty())
        writer.append(payload.bytes.data(), payload.bytes.size());
    const u32 crc_before = writer.crc();
    const auto append = [&](std::span<const u8> piece) { writer.append(piece.data(), piece.size()); };
    const Reached reached = memory.for_each_piece(payload.buffer, payload.offset, payload.length, append);
    if (reached != Reached::kYes) [[unlikely]]
        return reached == Reached::kAbsent ? Sent::kAbsent : Sent::kUnreadable;
    if (Seal* seal = payload.sealing.seal) {
        if (payload.sealing.use == Sealing::Use::kRecord)
            *seal = {crc_before, writer.crc()};
        else if (!matches(*seal, payload.length))
            return Sent::kChanged;
    }
    writer.close();
    return Sent::kYes;
}

// The CRC is of the copy in the packet, since the memory may change at any moment.
[[gnu::noinline]] bool Run::matches(const Seal& seal, u32 bytes)
{
    return crc32(vector.for_bytes(bytes), seal.before, writer.last_appended(bytes), bytes) == seal.after;
}

// The packet travels in a train of its own, which is then spoiled. One that is dropped is sealed all the same.
[[gnu::noinline]] Sent Run::send_with_fault(const Packet& packet, const Payload& payload, Fault fault)
{
    if (fault.action == Action::kDrop && payload.sealing.seal == nullptr)
        return Sent::kYes;
    writer.flush();
    const Sent sent = build(packet, payload);
    if (sent != Sent::kYes)
        return sent;
    if (fault.action == Action::kDrop)
        writer.discard();
    if (fault.action == Action::kDuplicate)
        (void)build(packet, payload);
    if (fault.action == Action::kCorrupt)
        writer.corrupt_last();
    writer.flush(fault.action == Action::kDelay ? fault.value : 0);
    return Sent::kYes;
}

bool Run::take_receive()
{
    if (ep.receive.holding())
        return true;
    const Fetched fetched = ep.receive.fetch(*ep.queues, ep.srq);
    if (fetched == Fetched::kCorrupt)
        ep.fail("its receive ring is corrupt", HCA_EVENT_QP_FATAL);
    else if (fetched == Fetched::kNothing)
        count(hca_out_of_buffer);
    else if (const Fault fault = faulty ? injected(ep.device.faults.receive(ep.subject())) : Fault{})
        ep.receive.request().status = fault.value;
    return fetched == Fetched::kRequest;
}

}  // namespace softhca
