// SPDX-License-Identifier: GPL-2.0
// The checks that come before any service's own, and the faults that are injected into arriving packets.
#include "core/endpoint/incoming.h"

#include "core/endpoint/ecn.h"

namespace softhca {

Incoming::Incoming(Run& run, const hca_arrival& arrival)
    : run_(run), reader_(arrival, run.ep.incoming_seeds, run.bounce(), run.vector, run.counters)
{
    Endpoint& ep = run.ep;
    const u32 packets = reader_.packets();
    const bool is_new = !std::exchange(ep.resumes_arrival, false);
    if (is_new) [[likely]] {
        run.count(hca_rx_batches);
        run.count(hca_rx_packets, packets);
        run.count(hca_rx_bytes, arrival.end - arrival.begin);
    }

    if (ep.state() < HCA_RTR || ep.failed()) {
        run.count(hca_rx_drop_qp_state, packets);
    } else if (ep.traits.connected() && !reader_.envelope().answers(ep.attr.av)) {
        run.count(hca_rx_drop_wrong_peer, packets);
    } else {
        const bool marked = reader_.envelope().congestion_marked;
        if (marked && is_new)
            run.count(hca_np_ecn_marked_roce_packets, packets);
        refused_ = false;
        ordinary_ = !run.faulty && !run.tracing && !marked;
    }
}

bool Incoming::next_with_care()
{
    Endpoint& ep = run_.ep;
    if (run_.puts_back()) {
        env_receive_later(ep.owner, reader_.packet_offset());
        ep.resumes_arrival = true;
        return false;
    }
    if (std::exchange(duplicate_owed_, false) && admit())
        return true;
    while (!refused_ && reader_.next(packet_)) {
        if (run_.tracing)
            env_trace_packet(ep.owner, ENV_INBOUND, packet_.opcode, packet_.psn, reader_.packet_bytes());
        const Fault fault =
            run_.rules_see(packet_) ? run_.injected(ep.device.faults.incoming(ep.subject(), packet_.opcode)) : Fault{};
        if (fault.action == Action::kCorrupt)
            run_.count(hca_rx_icrc_errors);
        if ((!fault || fault.action == Action::kDuplicate) && admit()) {
            duplicate_owed_ = fault.action == Action::kDuplicate;
            return true;
        }
    }
    return false;
}

[[gnu::flatten]] u32 Incoming::place_middles(Middles& wanted, const Buffer& buffer, u32 offset)
{
    if (!ordinary_ || run_.puts_back() || run_.ep.failed() || run_.ep.traits.xrc())
        return 0;
    return reader_.take_middles(wanted, [&](auto fill) {
        const u32 at = std::exchange(offset, offset + wanted.mtu);
        return run_.memory.for_each_piece(buffer, at, wanted.mtu, fill) == Reached::kYes;
    });
}

bool Incoming::admit()
{
    Endpoint& ep = run_.ep;
    const Role role = packet_.info().role;
    if (ep.failed()) {
        run_.count(hca_rx_drop_qp_state);
        return false;
    }
    if (reader_.envelope().congestion_marked)
        note_mark(run_, packet_);
    if (role == Role::kCongestion) {
        receive_cnp(run_);
        return false;
    }
    // A connected QP's first request in RTR raises the Communication Established event.
    const bool is_request =
        (packet_.opcode & kServiceMask) != kDatagram && (role == Role::kRequest || role == Role::kTid);
    if (ep.state() == HCA_RTR && ep.traits.connected() && is_request && !std::exchange(ep.established, true))
        env_qp_event(ep.owner, HCA_EVENT_ESTABLISHED);
    return true;
}

}  // namespace softhca
