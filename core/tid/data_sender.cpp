// SPDX-License-Identifier: GPL-2.0
// Every data packet carries a stamp, which is its time of sending, and reports echo the newest that has arrived. A
// packet is lost if it is still missing when a later one has been there for longer than the path's reordering
// tolerance.
#include "core/tid/data_sender.h"

namespace softhca::tid {
namespace {

constexpr u32 kNoPacket = wire::kMostSegmentPackets;
constexpr u32 kCwndStep = 8;
constexpr u32 kLongestAckInterval = 128;
// After these, only the initiator's own timers keep a silent connection going.
constexpr u8 kMostProbes = 6;

}  // namespace

bool DataSender::learn(Run& run, const Message& message)
{
    const SegmentNumber reported_base = message.segment();
    const SegmentNumber old_base = base_;
    const u32 was_in_flight = in_flight_;
    if (!retire_before(reported_base)) {
        run.count(hca_rx_drop_unexpected);
        return false;
    }
    grant_before(reported_base + message.report.granted);

    u32 found_after_all = 0;
    for (u32 nth = 0; nth < message.report.granted; ++nth) {
        if (!holds(reported_base + nth))
            continue;
        const PacketSet arrived = message.arrivals(nth);
        in_flight_ -= progress(reported_base + nth).flying.remove_all(arrived);
        found_after_all += progress(reported_base + nth).lost.remove_all(arrived);
    }
    path_.delivered(was_in_flight - in_flight_, kCwndStep);
    note_echo(run.now, message.report);
    loss_check_.set(run.now);
    // A grant that is made again is no progress, or a path that carried no data would be tried for ever.
    const bool new_grant = furthest_granted_ < granted_;
    if (new_grant)
        furthest_granted_ = granted_;
    return base_ != old_base || new_grant || in_flight_ != was_in_flight || found_after_all != 0;
}

bool DataSender::retire_before(SegmentNumber number)
{
    if (!(base_ < number))
        return true;
    if (horizon_ < number)
        return false;
    for (SegmentNumber n = base_; n != number; ++n) {
        if (!has_sent_all_of(n))
            return false;
    }
    while (base_ != number) {
        Progress& done = progress(base_);
        in_flight_ -= done.flying.remove_all(PacketSet{done.flying});
        done.lost = {};
        done.sent = 0;
        retire_base();
    }
    return true;
}

void DataSender::grant_before(SegmentNumber number)
{
    if (granted_ < number && holds(number - 1))
        granted_ = number;
}

void DataSender::note_echo(Instant now, const wire::Report& report)
{
    const Stamp echo = widen(report.echo);
    if (echo > last_stamp_ || echo < echo_)
        return;
    if (std::exchange(duplicates_, report.duplicates) != report.duplicates)
        path_.resent_needlessly(now);
    if (echo == echo_)
        return;
    echo_ = echo;
    echo_heard_at_ = now;
    path_.sample(now - min(now, Instant{echo * wire::kStampNanoseconds}));
    resume_probing(now);
}

void DataSender::resume_probing(Instant now)
{
    probes_ = 0;
    probe_.set(now + path_.probe_delay());
}

void DataSender::restart(Run& run, u16 generation)
{
    generation_ = generation;
    granted_ = base_;
    if (in_flight_ != 0 && path_.back_off(run.now))
        run.count(hca_tid_congestion_events);
    for (Progress& each : progress_) {
        for (u32 i = each.flying.next(0); i != kNoPacket; i = each.flying.next(i + 1))
            each.lost.add(i);
        each.flying = {};
    }
    in_flight_ = 0;
}

void DataSender::find_losses(Run& run)
{
    u32 most_in_a_row = 0;
    Nanoseconds next_due = kForever;
    const Nanoseconds tolerance = path_.reordering_tolerance();
    for (SegmentNumber number = base_; number != horizon_; ++number) {
        Progress& each = progress(number);
        u32 in_a_row = 0;
        Stamp previous = 0;
        for (u32 i = each.flying.next(0); i != kNoPacket; i = each.flying.next(i + 1)) {
            const Stamp stamp = widen(each.stamps[i]);
            if (stamp >= echo_)
                continue;
            const Nanoseconds trailing = (echo_ - stamp) * wire::kStampNanoseconds + (run.now - echo_heard_at_);
            if (trailing < tolerance) {
                next_due = min(next_due, tolerance - trailing);
                continue;
            }
            in_a_row = i != 0 && each.lost.has(i - 1) && previous < stamp ? in_a_row + 1 : 1;
            most_in_a_row = max(most_in_a_row, in_a_row);
            previous = stamp;
            each.flying.remove(i);
            each.lost.add(i);
            --in_flight_;
        }
    }
    loss_check_.set(run.now + next_due);
    if (most_in_a_row == 0)
        return;
    run.trace_retry("TID loss", psn.on_wire());
    if (path_.lost(run.now, most_in_a_row))
        run.count(hca_tid_congestion_events);
}

void DataSender::transmit(Run& run)
{
    if (loss_check_.expire(run.now))
        find_losses(run);
    const bool was_idle = in_flight_ == 0;
    for (SegmentNumber number = base_; number != granted_ && number != horizon_ && !is_blocked(number); ++number) {
        if (!send_segment(run, number))
            break;
    }
    if (in_flight_ == 0)
        probe_.clear();
    else if (was_idle)
        resume_probing(run.now);
    else if (probe_.expire(run.now))
        send_probe(run);
}

// Repairs go before new packets. False if nothing more can be sent now.
[[gnu::flatten]] bool DataSender::send_segment(Run& run, SegmentNumber number)
{
    Progress& each = progress(number);
    for (u32 index = each.lost.next(0); index != kNoPacket;) {
        const u32 next = each.lost.next(index + 1);
        if (!send_packet(run, number, index, AckRequest{next == kNoPacket}))
            return false;
        run.count(hca_tid_retransmitted_packets);
        each.lost.remove(index);
        index = next;
    }
    for (const u32 packets = (*this)[number].packets; each.sent != packets; ++each.sent) {
        if (!send_packet(run, number, each.sent, AckRequest{each.sent + 1 == packets}))
            return false;
    }
    return true;
}

bool DataSender::send_packet(Run& run, SegmentNumber number, u32 index, AckRequest ack_request)
{
    if (in_flight_ >= path_.cwnd() || !run.may_work())
        return false;
    const Segment& segment = (*this)[number];
    const u32 bytes = segment.bytes_in_packet(index, run.ep.mtu());
    const u8 write_opcode = index + 1 == segment.packets ? wire::kWriteDataLast : wire::kWriteData;
    Packet packet = run.ep.packet_for_peer(at_target() ? u8{wire::kReadResponse} : write_opcode, psn);
    packet.ack_request = ack_request == AckRequest::kYes || in_flight_ + 1 == path_.cwnd() ||
                         since_ack_request_ >= min(path_.cwnd() / 4, kLongestAckInterval);

    const u32 stamp = next_stamp(run.now);
    const Framed<wire::Data> headers{header(number), {stamp, horizon_.low_half(), static_cast<u16>(index)}};
    const Sent sent =
        run.send(packet, {bytes_of(headers), segment.buffer, segment.offset + index * run.ep.mtu(), bytes});
    run.charge(bytes);
    if (sent == Sent::kUnreadable)
        fail(number, Verdict::denied());
    if (sent != Sent::kYes)
        return false;

    run.count(hca_tid_tx_packets);
    since_ack_request_ = packet.ack_request ? 0 : since_ack_request_ + 1;
    progress(number).flying.add(index);
    progress(number).stamps[index] = stamp;
    ++in_flight_;
    return true;
}

// A probe has no data, and a newer stamp than any data packet. When a report echoes that stamp, every packet that it
// does not list can be taken for lost. That is how the loss of the last packets is noticed without a timeout.
void DataSender::send_probe(Run& run)
{
    Packet packet = run.ep.packet_for_peer(at_target() ? wire::kReadResponse : wire::kWriteData, psn);
    packet.ack_request = true;
    const Framed<wire::Data> headers{header(base_), {next_stamp(run.now), horizon_.low_half(), 0}};
    (void)run.send(packet, {.bytes = bytes_of(headers)});
    if (++probes_ < kMostProbes)
        probe_.set(run.now + (path_.probe_delay() << probes_));
}

u32 DataSender::next_stamp(Instant now)
{
    last_stamp_ = max(last_stamp_ + 1, now.since_boot / wire::kStampNanoseconds);
    return static_cast<u32>(last_stamp_);
}

}  // namespace softhca::tid
