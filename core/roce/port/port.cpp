// SPDX-License-Identifier: GPL-2.0
// Building a packet, with the faults that may be injected into it.
#include "core/roce/port/port.h"

namespace softhca::roce {

static_assert(sizeof(TrainReader::Bounce) <= sizeof(Transport::Scratch));

Port::Session::Session(Port& port, const hca_run& conditions, Transport::Scratch& scratch)
    : port_(port), vector_(conditions.vectors_are_cheap),
      writer_({port.qp_.owner(), port.next_ip_id_, port.outgoing_seeds_, port.batching_, conditions.tracing}, vector_,
              port.monitor_.counters()),
      bounce_(reinterpret_cast<TrainReader::Bounce&>(scratch)), would_overtake_(conditions.would_overtake)
{
    port.session_ = this;
}

Port::Session::~Session()
{
    writer_.flush();
    if (writer_.stalled())
        port_.budget_.try_later();
    if (writer_.has_sent())
        port_.budget_.note_progress();
    port_.session_ = nullptr;
}

[[gnu::flatten]] Sent Port::send(const Packet& packet, const Payload& payload, CrcUse use)
{
    if (const Fault fault = inject(Site::kPacketOut, packet)) [[unlikely]]
        return send_with_fault(packet, payload, use, fault);
    return build(packet, payload, use);
}

Sent Port::build(const Packet& packet, const Payload& payload, CrcUse use)
{
    TrainWriter& writer = session_->writer_;
    if (!writer.open(packet, payload.bytes.size() + payload.length, TrainWriter::RunningCrc{use.crc != nullptr}))
        return Sent::kLater;
    if (!payload.bytes.empty())
        writer.append(payload.bytes.data(), payload.bytes.size());
    const u32 crc_before = writer.crc();
    const auto append = [&](std::span<const u8> piece) { writer.append(piece.data(), piece.size()); };
    const Reached reached = memory_.for_each_piece(payload.buffer, payload.offset, payload.length, append);
    if (reached != Reached::kYes) [[unlikely]]
        return reached == Reached::kAbsent ? Sent::kAbsent : Sent::kUnreadable;
    if (use.crc != nullptr) {
        if (use.purpose == CrcUse::kRecord)
            *use.crc = {crc_before, writer.crc()};
        else if (!matches(*use.crc, payload.length))
            return Sent::kChanged;
    }
    writer.close();
    return Sent::kYes;
}

// The CRC is of the copy in the packet, since the memory may change at any moment.
[[gnu::noinline]] bool Port::matches(const DataCrc& recorded, u32 bytes)
{
    return crc32(session_->vector_.for_bytes(bytes), recorded.before, session_->writer_.last_appended(bytes), bytes) ==
           recorded.after;
}

// The packet travels in a train of its own, which is then spoiled. One that is dropped still has its CRC recorded.
[[gnu::noinline]] Sent Port::send_with_fault(const Packet& packet, const Payload& payload, CrcUse use, Fault fault)
{
    if (fault.action == Action::kDrop && use.crc == nullptr)
        return Sent::kYes;
    TrainWriter& writer = session_->writer_;
    writer.flush();
    const Sent sent = build(packet, payload, use);
    if (sent != Sent::kYes)
        return sent;
    if (fault.action == Action::kDrop)
        writer.discard();
    if (fault.action == Action::kDuplicate)
        (void)build(packet, payload, use);
    if (fault.action == Action::kCorrupt)
        writer.corrupt_last();
    writer.flush(fault.action == Action::kDelay ? fault.value : 0);
    return Sent::kYes;
}

}  // namespace softhca::roce
