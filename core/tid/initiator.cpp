// SPDX-License-Identifier: GPL-2.0
// Two timers drive recovery. A short one repeats requests, and spends no retry. The QP's Local ACK Timeout spends one,
// and starts a new generation.
#include "core/tid/initiator.h"

namespace softhca::tid {
namespace {

constexpr Nanoseconds kFirstRepeat = 4 * kMillisecond;
constexpr u8 kMostRepeatDoublings = 7;

}  // namespace

// False leaves the request to ordinary RC, which also reports a bad buffer. Grants cost a round trip, and a switch
// between the two protocols drains the pipe. So it is used only when the device is told to.
bool Initiator::prepare(Run& run, const SendEntry& entry)
{
    const u8 operation = entry.work().operation;
    if (operation != HCA_WRITE && operation != HCA_READ)
        return false;
    const std::optional<u64> nonce = negotiation_.own(negotiation::kTidRdma);
    if (!nonce) {
        negotiation_.revive(run.now);
        return false;
    }
    if (!run.ep.device.tid_always)
        return false;
    if (operation == HCA_WRITE && !writes_)
        writes_ = make<DataSender, Sleep::kForbidden>(run.ep, *nonce, 0).take();
    if (operation == HCA_READ && !reads_)
        reads_ = make<DataReceiver, Sleep::kForbidden>(run.ep, *nonce, wire::kOfReads).take();
    return (operation == HCA_WRITE ? bool{writes_} : bool{reads_}) && run.memory.check(buffer_of(run.ep, entry));
}

bool Initiator::start(Run& run, Psn psn)
{
    SendQueue& sends = run.ep.sends;
    const bool is_read = sends[sends.started()].is(kReads);
    Stream& stream = is_read ? static_cast<Stream&>(*reads_) : *writes_;
    if (!busy()) {
        active_ = &stream;
        stream.psn = psn;
        answered_ = false;
        completed_ = asked_ = confirmed_ = stream.base();
        progress(run);
    }
    cut(run.ep);
    if (active_ != &stream || cutting_ || !stream.holds(stream.horizon()))
        return false;
    cutting_ = sends.started();
    cut_bytes_ = 0;
    sends.start();
    run.count(is_read ? hca_tid_read_requests : hca_tid_write_requests);
    return true;
}

void Initiator::refused(const wire::Header& header)
{
    disowned_ |= busy() && !answered_ && active_->holds({header.segment});
}

void Initiator::stop()
{
    disowned_ = false;
    active_ = nullptr;
    cutting_.reset();
    writes_ = {};
    reads_ = {};
}

void Initiator::cut(const Endpoint& ep)
{
    while (cutting_) {
        const SendEntry& entry = ep.sends[*cutting_];
        const Sge remote{entry.work().remote_address + cut_bytes_, entry.request.length - cut_bytes_,
                         entry.work().rkey};
        Segment* segment = active_->open(ep, active_->horizon(), remote);
        if (segment == nullptr)
            return;
        segment->buffer = buffer_of(ep, entry);
        segment->offset = cut_bytes_;
        segment->request = *cutting_;
        cut_bytes_ += segment->bytes;
        if (segment->ends_message())
            cutting_.reset();
    }
}

void Initiator::receive(Run& run, const Message& message)
{
    const Stream* stream = message.of_reads() ? static_cast<Stream*>(reads_.get()) : writes_.get();
    if (stream != nullptr && message.is_data())
        on_read_data(run, message);
    else if (stream != nullptr && stream == active_ && message.header.generation == stream->generation())
        on_report(run, message);
    else
        run.count(hca_tid_stale_packets);
}

void Initiator::on_read_data(Run& run, const Message& message)
{
    if (!reads_->receive(run, message))
        return;
    answered_ = true;
    confirm(run, message.data.horizon);
    progress(run);
    complete_retired(run);
}

void Initiator::on_report(Run& run, const Message& message)
{
    const u8 syndrome = message.header.syndrome;
    answered_ = true;
    if ((message.header.flags & wire::kPutOff) != 0) [[unlikely]]
        return on_put_off(run, message);
    if (!reading()) {
        generation_heard_ = true;
        const bool advanced = writes_->learn(run, message);
        confirm(run, message.report.horizon);
        peer_starved_ = is_rnr_nak(syndrome) && message.report.granted == 0;
        if (advanced) {
            progress(run);
        } else if (peer_starved_) {
            run.ep.budget.refill(run.ep.attr);
            run.ep.budget.timeout.set(run.now + run.ep.ack_timeout());
        }
        complete_retired(run);
    }
    if (reading() && is_rnr_nak(syndrome))
        run.ep.budget.was_queued = true;
    if (!busy() || run.ep.failed() || message.segment() != active_->base() || active_->empty())
        return;
    if (!is_ack(syndrome) && !is_rnr_nak(syndrome))
        fail_oldest_by_nak(run, syndrome);
    else if ((message.header.flags & wire::kLapsed) != 0)
        resync(run, "TID grant timeout");
}

void Initiator::on_put_off(Run& run, const Message& message)
{
    if (message.segment() != active_->base() || !spend_rnr_retry(run))
        return;
    const Nanoseconds delay = max(rnr_delay(message.header.syndrome), kFirstRepeat);
    ask_again_.set(run.now + delay);
    run.ep.budget.timeout.set(run.now + delay + run.ep.ack_timeout());
}

void Initiator::confirm(Run& run, u16 horizon)
{
    const u16 more = horizon - confirmed_.low_half();
    if (more == 0 || more > confirmed_.distance_to(active_->horizon()))
        return;
    confirmed_ = confirmed_ + more;
    repeats_ = 0;
    ask_again_later(run);
}

// The timer that repeats requests is put off only if the target has had them all. Data for earlier segments says
// nothing about a later request, which may have been lost.
void Initiator::progress(Run& run)
{
    run.ep.budget.refill(run.ep.attr);
    run.ep.budget.timeout.set(run.now + run.ep.ack_timeout());
    if (!(confirmed_ < asked_)) {
        repeats_ = 0;
        ask_again_later(run);
    }
}

void Initiator::ask_again_later(Run& run)
{
    ask_again_.set(run.now + min(kFirstRepeat << repeats_, run.ep.ack_timeout() / 2));
}

void Initiator::complete_retired(Run& run)
{
    if (completed_ == active_->base())
        return;
    for (; completed_ != active_->base(); ++completed_) {
        if (const Segment& segment = (*active_)[completed_]; segment.ends_message())
            run.ep.sends[segment.request].done = true;
    }
    if (active_->empty() && !cutting_) {
        active_ = nullptr;
        run.ep.budget.timeout.clear();
    }
    retire_sends(run);
}

void Initiator::transmit(Run& run)
{
    if (reading() && run.ep.paging.in_use) [[unlikely]] {
        reads_->retire(run);
        complete_retired(run);
    }
    if (busy()) {
        cut(run.ep);
        expire(run);
        if (run.ep.failed())
            return;
        send_requests(run);
    }
    if (writes_)
        writes_->transmit(run);
    if (reads_)
        reads_->report(run);
    const bool held_back = run.ep.path.refused() || run.ep.paging.reading.pending();
    if (busy() && !reading() && held_back && packets_in_flight() == 0)
        run.ep.budget.was_queued = true;
    if (busy() && active_->failure() != nullptr)
        fail_oldest(run, HCA_LOCAL_PROTECTION_ERROR);
}

void Initiator::expire(Run& run)
{
    if (reading()) {
        reads_->grant(run);
        if (reads_->lapsed())
            resync(run, "TID grant timeout");
    }
    if (ask_again_.expire(run.now)) {
        // If the target has had every request, the latest is repeated all the same, to draw a report.
        asked_ = confirmed_ < asked_ ? confirmed_ : asked_ - 1;
        repeats_ = min<u8>(repeats_ + 1, kMostRepeatDoublings);
        ask_again_later(run);
    }
    if (!timed_out(run))
        return;
    run.ep.budget.timeout.set(run.now + run.ep.ack_timeout());
    if (reading() && reads_->starved())
        return;
    run.count(hca_local_ack_timeout_err);
    if (!spend_retry(run))
        return;
    resync(run, "timeout");
}

void Initiator::resync(Run& run, const char* cause)
{
    run.count(hca_tid_resyncs);
    run.trace_retry(cause, active_->psn.on_wire());
    const u16 generation = active_->generation() + 1;
    if (reading()) {
        reads_->restart(generation);
        reads_->grant(run);
    } else if (std::exchange(generation_heard_, false)) {
        writes_->restart(run, generation);
    }
    resync_owed_ = true;
    asked_ = active_->base();
}

void Initiator::send_requests(Run& run)
{
    const Stream& stream = *active_;
    if (resync_owed_) {
        const wire::Header header = stream.header(stream.base());
        if (run.send(run.ep.packet_for_peer(wire::kResync, stream.psn), {.bytes = bytes_of(header)}) != Sent::kYes)
            return;
        resync_owed_ = false;
    }
    const Packet packet = run.ep.packet_for_peer(reading() ? wire::kReadRequest : wire::kWriteRequest, stream.psn);
    const SegmentNumber end = reading() ? stream.granted() : stream.horizon();
    if (asked_ < stream.base())
        asked_ = stream.base();
    for (; asked_ < end; ++asked_) {
        const Sge& remote = stream[asked_].remote;
        const Framed<wire::Request> headers{stream.header(asked_),
                                            {remote.address, remote.key, remote.length, stream.base().value}};
        if (run.send(packet, {.bytes = bytes_of(headers)}) != Sent::kYes)
            return;
    }
}

Instant Initiator::deadline() const
{
    const Instant streams = min(writes_ ? writes_->deadline() : kNever, reads_ ? reads_->deadline() : kNever);
    return busy() ? min(streams, ask_again_.at()) : streams;
}

void Initiator::report(struct hca_qp_report& report) const
{
    if (reading()) {
        report.waiting_for = reads_->starved() ? "a TID flow" : "TID data";
        return;
    }
    report.packets_in_flight = writes_->packets_in_flight();
    if (writes_->granted() != writes_->base())
        report.waiting_for = "a TID ACK";
    else
        report.waiting_for = peer_starved_ ? "a TID flow at the peer" : "a TID grant";
}

}  // namespace softhca::tid
