// SPDX-License-Identifier: GPL-2.0
// The initiator owns the generation: any of its control packets may bring a newer one, so a lost RESYNC does no harm.
#include "core/tid/target.h"

namespace softhca::tid {
namespace {

// How many generations the message is ahead of the stream.
s32 lead(const Message& message, const Stream& stream)
{
    return static_cast<std::int16_t>(message.header.generation - stream.generation());
}

// A request covers the rest of its message, so a bad range is refused before its first byte moves.
void open(Run& run, Stream& stream, const Message& message, bool in_sequence)
{
    const u32 number = message.header.segment;
    if (!in_sequence || !stream.holds(number))
        return run.count(hca_tid_stale_packets);
    const wire::Request& request = message.request;
    Segment* segment = stream.open(run.qp, number, {request.address, request.remaining, request.rkey});
    if (segment == nullptr)
        return;

    const u32 right = message.of_reads() ? HCA_REMOTE_READ : HCA_REMOTE_WRITE;
    stream.psn = Psn{message.packet.psn};
    segment->buffer = {{&segment->remote, 1}, run.qp.pd, right};
    if (message.of_reads() && run.qp.attr.max_dest_rd_atomic == 0)
        stream.fail(number, Verdict::beyond_max_dest_rd_atomic());
    else if (const Verdict verdict = check_remote(run, segment->remote, right); !verdict.accepted())
        stream.fail(number, verdict);
    else if (segment->ends_message())
        run.count(message.of_reads() ? hca_rx_read_requests : hca_rx_write_requests);
}

}  // namespace

// If memory is short the request is dropped, and comes again.
void Target::receive(Run& run, const Message& message, bool in_sequence)
{
    if (message.is_data() && writes_) [[likely]] {
        writes_->receive(run, message);
        return;
    }
    const std::optional<u64> nonce = negotiation_.peers();
    if (!nonce)
        return run.count(hca_rx_drop_unexpected);
    if (message.is_request() && message.of_reads() && !reads_)
        reads_ = make<DataSender, false>(run.qp, *nonce, wire::kFromTarget | wire::kOfReads);
    if (message.is_request() && !message.of_reads() && !writes_)
        writes_ = make<DataReceiver, false>(run.qp, *nonce, wire::kFromTarget);

    if (message.of_reads() && reads_)
        receive_for_reads(run, message, in_sequence);
    else if (!message.of_reads() && writes_)
        receive_for_writes(run, message, in_sequence);
    else
        run.count(hca_tid_stale_packets);
}

void Target::receive_for_writes(Run& run, const Message& message, bool in_sequence)
{
    DataReceiver& stream = *writes_;
    const bool is_near = message.header.segment - (stream.base() - wire::kSlots) < 2 * wire::kSlots;
    if (lead(message, stream) < 0 || !is_near)
        return run.count(hca_tid_stale_packets);
    if (lead(message, stream) > 0)
        stream.restart(message.header.generation);
    if (message.is_request())
        open(run, stream, message, in_sequence);
    stream.owe_report();
}

void Target::receive_for_reads(Run& run, const Message& message, bool in_sequence)
{
    DataSender& stream = *reads_;
    const u32 base = message.is_request() ? message.request.base : message.header.segment;
    const bool is_near = base - (stream.base() - wire::kSlots) <= 2 * wire::kSlots;
    if (lead(message, stream) < 0 || !is_near)
        return run.count(hca_tid_stale_packets);
    if (lead(message, stream) > 0)
        stream.restart(run, message.header.generation);

    read_refusal_sent_ = false;
    if (message.is_report()) {
        stream.learn(run, message);
    } else if (!stream.retire_before(base)) {
        run.count(hca_rx_drop_unexpected);
    } else if (message.is_request()) {
        open(run, stream, message, in_sequence);
        stream.grant_before(message.header.segment + 1);
        stream.resume_probing(run.now);
    }
}

void Target::transmit(Run& run)
{
    if (writes_) {
        writes_->grant(run);
        const Verdict* failure = writes_->failure();
        if (failure != nullptr)
            writes_->owe_report();
        writes_->report(run);
        if (failure != nullptr && !run.writer.stalled())
            return fail_responder(run, *failure);
    }
    if (reads_) {
        reads_->transmit(run);
        if (const Verdict* failure = reads_->failure(); failure != nullptr && !read_refusal_sent_)
            refuse_read(run, *failure);
    }
}

// The peer may have had all of a segment that was sent once, and its owner is then free to take the region away.
// So that fails the request, if it is still waiting, but not this QP.
void Target::refuse_read(Run& run, const Verdict& verdict)
{
    const Framed<wire::Report> headers{reads_->header(reads_->base(), verdict.syndrome), {}};
    if (run.send(run.qp.packet_for_peer(wire::kAck, reads_->psn), {.bytes = bytes_of(headers)}) != Sent::kYes)
        return;
    read_refusal_sent_ = true;
    if (!reads_->has_sent_all_of(reads_->base()))
        fail_responder(run, verdict);
}

Nanoseconds Target::deadline() const
{
    return min(writes_ ? writes_->deadline() : kNever, reads_ ? reads_->deadline() : kNever);
}

void Target::stop()
{
    writes_ = {};
    reads_ = {};
}

}  // namespace softhca::tid
