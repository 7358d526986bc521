// SPDX-License-Identifier: GPL-2.0
// Packets land out of order, yet memory ends up as RC would leave it: two segments that might overlap are never
// granted together, and a message's last bytes are written when all earlier segments are whole.
#include "core/roce/tid/data_receiver.h"

namespace softhca::roce::tid {
namespace {

constexpr Nanoseconds kGrantLife = 1000 * kMillisecond;
// The sender will soon take a reordered packet for lost, so its arrival is reported this soon, without an AckReq.
constexpr Nanoseconds kLateReportDelay = 100 * kMicrosecond;

// Two keys can open the same memory at different addresses.
bool may_overlap(const Segment& a, const Segment& b)
{
    const std::span<const Sge> first = a.buffer.sges;
    const std::span<const Sge> second = b.buffer.sges;
    if (first.data() == second.data())
        return false;
    if (first.size() != 1 || second.size() != 1 || first[0].key != second[0].key)
        return true;
    const u64 distance = (second[0].address + b.offset) - (first[0].address + a.offset);
    return distance < a.bytes || -distance < b.bytes;
}

}  // namespace

void DataReceiver::grant()
{
    if (lapse_.expire()) {
        monitor_.count(hca_tid_grant_timeouts);
        end_grants();
        lapsed_ = true;
    }
    lacks_page_ = false;
    while (!lapsed_ && granted_ != horizon_ && !is_blocked(granted_) && is_free_of_overlap(granted_) &&
           keeps_its_region(granted_) && has_pages(granted_)) {
        if (!take_flow())
            return;
        if (granted_ == base_)
            lapse_.start(kGrantLife);
        ++granted_;
        // A READ's request is its grant.
        grants_changed_ = at_target();
        if (grants_changed_)
            owe_report();
    }
    if (std::exchange(claiming_, false))
        flows_.withdraw(claim_);
}

bool DataReceiver::is_free_of_overlap(SegmentNumber number) const
{
    for (SegmentNumber earlier = base_; earlier != number; ++earlier) {
        if (may_overlap((*this)[earlier], (*this)[number]))
            return false;
    }
    return true;
}

// A key that was invalidated and registered again does not revive a grant.
bool DataReceiver::keeps_its_region(SegmentNumber number)
{
    if (!at_target())
        return true;
    const Buffer& buffer = (*this)[number].buffer;
    std::optional<u32>& incarnation = progress(number).incarnation;
    const Region* region = memory_.find_key(Key{buffer.sges[0].key}, buffer.pd, buffer.rights);
    if (region == nullptr || incarnation.value_or(region->incarnation) != region->incarnation) {
        fail(number, Verdict::denied());
        return false;
    }
    incarnation = region->incarnation;
    return true;
}

bool DataReceiver::has_pages(SegmentNumber number)
{
    const Segment& segment = (*this)[number];
    lacks_page_ = memory_.lacks_page(segment.buffer, segment.offset, segment.bytes);
    return !lacks_page_;
}

bool DataReceiver::take_flow()
{
    const bool was_claiming = std::exchange(claiming_, !flows_.acquire(claim_));
    if (claiming_ && !was_claiming)
        monitor_.count(hca_tid_flow_waits);
    return !claiming_;
}

void DataReceiver::end_grants()
{
    if (std::exchange(claiming_, false))
        flows_.withdraw(claim_);
    flows_.release(base_.distance_to(granted_));
    granted_ = base_;
    lapse_.stop();
}

void DataReceiver::restart(u16 generation)
{
    end_grants();
    generation_ = generation;
    lapsed_ = false;
    owe_report();
}

[[gnu::flatten]] bool DataReceiver::receive(const Message& message)
{
    if (message.packet.ack_request)
        owe_report();
    const SegmentNumber number = message.segment();
    const u32 index = message.data.index;
    const bool is_probe = message.rest.empty();
    const bool is_retired = number.is_within(base_ - kSlots, base_);
    const bool is_granted = number.is_within(base_, granted_) && !is_blocked(number);
    // A probe for a segment that we never opened gets no echo. With one, the sender would send that segment for ever.
    const bool is_known = is_probe ? number < horizon_ : is_retired || is_granted;
    if (message.header.generation != generation_ || !is_known) {
        monitor_.count(hca_tid_stale_packets);
        return false;
    }
    const Segment& segment = (*this)[number];
    if (is_granted && !is_probe &&
        (index >= segment.packets || message.rest.size() != segment.bytes_in_packet(index, connection_.mtu()))) {
        monitor_.count(hca_rx_drop_malformed);
        return false;
    }

    note_stamp(message.data.stamp);
    if (is_probe)
        return false;
    if (is_retired || progress(number).arrived.has(index)) {
        monitor_.count(hca_tid_duplicate_packets);
        ++duplicates_;
        return false;
    }
    const Placed placed = keeps_its_region(number) ? place(number, index, message.rest) : Placed::kRefused;
    if (placed != Placed::kYes) [[unlikely]] {
        if (placed == Placed::kRefused)
            fail(number, Verdict::denied());
        else if (placed == Placed::kParked)
            connection_.put_back();
        else
            monitor_.count(hca_rx_drop_page_fault);
        return false;
    }
    monitor_.count(hca_tid_rx_packets);
    lapse_.start(kGrantLife);
    progress(number).arrived.add(index);
    if (++progress(number).count == segment.packets) {
        owe_report();
        retire();
    }
    return true;
}

// Reports echo the newest stamp that has arrived. Stamps wrap in minutes, so after a silence any stamp counts as
// newest.
void DataReceiver::note_stamp(u32 stamp)
{
    if (!echo_at_ || static_cast<s32>(echo_ - stamp) < 0 || timers_.now() - *echo_at_ > kGrantLife) {
        echo_ = stamp;
        echo_at_ = timers_.now();
    } else if (report_due_ == kNever) {
        report_due_ = timers_.now() + kLateReportDelay;
    }
}

Placed DataReceiver::place(SegmentNumber number, u32 index, std::span<const u8> data)
{
    const Segment& segment = (*this)[number];
    if (index + 1 == segment.packets && segment.ends_message()) {
        Progress& each = progress(number);
        each.ending_bytes = min(data.size(), each.ending.size());
        copy_bytes(each.ending.data(), data.last(each.ending_bytes).data(), each.ending_bytes);
        data = data.first(data.size() - each.ending_bytes);
    }
    return memory_.write(segment.buffer, segment.offset + index * connection_.mtu(), data);
}

[[gnu::noinline]] void DataReceiver::retire()
{
    while (base_ != granted_ && !is_blocked(base_) && progress(base_).count == (*this)[base_].packets) {
        const Segment& segment = (*this)[base_];
        const auto ending = std::span{progress(base_).ending}.first(progress(base_).ending_bytes);
        const u32 offset = segment.offset + segment.bytes - ending.size();
        const Placed placed =
            keeps_its_region(base_) ? memory_.write(segment.buffer, offset, ending, Ending::kYes) : Placed::kRefused;
        if (placed == Placed::kParked || placed == Placed::kDropped)
            return;
        owe_report();
        if (placed == Placed::kRefused)
            return fail(base_, Verdict::denied());
        progress(base_) = {};
        retire_base();
        flows_.release(1);
    }
    if (base_ == granted_)
        lapse_.stop();
}

void DataReceiver::report()
{
    if (timers_.now() < report_due_)
        return timers_.wake_by(report_due_);
    struct Body {
        wire::Report report;
        std::array<wire::Arrivals, wire::kSlots> arrivals;
    };
    const u8 granted = base_.distance_to(granted_);
    u8 syndrome = claiming_ || lacks_page_ ? kRnrNak : 0;
    if (failure() != nullptr)
        syndrome = failure()->syndrome;
    Framed<Body> headers{header(base_, at_target() ? syndrome : 0),
                         {{echo_, horizon_.low_half(), duplicates_, granted}}};
    headers.header.flags |= lapsed_ ? wire::kLapsed : 0;
    for (u32 nth = 0; nth < granted; ++nth) {
        const auto& words = progress(base_ + nth).arrived.words;
        headers.body.arrivals[nth] = {words[0], words[1], words[2], words[3]};
    }

    const bool answers_request = at_target() && (grants_changed_ || syndrome != 0);
    const Packet packet = connection_.packet(answers_request ? wire::kWriteResponse : wire::kAck, psn);
    const u32 bytes = sizeof(Framed<wire::Report>) + granted * sizeof(wire::Arrivals);
    if (connection_.send(packet, {.bytes = bytes_of(headers).first(bytes)}) != Sent::kYes)
        return;
    report_due_ = kNever;
    grants_changed_ = false;
}

}  // namespace softhca::roce::tid
