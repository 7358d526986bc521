// SPDX-License-Identifier: GPL-2.0
// The RC requester. A first transmission and a retry are the same code: both send whatever packet `next` names.
#include "core/transport/requester.h"

#include "core/transport/send_work.h"

namespace softhca {

void Requester::transmit()
{
    SendQueue& sends = qp_.sends;
    if (qp_.state() == HCA_RTS)
        fetch_sends(run_);
    while (!qp_.failed() && !flight_.rnr_wait.armed() && flight_.room() != 0) {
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
        else if (!run_.may_work() || !(entry.is(kAnsweredOperations) ? send_question(entry) : send_data(entry)))
            break;
    }
    retire_sends(run_);
}

// Ordinary and TID requests are never in flight together, which keeps them in order.
bool Requester::start_next()
{
    SendEntry* entry = next_to_start(run_);
    if (entry == nullptr)
        return false;
    if (tid_.suits(run_, *entry))
        return flight_.idle() && tid_.start(run_, flight_.assigned);
    if (tid_.busy())
        return false;

    entry->first_psn = flight_.assigned.count();
    entry->psn_count = qp_.packets_for(entry->request.length);
    flight_.assigned += entry->psn_count;
    qp_.sends.start();
    return true;
}

bool Requester::send_data(SendEntry& entry)
{
    const Psn end = end_of(entry);
    const u32 ack_interval = std::bit_floor(flight_.window.packets() / 4);
    do {
        const Psn after = flight_.next + 1;
        const bool pausing = flight_.room() == 1 || run_.is_spent_by(qp_.mtu());
        if (!send_data_packet(run_, entry, flight_.next,
                              after == end || pausing || (after.on_wire() & (ack_interval - 1)) == 0))
            return false;
        advance_to(after);
        if (pausing)
            break;
    } while (flight_.next < end);
    return true;
}

bool Requester::send_question(SendEntry& entry)
{
    if (flight_.questions >= max<u32>(qp_.attr.max_rd_atomic, 1))
        return false;
    if (!run_.memory.check(buffer_of(qp_, entry))) {
        entry.request.status = HCA_LOCAL_PROTECTION_ERROR;
        return false;
    }
    const Psn end = end_of_piece(qp_, entry, flight_.next);
    const Payload payload = entry.is_inline() ? Payload{.bytes = entry.inline_data()} : Payload{};
    if (run_.send(question(entry, end), payload) != Sent::kYes)
        return false;
    run_.charge();
    ++flight_.questions;
    advance_to(end);
    return true;
}

Packet Requester::question(const SendEntry& entry, Psn end) const
{
    const hca_work& work = entry.work();
    Packet packet = qp_.packet_for_peer(kReadRequest, flight_.next);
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
        const u32 offset = static_cast<u32>(flight_.next - Psn{entry.first_psn}) * qp_.mtu();
        packet.remote.address += offset;
        packet.remote.length = min(entry.request.length - offset, static_cast<u32>(end - flight_.next) * qp_.mtu());
    }
    return packet;
}

// New work does not put off the timeout of what is already waiting.
void Requester::advance_to(Psn end)
{
    if (flight_.next < flight_.sent) [[unlikely]]
        run_.count(hca_retransmitted_packets);
    flight_.next = end;
    flight_.sent = max(flight_.sent, end);
    if (!flight_.timeout.armed())
        flight_.timeout.set(run_.now, qp_.ack_timeout());
}

}  // namespace softhca
