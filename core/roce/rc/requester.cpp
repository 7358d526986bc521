// SPDX-License-Identifier: GPL-2.0
// A first transmission and a go-back-N retry are the same code: both send whatever packet `next` names.
#include "core/roce/rc/requester.h"

#include "core/roce/rc/held_packets.h"
#include "core/roce/rc/saved_responses.h"

namespace softhca::roce::rc {
namespace {

// The responses to one READ request come in a burst. On a path that shows no congestion it may be this long.
constexpr u32 kReadRequestBytes = 256 * 1024;
constexpr u32 kReadRequestsInWindow = 4;

Packet rd_atomic_packet(const Connection& connection, const SendEntry& entry, Psn psn, Psn end)
{
    const hca_work& work = entry.work();
    Packet packet = connection.packet(kReadRequest, psn);
    packet.remote = {work.remote_address, entry.length(), work.rkey};
    packet.srq = work.srq;
    switch (work.operation) {
    case HCA_COMPARE_SWAP:
        packet.opcode = kCompareSwap;
        packet.swap_add = work.atomic.swap;
        packet.compare = work.atomic.compare_add;
        break;
    case HCA_FETCH_ADD:
        packet.opcode = kFetchAdd;
        packet.swap_add = work.atomic.compare_add;
        break;
    case HCA_FLUSH:
        packet.opcode = kFlush;
        packet.remote.length = work.flush.length;
        packet.flush_placement = work.flush.placement;
        packet.flush_selectivity = work.flush.selectivity;
        break;
    case HCA_ATOMIC_WRITE:
        packet.opcode = kAtomicWrite;
        break;
    default:
        const u32 offset = offset_of(entry, psn, connection.mtu());
        packet.solicited = offset != 0;
        packet.remote.address += offset;
        packet.remote.length = min(entry.length() - offset, static_cast<u32>(end - psn) * connection.mtu());
    }
    return packet;
}

}  // namespace

void Requester::transmit()
{
    if (sends_.empty())
        return;
    span_ = psn_span(connection_.mtu());
    has_timed_ = false;
    while (!qp_.failed() && !flight_.rnr_timer.running() && room() != 0) {
        flight_.cursor = max(flight_.cursor, sends_.head());
        if (flight_.cursor == sends_.started()) {
            if (!start_next())
                break;
            continue;
        }
        SendEntry& entry = sends_[flight_.cursor];
        if (entry.failed())
            break;
        if (entry.extent().count == 0 || !(flight_.next < end_of(entry)))
            ++flight_.cursor;
        else if (!budget_.may_work() || !(entry.is(kAnsweredOperations) ? send_rd_atomic(entry) : send_data(entry)))
            break;
    }
    sends_.retire();
}

bool Requester::repair(Psn psn)
{
    SendEntry& entry = entry_of(sends_, psn);
    if (entry.failed())
        return false;
    if (!entry.is(kAnsweredOperations))
        return connection_.send_part(entry, psn, AckRequest::kNo);
    return ask_for(entry, psn, flight_.rd_atomics.end_after(psn).value_or(psn + 1), AckRequest::kNo);
}

void Requester::take_over_started()
{
    for (u64 i = sends_.head(); i != sends_.started(); ++i) {
        if (!sends_[i].done())
            flight_.assign(sends_[i], connection_.packets_for(sends_[i].length()));
    }
    flight_.cursor = sends_.head();
    retries_.stop_timer();
}

// How many more PSNs may be in flight, whatever the window.
u32 Requester::room() const
{
    const u32 most = flight_.after_rnr_nak ? 1 : span_;
    return most - min(most, flight_.packets());
}

// How many packets the window allows. Those that are queued behind this request are reckoned at one each.
u32 Requester::allowance(u32 packets)
{
    const u32 wanted = min<u64>(packets + (sends_.tail() - flight_.cursor - 1), room());
    return min(path_.allowance(flight_.packets(), wanted), room());
}

bool Requester::start_next()
{
    SendEntry* entry = sends_.next_to_start();
    if (entry == nullptr)
        return false;
    if (TidRdma* tid = tid_.for_request(*entry)) [[unlikely]] {
        const TidRdma::Start start =
            tid->start(*entry, flight_.idle() ? std::optional{flight_.assigned} : std::nullopt);
        if (start != TidRdma::Start::kDeclined)
            return start == TidRdma::Start::kStarted;
    }
    if (tid_.busy())
        return false;
    const u32 packets = connection_.packets_for(entry->length());
    flight_.assign(*entry, packets,
                   packets <= kMostPaddedPackets && negotiation_.own(negotiation::kPadding) && connection_.batching() &&
                       !path_.congested());
    sends_.start();
    return true;
}

bool Requester::has_credit()
{
    return !flight_.credits.exhausted() || flight_.after_rnr_nak ||
           (flight_.packets() == 0 && flight_.credits.has_waited(path_.rtt()));
}

// An ACK is requested at the end of a message, before a pause, and four times in each cwnd to keep it sliding.
bool Requester::send_data(SendEntry& entry)
{
    const Psn end = end_of(entry);
    const u32 ack_interval = std::bit_floor(path_.cwnd() / 4);
    bool needs_credit = flight_.next == start_of(entry) && entry.is(kUseReceives);
    if (needs_credit && !has_credit())
        return false;
    do {
        const u32 allowed = allowance(end - flight_.next);
        if (allowed == 0)
            return false;
        const Psn after = flight_.next + 1;
        const bool pausing = allowed == 1 || budget_.is_spent_by(connection_.mtu());
        const AckRequest ack_request{after == end || pausing || (after.on_wire() & (ack_interval - 1)) == 0};
        if (!connection_.send_part(entry, flight_.next, ack_request))
            return false;
        if (std::exchange(needs_credit, false))
            flight_.credits.begin_message();
        advance_to(after, ack_request);
        if (pausing)
            break;
        if (end - after > 1 && after == flight_.sent)
            send_middles(entry, min<u64>(end - after - 1, ~after.on_wire() & (ack_interval - 1)));
    } while (flight_.next < end);
    return true;
}

// None of them needs to ask for an ACK, since a packet that can is sure to follow.
void Requester::send_middles(const SendEntry& entry, u32 most)
{
    const u32 mtu = connection_.mtu();
    const Payload rest = sends_.payload_of(entry, offset_of(entry, flight_.next, mtu), 1);
    const u32 allowed = allowance(end_of(entry) - flight_.next);
    if (allowed < 2 || rest.length == 0)
        return;
    const u32 sent =
        connection_.send_middles(rest.buffer, rest.offset, mtu, min(most, allowed - 1), [](u32, DataCrc) {});
    advance_to(flight_.next + sent, AckRequest::kNo);
}

// FLUSH and ATOMIC WRITE count as atomics here. A max_rd_atomic of zero works as one, as it does on hardware.
bool Requester::send_rd_atomic(SendEntry& entry)
{
    const u32 depth = max<u32>(qp_.attr().max_rd_atomic, 1);
    // The peer may have a slot only for each work request. Unless it knows that the parts of a READ belong together,
    // each part therefore waits for the one before.
    const u32 parts = min(depth, negotiation_.own(negotiation::kJoinedReads) ? kMostOverlappingParts : 1);
    const Psn psn = flight_.next;
    const bool overlaps = start_of(entry) < psn && flight_.acknowledged < psn;
    if (flight_.rd_atomics.in_flight() >= (overlaps ? parts : depth))
        return false;
    Psn end = min(psn + read_request_packets(parts), end_of(entry));
    if (psn < flight_.sent) [[unlikely]]
        end = flight_.rd_atomics.end_after(psn).value_or(end);
    if (end - flight_.acknowledged > span_)
        return false;
    const u32 allowed = allowance(end - psn);
    // A READ may take more than it is allowed, but not of the single packet that finds out whether a peer is there.
    if (allowed == 1 && !path_.answered() && psn == flight_.sent)
        end = psn + 1;
    if (allowed == 0 || !ask_for(entry, psn, end, AckRequest::kYes))
        return false;
    flight_.rd_atomics.sent(end);
    advance_to(end, AckRequest::kYes);
    return true;
}

// Asks for the responses from `psn` to `end`. A bad buffer marks the request as failed.
bool Requester::ask_for(SendEntry& entry, Psn psn, Psn end, AckRequest ack_request)
{
    const Buffer buffer = sends_.buffer_of(entry);
    if (!memory_.check(buffer)) {
        entry.fail(HCA_LOCAL_PROTECTION_ERROR);
        return false;
    }
    // A response that has no page to go to would be dropped, and asked for again at once.
    const u32 offset = offset_of(entry, psn, connection_.mtu());
    if (memory_.lacks_page(buffer, offset, min(entry.length() - offset, connection_.mtu())))
        return false;
    Packet packet = rd_atomic_packet(connection_, entry, psn, end);
    packet.ack_request = ack_request == AckRequest::kYes;
    return connection_.send_data(packet, entry.is_inline() ? Payload{.bytes = entry.inline_data()} : Payload{}) ==
           Sent::kYes;
}

u32 Requester::read_request_packets(u32 parts) const
{
    const u32 share = path_.cwnd() / min(parts, kReadRequestsInWindow);
    return min(path_.congested() ? share : max(share, connection_.packets_for(kReadRequestBytes)), span_ / 2);
}

void Requester::advance_to(Psn end, AckRequest ack_request)
{
    if (flight_.next < flight_.sent) [[unlikely]]
        monitor_.count(hca_retransmitted_packets);
    else if (ack_request == AckRequest::kYes && !std::exchange(has_timed_, true) && !flight_.timed.full())
        flight_.timed.push({flight_.next, timers_.now()});
    path_.spend(end - flight_.next);
    flight_.next = end;
    flight_.sent = max(flight_.sent, end);
    retries_.start_timer();
}

}  // namespace softhca::roce::rc
