// SPDX-License-Identifier: GPL-2.0
// The run: take what has arrived, publish what it completed, send what is due, and flush if the QP has failed.
#include "core/transport/qp.h"

namespace softhca {
namespace {

// A full network is tried again ever more slowly.
constexpr Nanoseconds kSoonestStallRetry = 50 * kMicrosecond;
constexpr Nanoseconds kLatestStallRetry = 10 * kMillisecond;

}  // namespace

Errno Qp::create(QpSpec& spec)
{
    const u32 wanted = spec.caps.max_send_wr;
    auto rings = qp_.port.format.create_qp(spec);
    TRY(rings.error());
    qp_.rings = rings.take();
    qp_.peer_operations = qp_.rings->peer_operations();
    qp_.caps = spec.caps;
    TRY(qp_.receives.allocate(spec.caps.max_recv_sge));
    return qp_.sends.allocate(wanted, spec.caps);
}

void Qp::run(hca_run& given)
{
    Run run{qp_, given};
    if (qp_.rings->take_corrupt())
        qp_.fail("its rings are corrupt", HCA_EVENT_QP_FATAL);
    if (fatal_injected_.load(std::memory_order_relaxed) && fatal_injected_.exchange(false)) {
        run.count(hca_injected_faults);
        qp_.fail("a fault was injected", HCA_EVENT_QP_FATAL);
    }

    receive(run, given.receive_budget);
    // The peer must not hear that a message has arrived before its receiver can.
    run.completions.publish();
    transmit(run);
    run.writer.flush();
    if (qp_.state() == HCA_SQE)
        Flusher::flush_sends(run);
    run.completions.publish();
    notice_drain();

    if (qp_.failed()) {
        session_.reliable.stop();
        given.deadline = session_.flusher.flush_all(run);
        run.completions.publish();
    } else {
        given.deadline = deadline_after(run);
    }
    given.more = run.cut_short();
}

void Qp::receive(Run& run, u32 budget)
{
    hca_arrival arrival;
    while (budget != 0 && env_receive(qp_.owner, &arrival)) {
        TrainReader reader{arrival, run.bounce(), run.vector, run.tally};
        const u32 bytes = arrival.end - arrival.begin;
        const u32 packets = reader.packets();
        budget -= min(budget, max(bytes, packets * Run::kLeastCharge));
        run.count(hca_rx_batches);
        run.count(hca_rx_packets, packets);
        run.count(hca_rx_bytes, bytes);

        if (qp_.state() < HCA_RTR || qp_.failed()) {
            run.count(hca_rx_drop_qp_state, packets);
        } else if (!qp_.is_datagram() && !reader.envelope().answers(qp_.attr.av)) {
            run.count(hca_rx_drop_wrong_peer, packets);
        } else {
            if (reader.envelope().congestion_marked)
                run.count(hca_np_ecn_marked_roce_packets, packets);
            for (Packet packet; reader.next(packet);) {
                if (run.faulty || run.tracing) [[unlikely]]
                    dispatch_with_faults(run, packet, reader);
                else
                    dispatch(run, packet, reader);
            }
        }
    }
}

void Qp::dispatch_with_faults(Run& run, const Packet& packet, const TrainReader& reader)
{
    if (run.tracing)
        env_trace_packet(qp_.owner, false, packet.opcode, packet.psn, reader.packet_bytes());
    const Fault fault =
        run.rules_see(packet) ? run.injected(qp_.port.faults.incoming(qp_.qpn, packet.opcode)) : Fault{};
    if (fault.action == Action::kCorrupt)
        run.count(hca_rx_icrc_errors);
    if (fault.action == Action::kDuplicate)
        dispatch(run, packet, reader);
    if (!fault || fault.action == Action::kDuplicate)
        dispatch(run, packet, reader);
}

void Qp::dispatch(Run& run, const Packet& packet, const TrainReader& reader)
{
    const hca_qp_state state = qp_.state();
    const Role role = packet.info().role;
    if (state == HCA_ERR) [[unlikely]]
        return run.count(hca_rx_drop_qp_state);
    if (role == Role::kCongestion) [[unlikely]]
        return run.count(hca_rp_cnp_ignored);

    const u8 service = packet.opcode & kServiceMask;
    if (state == HCA_RTR && !qp_.is_datagram() && service != kDatagram && role != Role::kResponse &&
        !std::exchange(session_.heard_from_peer, true))
        env_qp_event(qp_.owner, HCA_EVENT_ESTABLISHED);

    if (qp_.type == HCA_QP_RC)
        session_.reliable.receive(run, packet);
    else if (service != (qp_.is_datagram() ? kDatagram : kUnreliable) ||
             (packet.qpn != qp_.qpn && packet.qpn != HCA_MULTICAST_QPN))
        run.count(hca_rx_drop_unexpected);
    else if (qp_.is_datagram())
        Unreliable::receive_datagram(run, packet, reader);
    else
        session_.unreliable.receive_connected(run, packet);
}

void Qp::transmit(Run& run)
{
    if (qp_.state() < HCA_RTR || qp_.state() >= HCA_SQE)
        return;
    if (!qp_.is_datagram())
        run.writer.aim(qp_.attr.av, qp_.source_port);
    if (qp_.type == HCA_QP_RC)
        session_.reliable.transmit(run);
    else
        session_.unreliable.transmit(run);
}

Nanoseconds Qp::deadline_after(const Run& run)
{
    const Nanoseconds deadline = session_.reliable.deadline();
    if (!run.writer.stalled()) [[likely]] {
        session_.stalled_since = kNever;
        return deadline;
    }
    if (session_.stalled_since == kNever || run.writer.has_sent())
        session_.stalled_since = run.now;
    const Nanoseconds waited = run.now - session_.stalled_since;
    return min(deadline, run.now + min(max(waited / 4, kSoonestStallRetry), kLatestStallRetry));
}

void Qp::inject_fatal()
{
    fatal_injected_.store(true);
    env_qp_wake(qp_.owner);
}

void Qp::inject_cq_error()
{
    {
        const Guard guard{qp_.send_cq.lock()};
        qp_.send_cq.overflow();
    }
    inject_fatal();
}

}  // namespace softhca
