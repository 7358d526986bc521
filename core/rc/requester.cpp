// SPDX-License-Identifier: GPL-2.0
// A first transmission and a go-back-N retry are the same code: both send whatever packet `next` names.
#include "core/rc/requester.h"

#include "core/rc/saved_responses.h"

namespace softhca::rc {
namespace {

// The responses to one READ request come in a burst. On a path that has shown no congestion it may be this long.
constexpr u32 kReadRequestBytes = 256 * 1024;
constexpr u32 kReadRequestsInWindow = 4;

Packet rd_atomic_packet(const Endpoint& ep, const SendEntry& entry, Psn psn, Psn end)
{
    const hca_work& work = entry.work();
    Packet packet = ep.packet_for_peer(kReadRequest, psn);
    packet.remote = {work.remote_address, entry.request.length, work.rkey};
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
        const u32 offset = offset_of(ep, entry, psn);
        packet.solicited = offset != 0;
        packet.remote.address += offset;
        packet.remote.length = min(entry.request.length - offset, static_cast<u32>(end - psn) * ep.mtu());
    }
    return packet;
}

class Requester {
public:
    Requester(Run& run, InFlight& flight, tid::Initiator& tid, RequestFeatures features)
        : run_(run), ep_(run.ep), flight_(flight), tid_(tid), features_(features)
    {
    }

    void transmit()
    {
        SendQueue& sends = ep_.sends;
        if (sends.empty())
            return;
        while (!ep_.failed() && !flight_.rnr_timer.armed() && room() != 0) {
            flight_.cursor = max(flight_.cursor, sends.head());
            if (flight_.cursor == sends.started()) {
                if (!start_next())
                    break;
                continue;
            }
            SendEntry& entry = sends[flight_.cursor];
            if (entry.failed())
                break;
            if (entry.psn_count == 0 || !(flight_.next < end_of(entry)))
                ++flight_.cursor;
            else if (!run_.may_work() || !(entry.is(kAnsweredOperations) ? send_rd_atomic(entry) : send_data(entry)))
                break;
        }
        retire_sends(run_);
    }

private:
    // How many more PSNs may be in flight, whatever the window.
    u32 room() const
    {
        const u32 most = flight_.after_rnr_nak ? 1 : span_;
        return most - min(most, flight_.packets());
    }

    // How many packets the window allows. Those that are queued behind this request are reckoned at one each.
    u32 allowance(u32 packets)
    {
        const u32 wanted = min<u64>(packets + (ep_.sends.tail() - flight_.cursor - 1), room());
        return min(ep_.path.allowance(run_.now, flight_.packets(), wanted), room());
    }

    // Ordinary and TID requests are never in flight together, which keeps them in order.
    bool start_next()
    {
        SendEntry* entry = next_to_start(run_);
        if (entry == nullptr)
            return false;
        if (tid_.suits(run_, *entry))
            return flight_.idle() && tid_.start(run_, flight_.assigned);
        if (tid_.busy())
            return false;
        flight_.assign(*entry, ep_);
        entry->filled = features_.pads && entry->psn_count <= kMostFilledPackets && !ep_.path.congested(run_.now);
        ep_.sends.start();
        return true;
    }

    bool has_credit()
    {
        return !flight_.credits.exhausted() || flight_.after_rnr_nak ||
               (flight_.packets() == 0 && flight_.credits.has_waited(run_));
    }

    // An ACK is requested at the end of a message, before a pause, and four times in each cwnd to keep it sliding.
    bool send_data(SendEntry& entry)
    {
        const Psn end = end_of(entry);
        const u32 ack_interval = std::bit_floor(ep_.path.cwnd() / 4);
        bool needs_credit = flight_.next == Psn{entry.first_psn} && entry.is(kUseReceives);
        if (needs_credit && !has_credit())
            return false;
        do {
            const u32 allowed = allowance(end - flight_.next);
            if (allowed == 0)
                return false;
            const Psn after = flight_.next + 1;
            const bool pausing = allowed == 1 || run_.is_spent_by(ep_.mtu());
            const AckRequest ack_request{after == end || pausing || (after.on_wire() & (ack_interval - 1)) == 0};
            if (!send_data_packet(run_, entry, flight_.next, ack_request))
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
    void send_middles(const SendEntry& entry, u32 most)
    {
        const Payload rest = payload_of(ep_, entry, offset_of(ep_, entry, flight_.next), 1);
        const u32 allowed = allowance(end_of(entry) - flight_.next);
        if (allowed < 2 || rest.length == 0)
            return;
        const u32 sent = run_.send_middles(rest.buffer, rest.offset, min(most, allowed - 1), [](u32, Seal) {});
        advance_to(flight_.next + sent, AckRequest::kNo);
    }

    // FLUSH and ATOMIC WRITE count as atomics here. A max_rd_atomic of zero works as one, as it does on hardware.
    bool send_rd_atomic(SendEntry& entry)
    {
        const u32 depth = max<u32>(ep_.attr.max_rd_atomic, 1);
        // The peer may have a slot only for each work request. Unless it knows that the parts of a READ belong
        // together, each part therefore waits for the one before.
        const u32 parts = min(depth, features_.joins_reads ? kMostOverlappingParts : 1);
        const Psn psn = flight_.next;
        const bool overlaps = Psn{entry.first_psn} < psn && flight_.acknowledged < psn;
        if (flight_.rd_atomics.in_flight() >= (overlaps ? parts : depth))
            return false;
        Psn end = min(psn + read_request_packets(parts), end_of(entry));
        if (psn < flight_.sent) [[unlikely]]
            end = flight_.rd_atomics.end_after(psn).value_or(end);
        if (end - flight_.acknowledged > span_)
            return false;
        const u32 allowed = allowance(end - psn);
        // A READ may overdraw the window, but not the single packet that is lent to find out whether a peer is there.
        if (allowed == 1 && !ep_.path.answered() && psn == flight_.sent)
            end = psn + 1;
        if (allowed == 0 || !send_rd_atomic_packet(run_, entry, psn, end, AckRequest::kYes))
            return false;
        flight_.rd_atomics.sent(end);
        advance_to(end, AckRequest::kYes);
        return true;
    }

    u32 read_request_packets(u32 parts) const
    {
        const u32 share = ep_.path.cwnd() / min(parts, kReadRequestsInWindow);
        return min(ep_.path.congested(run_.now) ? share : max(share, ep_.packets_for(kReadRequestBytes)), span_ / 2);
    }

    // New work does not put off the timeout of what is already waiting.
    void advance_to(Psn end, AckRequest ack_request)
    {
        if (flight_.next < flight_.sent) [[unlikely]]
            run_.count(hca_retransmitted_packets);
        else if (ack_request == AckRequest::kYes && !std::exchange(has_timed_, true) && !flight_.timed.full())
            flight_.timed.push({flight_.next, run_.now});
        ep_.path.spend(end - flight_.next);
        flight_.next = end;
        flight_.sent = max(flight_.sent, end);
        if (!ep_.budget.timeout.armed())
            ep_.budget.timeout.set(run_.now + ep_.ack_timeout());
    }

    Run& run_;
    Endpoint& ep_;
    InFlight& flight_;
    tid::Initiator& tid_;
    const RequestFeatures features_;
    const u32 span_ = psn_span(ep_.mtu());
    bool has_timed_ = false;  // One packet in a run is enough.
};

}  // namespace

void send_requests(Run& run, InFlight& flight, tid::Initiator& tid, RequestFeatures features)
{
    Requester{run, flight, tid, features}.transmit();
}

bool send_rd_atomic_packet(Run& run, SendEntry& entry, Psn psn, Psn end, AckRequest ack_request)
{
    if (!run.memory.check(buffer_of(run.ep, entry))) {
        entry.request.status = HCA_LOCAL_PROTECTION_ERROR;
        return false;
    }
    // A response that has no page to go to would be dropped, and asked for again at once.
    const u32 offset = offset_of(run.ep, entry, psn);
    if (run.memory.lacks_page(buffer_of(run.ep, entry), offset, min(entry.request.length - offset, run.ep.mtu())))
        return false;
    Packet packet = rd_atomic_packet(run.ep, entry, psn, end);
    packet.ack_request = ack_request == AckRequest::kYes;
    run.charge();
    return run.send(packet, entry.is_inline() ? Payload{.bytes = entry.inline_data()} : Payload{}) == Sent::kYes;
}

}  // namespace softhca::rc
