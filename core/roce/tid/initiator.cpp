// SPDX-License-Identifier: GPL-2.0
// Two timers drive recovery. A short one repeats requests, and spends no retry. The QP's Local ACK Timeout spends one,
// and starts a new generation.
#include "core/roce/tid/initiator.h"

namespace softhca::roce::tid {
namespace {

constexpr Nanoseconds kFirstRepeat = 4 * kMillisecond;
constexpr u8 kMostRepeatDoublings = 7;

}  // namespace

// Null if memory is short.
Stream* Initiator::stream_for(const SendEntry& entry)
{
    const u64 nonce = parts_.negotiation.own(negotiation::kTidRdma).value_or(0);
    if (entry.is(kReads)) {
        if (!reads_)
            reads_ = make<DataReceiver, Sleep::kForbidden>(parts_, nonce, wire::kOfReads).take();
        return reads_.get();
    }
    if (!writes_)
        writes_ = make<DataSender, Sleep::kForbidden>(parts_, nonce, 0).take();
    return writes_.get();
}

// A bad buffer is left to ordinary RC to report.
TidRdma::Start Initiator::start(const SendEntry& entry, std::optional<Psn> psn)
{
    Stream* stream = stream_for(entry);
    if (stream == nullptr || !memory_.check(sends_.buffer_of(entry)))
        return TidRdma::Start::kDeclined;
    if (!psn)
        return TidRdma::Start::kLater;
    if (!busy()) {
        active_ = stream;
        stream->psn = *psn;
        answered_ = false;
        completed_ = asked_ = confirmed_ = stream->base();
        progress();
    }
    cut();
    if (active_ != stream || cutting_ || !stream->contains(stream->horizon()))
        return TidRdma::Start::kLater;
    cutting_ = sends_.started();
    cut_bytes_ = 0;
    sends_.start();
    monitor_.count(entry.is(kReads) ? hca_tid_read_requests : hca_tid_write_requests);
    return TidRdma::Start::kStarted;
}

bool Initiator::refused(const wire::Header& header)
{
    if (answered_ || !active_->contains({header.segment}))
        return false;
    rest();
    cutting_.reset();
    writes_ = {};
    reads_ = {};
    return true;
}

void Initiator::rest()
{
    active_ = nullptr;
    ask_again_.stop();
    retries_.stop_timer();
}

void Initiator::cut()
{
    while (cutting_) {
        const SendEntry& entry = sends_[*cutting_];
        const Sge remote{entry.work().remote_address + cut_bytes_, entry.length() - cut_bytes_, entry.work().rkey};
        Segment* segment = active_->open(active_->horizon(), remote);
        if (segment == nullptr)
            return;
        segment->buffer = sends_.buffer_of(entry);
        segment->offset = cut_bytes_;
        segment->request = *cutting_;
        cut_bytes_ += segment->bytes;
        if (segment->ends_message())
            cutting_.reset();
    }
}

void Initiator::receive(const Message& message)
{
    const Stream* stream = message.of_reads() ? static_cast<Stream*>(reads_.get()) : writes_.get();
    if (stream != nullptr && message.is_data())
        on_read_data(message);
    else if (stream != nullptr && stream == active_ && message.header.generation == stream->generation())
        on_report(message);
    else
        monitor_.count(hca_tid_stale_packets);
}

void Initiator::on_read_data(const Message& message)
{
    if (!reads_->receive(message))
        return;
    answered_ = true;
    confirm(message.data.horizon);
    progress();
    complete_retired();
}

void Initiator::on_report(const Message& message)
{
    const u8 syndrome = message.header.syndrome;
    answered_ = true;
    if ((message.header.flags & wire::kPutOff) != 0) [[unlikely]]
        return on_put_off(message);
    if (!reading()) {
        generation_heard_ = true;
        const bool advanced = writes_->learn(message);
        confirm(message.report.horizon);
        peer_starved_ = is_rnr_nak(syndrome) && message.report.granted == 0;
        if (advanced) {
            progress();
        } else if (peer_starved_) {
            retries_.refill();
            retries_.restart_timer();
        }
        complete_retired();
    }
    if (reading() && is_rnr_nak(syndrome))
        path_.note_queued();
    if (!busy() || qp_.failed() || message.segment() != active_->base() || active_->empty())
        return;
    if (!is_ack(syndrome) && !is_rnr_nak(syndrome))
        retries_.give_up(syndrome);
    else if ((message.header.flags & wire::kLapsed) != 0)
        resync("TID grant timeout");
}

void Initiator::on_put_off(const Message& message)
{
    if (message.segment() != active_->base() || !retries_.spend_rnr())
        return;
    const Nanoseconds delay = max(rnr_delay(message.header.syndrome), kFirstRepeat);
    ask_again_.start(delay);
    retries_.restart_timer(delay);
}

void Initiator::confirm(u16 horizon)
{
    const u16 more = horizon - confirmed_.low_half();
    if (more == 0 || more > confirmed_.distance_to(active_->horizon()))
        return;
    confirmed_ = confirmed_ + more;
    repeats_ = 0;
    ask_again_later();
}

// The timer that repeats requests is put off only if the target has had them all. Data for earlier segments says
// nothing about a later request, which may have been lost.
void Initiator::progress()
{
    retries_.refill();
    retries_.restart_timer();
    if (!(confirmed_ < asked_)) {
        repeats_ = 0;
        ask_again_later();
    }
}

void Initiator::ask_again_later()
{
    ask_again_.start(min(kFirstRepeat << repeats_, retries_.timeout() / 2));
}

void Initiator::complete_retired()
{
    if (completed_ == active_->base())
        return;
    for (; completed_ != active_->base(); ++completed_) {
        if (const Segment& segment = (*active_)[completed_]; segment.ends_message())
            sends_[segment.request].finish();
    }
    if (active_->empty() && !cutting_)
        rest();
    sends_.retire();
}

void Initiator::transmit()
{
    if (reading() && memory_.uses_paging()) [[unlikely]] {
        reads_->retire();
        complete_retired();
    }
    if (busy()) {
        cut();
        expire();
        if (qp_.failed())
            return;
        send_requests();
    }
    if (writes_)
        writes_->transmit();
    if (reads_)
        reads_->report();
    const bool held_back = path_.refused() || memory_.awaits_page(Intent::kRead);
    if (busy() && !reading() && held_back && packets_in_flight() == 0)
        path_.note_queued();
    if (busy() && active_->failure() != nullptr)
        sends_.fail_oldest(HCA_LOCAL_PROTECTION_ERROR);
}

void Initiator::expire()
{
    if (reading()) {
        reads_->grant();
        if (reads_->lapsed())
            resync("TID grant timeout");
    }
    if (ask_again_.expire()) {
        // If the target has had every request, the latest is repeated all the same, to draw a report.
        asked_ = confirmed_ < asked_ ? confirmed_ : asked_ - 1;
        repeats_ = min<u8>(repeats_ + 1, kMostRepeatDoublings);
        ask_again_later();
    }
    if (!retries_.timed_out())
        return;
    retries_.restart_timer();
    if (reading() && reads_->starved())
        return;
    monitor_.count(hca_local_ack_timeout_err);
    if (!retries_.spend())
        return;
    resync("timeout");
}

void Initiator::resync(const char* cause)
{
    monitor_.count(hca_tid_resyncs);
    monitor_.trace_retry(cause, active_->psn.on_wire());
    const u16 generation = active_->generation() + 1;
    if (reading()) {
        reads_->restart(generation);
        reads_->grant();
    } else if (std::exchange(generation_heard_, false)) {
        writes_->restart(generation);
    }
    resync_owed_ = true;
    asked_ = active_->base();
}

void Initiator::send_requests()
{
    const Stream& stream = *active_;
    if (resync_owed_) {
        const wire::Header header = stream.header(stream.base());
        if (connection_.send(connection_.packet(wire::kResync, stream.psn), {.bytes = bytes_of(header)}) != Sent::kYes)
            return;
        resync_owed_ = false;
    }
    const Packet packet = connection_.packet(reading() ? wire::kReadRequest : wire::kWriteRequest, stream.psn);
    const SegmentNumber end = reading() ? stream.granted() : stream.horizon();
    if (asked_ < stream.base())
        asked_ = stream.base();
    for (; asked_ < end; ++asked_) {
        const Sge& remote = stream[asked_].remote;
        const Framed<wire::Request> headers{stream.header(asked_),
                                            {remote.address, remote.key, remote.length, stream.base().value}};
        if (connection_.send(packet, {.bytes = bytes_of(headers)}) != Sent::kYes)
            return;
    }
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

}  // namespace softhca::roce::tid
