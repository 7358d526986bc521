// SPDX-License-Identifier: GPL-2.0
// Every data packet carries a stamp for the loss detector, and reports say which packets have arrived.
#include "core/roce/tid/data_sender.h"

namespace softhca::roce::tid {
namespace {

constexpr u32 kNoPacket = wire::kMostSegmentPackets;
constexpr u32 kLongestAckInterval = 128;
static_assert(wire::kStampNanoseconds == LossDetector::kStampUnit);

}  // namespace

bool DataSender::learn(const Message& message)
{
    const SegmentNumber reported_base = message.segment();
    const SegmentNumber old_base = base_;
    const u32 was_in_flight = in_flight_;
    if (!retire_before(reported_base)) {
        monitor_.count(hca_rx_drop_unexpected);
        return false;
    }
    grant_before(reported_base + message.report.granted);

    u32 found_after_all = 0;
    for (u32 nth = 0; nth < message.report.granted; ++nth) {
        if (!contains(reported_base + nth))
            continue;
        const PacketSet arrived = message.arrivals(nth);
        in_flight_ -= progress(reported_base + nth).flying.remove_all(arrived);
        found_after_all += progress(reported_base + nth).lost.remove_all(arrived);
    }
    path_.delivered(was_in_flight - in_flight_);
    if (detector_.hear(message.report.echo, message.report.duplicates))
        resume_probing();
    loss_check_.start(0);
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
    if (granted_ < number && contains(number - 1))
        granted_ = number;
}

void DataSender::restart(u16 generation)
{
    generation_ = generation;
    granted_ = base_;
    if (in_flight_ != 0 && path_.back_off(Congestion::kGoBackN))
        monitor_.count(hca_tid_congestion_events);
    for (Progress& each : progress_) {
        for (u32 i = each.flying.next(0); i != kNoPacket; i = each.flying.next(i + 1))
            each.lost.add(i);
        each.flying = {};
    }
    in_flight_ = 0;
}

void DataSender::find_losses()
{
    Losses losses;
    for (SegmentNumber number = base_; number != horizon_; ++number) {
        Progress& each = progress(number);
        u32 in_a_row = 0;
        LossDetector::Stamp previous = 0;
        for (u32 i = each.flying.next(0); i != kNoPacket; i = each.flying.next(i + 1)) {
            const LossDetector::Stamp stamp = detector_.widen(each.stamps[i]);
            if (const Instant lost_at = detector_.lost_at(stamp); timers_.now() < lost_at) {
                loss_check_.set(min(loss_check_.end(), lost_at));
                continue;
            }
            in_a_row = i != 0 && each.lost.has(i - 1) && previous < stamp ? in_a_row + 1 : 1;
            losses = {losses.packets + 1, max(losses.most_in_a_row, in_a_row)};
            previous = stamp;
            each.flying.remove(i);
            each.lost.add(i);
            --in_flight_;
        }
    }
    if (losses.packets == 0)
        return;
    monitor_.trace_retry("TID loss", psn.on_wire());
    if (path_.lost(losses))
        monitor_.count(hca_tid_congestion_events);
}

void DataSender::transmit()
{
    if (loss_check_.expire())
        find_losses();
    const bool was_idle = in_flight_ == 0;
    for (SegmentNumber number = base_; number != granted_ && number != horizon_ && !is_blocked(number); ++number) {
        if (!send_segment(number))
            break;
    }
    if (in_flight_ == 0)
        detector_.stop_probing();
    else if (was_idle)
        resume_probing();
    else if (detector_.probe_due())
        send_probe();
}

// Repairs go before new packets. False if nothing more can be sent now.
[[gnu::flatten]] bool DataSender::send_segment(SegmentNumber number)
{
    Progress& each = progress(number);
    for (u32 index = each.lost.next(0); index != kNoPacket;) {
        const u32 next = each.lost.next(index + 1);
        if (!send_packet(number, index, AckRequest{next == kNoPacket}))
            return false;
        monitor_.count(hca_tid_retransmitted_packets);
        each.lost.remove(index);
        index = next;
    }
    for (const u32 packets = (*this)[number].packets; each.sent != packets; ++each.sent) {
        if (!send_packet(number, each.sent, AckRequest{each.sent + 1 == packets}))
            return false;
    }
    return true;
}

bool DataSender::send_packet(SegmentNumber number, u32 index, AckRequest ack_request)
{
    const u32 allowance = budget_.may_work() ? path_.allowance(in_flight_, wire::kMostSegmentPackets) : 0;
    if (allowance == 0)
        return false;
    const Segment& segment = (*this)[number];
    const u32 bytes = segment.bytes_in_packet(index, connection_.mtu());
    const u8 write_opcode = index + 1 == segment.packets ? wire::kWriteDataLast : wire::kWriteData;
    Packet packet = connection_.packet(at_target() ? u8{wire::kReadResponse} : write_opcode, psn);
    packet.ack_request = ack_request == AckRequest::kYes || allowance == 1 ||
                         since_ack_request_ >= min(path_.cwnd() / 4, kLongestAckInterval);

    const u32 stamp = detector_.next_stamp();
    const Framed<wire::Data> headers{header(number), {stamp, horizon_.low_half(), static_cast<u16>(index)}};
    const Sent sent = connection_.send_data(
        packet, {bytes_of(headers), segment.buffer, segment.offset + index * connection_.mtu(), bytes});
    if (sent == Sent::kUnreadable)
        fail(number, Verdict::denied());
    if (sent != Sent::kYes)
        return false;

    monitor_.count(hca_tid_tx_packets);
    since_ack_request_ = packet.ack_request ? 0 : since_ack_request_ + 1;
    progress(number).flying.add(index);
    progress(number).stamps[index] = stamp;
    ++in_flight_;
    path_.spend(1);
    return true;
}

void DataSender::send_probe()
{
    Packet packet = connection_.packet(at_target() ? wire::kReadResponse : wire::kWriteData, psn);
    packet.ack_request = true;
    const Framed<wire::Data> headers{header(base_), {detector_.next_stamp(), horizon_.low_half(), 0}};
    if (connection_.send(packet, {.bytes = bytes_of(headers)}) == Sent::kYes)
        monitor_.count(hca_tx_probes);
}

}  // namespace softhca::roce::tid
