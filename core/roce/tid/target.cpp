// SPDX-License-Identifier: GPL-2.0
// The initiator owns the generation: any of its control packets may bring a newer one, so a lost RESYNC does no harm.
#include "core/roce/tid/target.h"

namespace softhca::roce::tid {
namespace {

// How many generations the message is ahead of the stream.
s32 lead(const Message& message, const Stream& stream)
{
    return static_cast<std::int16_t>(message.header.generation - stream.generation());
}

}  // namespace

// A request covers the rest of its message, so a bad range is refused before its first byte moves. Fault rules must see
// segments in order, so while there are any, a request that has overtaken another is dropped.
void Target::open(Stream& stream, const Message& message)
{
    const SegmentNumber number = message.segment();
    if (!message.in_sequence || !stream.contains(number))
        return monitor_.count(hca_tid_stale_packets);
    Verdict injected;
    if (monitor_.has_fault_rules() && stream[number].packets == 0 && !stream.is_blocked(number)) [[unlikely]] {
        if (number != stream.horizon())
            return;
        injected = rules_.judge(validator_, connection_, stream, message);
        if (injected.puts_off())
            return put_off(stream, injected);
    }
    const wire::Request& request = message.request;
    Segment* segment = stream.open(number, {request.address, request.remaining, request.rkey});
    if (segment == nullptr)
        return;

    const u32 right = message.of_reads() ? HCA_REMOTE_READ : HCA_REMOTE_WRITE;
    stream.psn = Psn{message.packet.psn};
    segment->buffer = validator_.buffer_at(segment->remote, right);
    if (stream.is_blocked(number))
        return;
    if (!injected.accepted())
        stream.fail(number, injected);
    else if (message.of_reads() && qp_.attr().max_dest_rd_atomic == 0)
        stream.fail(number, Verdict::beyond_max_dest_rd_atomic());
    else if (const Verdict verdict = validator_.check(segment->remote, right); !verdict.accepted())
        stream.fail(number, verdict);
    else if (segment->ends_message())
        monitor_.count(message.of_reads() ? hca_rx_read_requests : hca_rx_write_requests);
}

// The initiator repeats the request in any case. An RNR NAK waits until the segment is the oldest, as it would under
// RC.
void Target::put_off(const Stream& stream, const Verdict& verdict)
{
    if (!stream.empty())
        return;
    rules_.reported();
    monitor_.count(verdict.syndrome == kRnrNak ? hca_tx_rnr_naks : hca_tx_seq_naks);
    if (verdict.syndrome == kRnrNak)
        rnr_nak_owed_ = &stream;
}

void Target::send_rnr_nak(const Stream& stream)
{
    rnr_nak_owed_ = nullptr;
    Framed<wire::Report> headers{stream.header(stream.base(), kRnrNak | qp_.attr().min_rnr_timer), {}};
    headers.header.flags |= wire::kPutOff;
    (void)connection_.send(connection_.packet(wire::kAck, stream.psn), {.bytes = bytes_of(headers)});
}

// If memory is short the request is dropped, and comes again.
void Target::receive(const Message& message)
{
    if (message.is_data() && writes_) [[likely]] {
        writes_->receive(message);
        return;
    }
    const std::optional<u64> nonce = parts_.negotiation.peers(negotiation::kTidRdma);
    if (!nonce)
        return parts_.negotiation.refuse(message.packet);
    if (message.is_request() && message.of_reads() && !reads_)
        reads_ = make<DataSender, Sleep::kForbidden>(parts_, *nonce, wire::kFromTarget | wire::kOfReads).take();
    if (message.is_request() && !message.of_reads() && !writes_)
        writes_ = make<DataReceiver, Sleep::kForbidden>(parts_, *nonce, wire::kFromTarget).take();

    if (message.of_reads() && reads_)
        receive_for_reads(message);
    else if (!message.of_reads() && writes_)
        receive_for_writes(message);
    else
        monitor_.count(hca_tid_stale_packets);
}

void Target::receive_for_writes(const Message& message)
{
    DataReceiver& stream = *writes_;
    const bool is_near = message.segment().is_within(stream.base() - kSlots, stream.base() + kSlots);
    if (lead(message, stream) < 0 || !is_near)
        return monitor_.count(hca_tid_stale_packets);
    if (lead(message, stream) > 0)
        stream.restart(message.header.generation);
    if (message.is_request())
        open(stream, message);
    stream.owe_report();
}

void Target::receive_for_reads(const Message& message)
{
    DataSender& stream = *reads_;
    const SegmentNumber base = message.is_request() ? SegmentNumber{message.request.base} : message.segment();
    const bool is_near = base.is_within(stream.base() - kSlots, stream.base() + kSlots + 1);
    if (lead(message, stream) < 0 || !is_near)
        return monitor_.count(hca_tid_stale_packets);
    if (lead(message, stream) > 0)
        stream.restart(message.header.generation);

    reads_reported_ = false;
    if (message.is_report()) {
        stream.learn(message);
    } else if (!stream.retire_before(base)) {
        monitor_.count(hca_rx_drop_unexpected);
    } else if (message.is_request()) {
        open(stream, message);
        stream.grant_before(message.segment() + 1);
        stream.resume_probing();
    }
}

void Target::transmit()
{
    if (rnr_nak_owed_ != nullptr) [[unlikely]]
        send_rnr_nak(*rnr_nak_owed_);
    if (writes_) {
        writes_->grant();
        if (memory_.uses_paging()) [[unlikely]]
            writes_->retire();
        const Verdict* failure = writes_->failure();
        if (failure != nullptr)
            writes_->owe_report();
        writes_->report();
        if (failure != nullptr && !connection_.stalled())
            return validator_.fail_qp(failure->on(HCA_WRITE));
    }
    if (reads_) {
        reads_->transmit();
        if (reads_reported_)
            return;
        if (const Verdict* failure = reads_->failure())
            refuse_read(*failure);
        else if ((parts_.path.refused() || memory_.awaits_page(Intent::kRead)) && reads_->packets_in_flight() == 0)
            report_on_reads(kRnrNak);
    }
}

void Target::report_on_reads(u8 syndrome)
{
    const Framed<wire::Report> headers{reads_->header(reads_->base(), syndrome), {}};
    reads_reported_ =
        connection_.send(connection_.packet(wire::kAck, reads_->psn), {.bytes = bytes_of(headers)}) == Sent::kYes;
}

// A READ whose region has gone fails this QP, unless the whole segment has been sent once. That may have arrived after
// all, and the application was then right to deregister. A peer that is done ignores the NAK.
void Target::refuse_read(const Verdict& verdict)
{
    report_on_reads(verdict.syndrome);
    if (reads_reported_ && !reads_->has_sent_all_of(reads_->base()))
        validator_.fail_qp(verdict.on(HCA_READ));
}

}  // namespace softhca::roce::tid
