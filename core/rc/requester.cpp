// SPDX-License-Identifier: GPL-2.0
// The RC requester. A first transmission and a retry are the same code: both send whatever packet `next` names.
#include "core/endpoint/send_work.h"
#include "core/rc/service.h"

namespace softhca::rc {
namespace {

class Requester {
public:
    Requester(Run& run, InFlight& flight, tid::Initiator& tid) : run_(run), ep_(run.ep), flight_(flight), tid_(tid) {}

    void transmit()
    {
        SendQueue& sends = ep_.sends;
        if (ep_.state() == HCA_RTS)
            fetch_sends(run_);
        while (!ep_.failed() && !flight_.rnr_timer.armed() && flight_.allowance(ep_.path) != 0) {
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

        entry->first_psn = flight_.assigned.count();
        entry->psn_count = ep_.packets_for(entry->request.length);
        flight_.assigned += entry->psn_count;
        ep_.sends.start();
        return true;
    }

    // An ACK is requested at the end of a message, before a pause, and four times in each cwnd to keep it sliding.
    bool send_data(SendEntry& entry)
    {
        const Psn end = end_of(entry);
        const u32 ack_interval = std::bit_floor(ep_.path.cwnd() / 4);
        do {
            const Psn after = flight_.next + 1;
            const bool pausing = flight_.allowance(ep_.path) == 1 || run_.is_spent_by(ep_.mtu());
            const AckRequest ack_request{after == end || pausing || (after.on_wire() & (ack_interval - 1)) == 0};
            if (!send_data_packet(run_, entry, flight_.next, ack_request))
                return false;
            advance_to(after);
            if (pausing)
                break;
        } while (flight_.next < end);
        return true;
    }

    // FLUSH and ATOMIC WRITE count as atomics here. A max_rd_atomic of zero works as one, as it does on hardware.
    bool send_rd_atomic(SendEntry& entry)
    {
        if (flight_.rd_atomics >= max<u32>(ep_.attr.max_rd_atomic, 1))
            return false;
        if (!run_.memory.check(buffer_of(ep_, entry))) {
            entry.request.status = HCA_LOCAL_PROTECTION_ERROR;
            return false;
        }
        const Psn end = end_of_responses(ep_, entry, flight_.next);
        const Payload payload = entry.is_inline() ? Payload{.bytes = entry.inline_data()} : Payload{};
        if (run_.send(rd_atomic_packet(entry, end), payload) != Sent::kYes)
            return false;
        run_.charge();
        ++flight_.rd_atomics;
        advance_to(end);
        return true;
    }

    Packet rd_atomic_packet(const SendEntry& entry, Psn end) const
    {
        const hca_work& work = entry.work();
        Packet packet = ep_.packet_for_peer(kReadRequest, flight_.next);
        packet.ack_request = true;
        packet.remote = {work.remote_address, entry.request.length, work.rkey};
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
            const u32 offset = static_cast<u32>(flight_.next - Psn{entry.first_psn}) * ep_.mtu();
            packet.remote.address += offset;
            packet.remote.length = min(entry.request.length - offset, static_cast<u32>(end - flight_.next) * ep_.mtu());
        }
        return packet;
    }

    // New work does not put off the timeout of what is already waiting.
    void advance_to(Psn end)
    {
        if (flight_.next < flight_.sent) [[unlikely]]
            run_.count(hca_retransmitted_packets);
        flight_.next = end;
        flight_.sent = max(flight_.sent, end);
        if (!ep_.budget.timeout.armed())
            ep_.budget.timeout.set(run_.now + ep_.ack_timeout());
    }

    Run& run_;
    Endpoint& ep_;
    InFlight& flight_;
    tid::Initiator& tid_;
};

}  // namespace

void Service::send_requests(Run& run)
{
    Requester{run, flight_, initiator_}.transmit();
}

}  // namespace softhca::rc
