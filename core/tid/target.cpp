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

}  // namespace

// A request covers the rest of its message, so a bad range is refused before its first byte moves. Fault rules must see
// segments in order, so while there are any, a request that has overtaken another is dropped.
void Target::open(Run& run, Stream& stream, const Message& message)
{
    const SegmentNumber number = message.segment();
    if (!message.in_sequence || !stream.holds(number))
        return run.count(hca_tid_stale_packets);
    Verdict injected;
    if (run.faulty && stream[number].packets == 0 && !stream.is_blocked(number)) [[unlikely]] {
        if (number != stream.horizon())
            return;
        injected = rules_.judge(run, stream, message);
        if (injected.puts_off())
            return put_off(run, stream, injected);
    }
    const wire::Request& request = message.request;
    Segment* segment = stream.open(run.ep, number, {request.address, request.remaining, request.rkey});
    if (segment == nullptr)
        return;

    const u32 right = message.of_reads() ? HCA_REMOTE_READ : HCA_REMOTE_WRITE;
    stream.psn = Psn{message.packet.psn};
    segment->buffer = {{&segment->remote, 1}, run.ep.pd, right};
    if (stream.is_blocked(number))
        return;
    if (!injected.accepted())
        stream.fail(number, injected);
    else if (message.of_reads() && run.ep.attr.max_dest_rd_atomic == 0)
        stream.fail(number, Verdict::beyond_max_dest_rd_atomic());
    else if (const Verdict verdict = check_remote(run, segment->remote, right); !verdict.accepted())
        stream.fail(number, verdict);
    else if (segment->ends_message())
        run.count(message.of_reads() ? hca_rx_read_requests : hca_rx_write_requests);
}

// The initiator repeats the request in any case. An RNR NAK waits until the segment is the oldest, as it would under
// RC.
void Target::put_off(Run& run, const Stream& stream, const Verdict& verdict)
{
    if (!stream.empty())
        return;
    rules_.reported();
    run.count(verdict.syndrome == kRnrNak ? hca_tx_rnr_naks : hca_tx_seq_naks);
    if (verdict.syndrome == kRnrNak)
        rnr_nak_owed_ = &stream;
}

void Target::send_rnr_nak(Run& run, const Stream& stream)
{
    rnr_nak_owed_ = nullptr;
    Framed<wire::Report> headers{stream.header(stream.base(), kRnrNak | run.ep.attr.min_rnr_timer), {}};
    headers.header.flags |= wire::kPutOff;
    (void)run.send(run.ep.packet_for_peer(wire::kAck, stream.psn), {.bytes = bytes_of(headers)});
}

// If memory is short the request is dropped, and comes again.
void Target::receive(Run& run, const Message& message)
{
    if (message.is_data() && writes_) [[likely]] {
        writes_->receive(run, message);
        return;
    }
    const std::optional<u64> nonce = negotiation_.peers(negotiation::kTidRdma);
    if (!nonce)
        return negotiation_.refuse(run, message.packet);
    if (message.is_request() && message.of_reads() && !reads_)
        reads_ = make<DataSender, Sleep::kForbidden>(run.ep, *nonce, wire::kFromTarget | wire::kOfReads).take();
    if (message.is_request() && !message.of_reads() && !writes_)
        writes_ = make<DataReceiver, Sleep::kForbidden>(run.ep, *nonce, wire::kFromTarget).take();

    if (message.of_reads() && reads_)
        receive_for_reads(run, message);
    else if (!message.of_reads() && writes_)
        receive_for_writes(run, message);
    else
        run.count(hca_tid_stale_packets);
}

void Target::receive_for_writes(Run& run, const Message& message)
{
    DataReceiver& stream = *writes_;
    const bool is_near = message.segment().is_within(stream.base() - kSlots, stream.base() + kSlots);
    if (lead(message, stream) < 0 || !is_near)
        return run.count(hca_tid_stale_packets);
    if (lead(message, stream) > 0)
        stream.restart(message.header.generation);
    if (message.is_request())
        open(run, stream, message);
    stream.owe_report();
}

void Target::receive_for_reads(Run& run, const Message& message)
{
    DataSender& stream = *reads_;
    const SegmentNumber base = message.is_request() ? SegmentNumber{message.request.base} : message.segment();
    const bool is_near = base.is_within(stream.base() - kSlots, stream.base() + kSlots + 1);
    if (lead(message, stream) < 0 || !is_near)
        return run.count(hca_tid_stale_packets);
    if (lead(message, stream) > 0)
        stream.restart(run, message.header.generation);

    reads_reported_ = false;
    if (message.is_report()) {
        stream.learn(run, message);
    } else if (!stream.retire_before(base)) {
        run.count(hca_rx_drop_unexpected);
    } else if (message.is_request()) {
        open(run, stream, message);
        stream.grant_before(message.segment() + 1);
        stream.resume_probing(run.now);
    }
}

void Target::transmit(Run& run)
{
    if (rnr_nak_owed_ != nullptr) [[unlikely]]
        send_rnr_nak(run, *rnr_nak_owed_);
    if (writes_) {
        writes_->grant(run);
        if (run.ep.paging.in_use) [[unlikely]]
            writes_->retire(run);
        const Verdict* failure = writes_->failure();
        if (failure != nullptr)
            writes_->owe_report();
        writes_->report(run);
        if (failure != nullptr && !run.writer.stalled())
            return fail_responder(run, failure->on(HCA_WRITE));
    }
    if (reads_) {
        reads_->transmit(run);
        if (reads_reported_)
            return;
        if (const Verdict* failure = reads_->failure())
            refuse_read(run, *failure);
        else if ((run.ep.path.refused() || run.ep.paging.reading.pending()) && reads_->packets_in_flight() == 0)
            report_on_reads(run, kRnrNak);
    }
}

void Target::report_on_reads(Run& run, u8 syndrome)
{
    const Framed<wire::Report> headers{reads_->header(reads_->base(), syndrome), {}};
    reads_reported_ =
        run.send(run.ep.packet_for_peer(wire::kAck, reads_->psn), {.bytes = bytes_of(headers)}) == Sent::kYes;
}

// A READ whose region has gone fails this QP, unless the whole segment has been sent once. That may have arrived after
// all, and the application was then right to deregister. A peer that is done ignores the NAK.
void Target::refuse_read(Run& run, const Verdict& verdict)
{
    report_on_reads(run, verdict.syndrome);
    if (reads_reported_ && !reads_->has_sent_all_of(reads_->base()))
        fail_responder(run, verdict.on(HCA_READ));
}

Instant Target::deadline() const
{
    return min(writes_ ? writes_->deadline() : kNever, reads_ ? reads_->deadline() : kNever);
}

void Target::stop()
{
    writes_ = {};
    reads_ = {};
    rules_ = {};
    rnr_nak_owed_ = nullptr;
}

}  // namespace softhca::tid
