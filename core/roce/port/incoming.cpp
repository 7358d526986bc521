// SPDX-License-Identifier: GPL-2.0
// The checks that come before any service's own, and the faults that are injected into arriving packets.
#include "core/roce/port/incoming.h"

namespace softhca::roce {

Incoming::Incoming(Port& port, const hca_arrival& arrival)
    : port_(port), session_(*port.session_),
      reader_(arrival, port.incoming_seeds_, port.session_->bounce_, port.session_->vector_, port.monitor_.counters())
{
    const QpState& qp = port.qp_;
    const Monitor& monitor = port.monitor_;
    const u32 packets = reader_.packets();
    const bool is_new = !std::exchange(port.resumes_arrival_, false);
    port.budget_.charge_received(arrival.end - arrival.begin, packets);
    if (is_new) [[likely]] {
        monitor.count(hca_rx_batches);
        monitor.count(hca_rx_packets, packets);
        monitor.count(hca_rx_bytes, arrival.end - arrival.begin);
    }

    if (qp.state() < HCA_RTR || qp.failed()) {
        monitor.count(hca_rx_drop_qp_state, packets);
    } else if (qp.type().connected() && !reader_.envelope().answers(qp.attr().av)) {
        monitor.count(hca_rx_drop_wrong_peer, packets);
    } else {
        if (marked() && is_new)
            monitor.count(hca_np_ecn_marked_roce_packets, packets);
        refused_ = false;
        ordinary_ = !monitor.has_fault_rules() && !monitor.tracing() && !marked();
    }
}

bool Incoming::next_with_care()
{
    if (session_.puts_back_) {
        env_receive_later(port_.qp_.owner(), reader_.packet_offset());
        port_.resumes_arrival_ = true;
        return false;
    }
    if (std::exchange(duplicate_owed_, false) && admit())
        return true;
    while (!refused_ && reader_.next(packet_)) {
        if (port_.monitor_.tracing())
            env_trace_packet(port_.qp_.owner(), ENV_INBOUND, packet_.opcode, packet_.psn, reader_.packet_bytes());
        const Fault fault = port_.inject(Site::kPacketIn, packet_);
        if (fault.action == Action::kCorrupt)
            port_.monitor_.count(hca_rx_icrc_errors);
        if ((!fault || fault.action == Action::kDuplicate) && admit()) {
            duplicate_owed_ = fault.action == Action::kDuplicate;
            return true;
        }
    }
    return false;
}

[[gnu::flatten]] u32 Incoming::place_middles(Middles& wanted, const Buffer& buffer, u32 offset)
{
    if (!ordinary_ || session_.puts_back_ || port_.qp_.failed() || packet_.xrc)
        return 0;
    MemoryAccess& memory = port_.memory_;
    return reader_.take_middles(wanted, [&](auto fill) {
        const u32 at = std::exchange(offset, offset + wanted.mtu);
        return memory.for_each_piece(buffer, at, wanted.mtu, fill) == Reached::kYes;
    });
}

bool Incoming::admit()
{
    QpState& qp = port_.qp_;
    if (qp.failed()) {
        port_.monitor_.count(hca_rx_drop_qp_state);
        return false;
    }
    const Role role = packet_.info().role;
    if (qp.type().connected() && (packet_.opcode & kServiceMask) != kDatagram &&
        (role == Role::kRequest || role == Role::kTid))
        qp.note_established();
    return true;
}

}  // namespace softhca::roce
