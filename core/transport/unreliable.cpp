// SPDX-License-Identifier: GPL-2.0
// Both ends of UC and UD.
#include "core/transport/unreliable.h"

#include "core/transport/send_work.h"

namespace softhca {
namespace {

// A request whose Q_Key has this bit gets its QP's instead, so that only a privileged QP can send such a key.
constexpr u32 kControlledQkey = 1U << 31;

u32 qkey_of(const Endpoint& qp)
{
    return qp.type == HCA_QP_GSI ? kGsiQkey : qp.attr.qkey;
}

hca_status place_datagram(Run& run, const Packet& packet, const TrainReader& reader)
{
    ReceiveQueue& receives = run.qp.receives;
    if (receives.request().status != HCA_SUCCESS)
        return static_cast<hca_status>(receives.request().status);
    if (kGrhBytes + packet.payload.size() > receives.length())
        return HCA_LOCAL_LENGTH_ERROR;
    const Buffer buffer = receives.buffer();
    const bool placed =
        run.memory.write(buffer, 0, reader.grh()) && run.memory.write_last(buffer, kGrhBytes, packet.payload);
    return placed ? HCA_SUCCESS : HCA_LOCAL_PROTECTION_ERROR;
}

}  // namespace

void Unreliable::transmit(Run& run)
{
    Endpoint& qp = run.qp;
    ah_ = 0;
    if (qp.state() == HCA_RTS)
        fetch_sends(run);
    while (qp.state() < HCA_SQE) {
        if (!qp.sends.has_started()) {
            SendEntry* fresh = next_to_start(run);
            if (fresh == nullptr)
                return;
            fresh->first_psn = next_.count();
            qp.sends.start();
        }
        SendEntry& entry = qp.sends[qp.sends.head()];
        entry.done = qp.is_datagram() ? send_datagram(run, entry) : send_connected(run, entry);
        if (!entry.done && !entry.failed())
            return;
        retire_sends(run);
    }
}

bool Unreliable::send_connected(Run& run, SendEntry& entry)
{
    entry.psn_count = run.qp.packets_for(entry.request.length);
    for (const Psn end = Psn{entry.first_psn} + entry.psn_count; next_ < end; next_ += 1) {
        if (!run.may_work() || !send_data_packet(run, entry, next_, false))
            return false;
    }
    return true;
}

bool Unreliable::send_datagram(Run& run, SendEntry& entry)
{
    Endpoint& qp = run.qp;
    const hca_work& work = entry.work();
    const u32 length = entry.request.length;
    run.charge(length);
    if (ah_ == 0 || ah_ != work.datagram.ah || peer_qpn_ != work.datagram.qpn) {
        run.writer.flush();
        if (!qp.port.addresses.copy(work.datagram.ah, qp.pd, av_)) {
            entry.request.status = HCA_LOCAL_OPERATION_ERROR;
            return false;
        }
        ah_ = work.datagram.ah;
        peer_qpn_ = work.datagram.qpn;
        run.writer.aim(av_, source_port_for(av_.flow_label, qp.qpn, peer_qpn_));
    }
    // InfiniBand has a datagram that is too long vanish without an error.
    if (length > qp.port.mtu.load(std::memory_order_relaxed)) {
        run.count(hca_tx_drop_mtu);
        return true;
    }

    const Packet packet{
        .opcode = static_cast<u8>(kDatagram | data_opcode(work.operation, true, true)),
        .solicited = (work.flags & HCA_SOLICITED) != 0,
        .qpn = peer_qpn_,
        .psn = next_.on_wire(),
        .immediate = work.immediate,
        .qkey = (work.datagram.qkey & kControlledQkey) != 0 ? qkey_of(qp) : work.datagram.qkey,
        .source_qpn = qp.qpn,
    };
    const Sent sent = run.send(packet, payload_of(qp, entry, 0, length));
    if (sent == Sent::kUnreadable)
        entry.request.status = HCA_LOCAL_PROTECTION_ERROR;
    if (sent == Sent::kYes)
        next_ += 1;
    return sent == Sent::kYes;
}

// A gap loses the message that it falls in. Any first packet starts afresh, whatever its PSN.
void Unreliable::receive_connected(Run& run, const Packet& packet)
{
    const bool in_sequence = expected_.distance_to(packet.psn) == 0;
    expected_ = Psn{packet.psn} + 1;
    if (!in_sequence)
        run.count(hca_out_of_sequence);
    if (!in_sequence || packet.info().first)
        message_.abandon();

    const Verdict verdict = message_.accept(run, packet);
    if (verdict.accepted())
        return;
    message_.abandon();
    if (verdict.completed)
        fail_responder(run, verdict);
    else if (verdict.syndrome != kRnrNak)
        run.count(verdict.syndrome == kNakRemoteAccess ? hca_resp_remote_access_errors : hca_rx_drop_unexpected);
}

void Unreliable::receive_datagram(Run& run, const Packet& packet, const TrainReader& reader)
{
    Endpoint& qp = run.qp;
    if (packet.qkey != qkey_of(qp))
        return run.count(hca_rx_drop_qkey);
    if (packet.payload.size() > kMaxMtu)
        return run.count(hca_rx_drop_malformed);
    if (!run.take_receive())
        return;

    const hca_status status = place_datagram(run, packet, reader);
    if (status == HCA_SUCCESS) {
        Completion completion = completion_for(packet, kGrhBytes + packet.payload.size());
        completion.wc.flags |= HCA_WC_GRH;
        completion.wc.source_qpn = packet.source_qpn;
        completion.wc.vlan = reader.vlan();
        completion.wc.ip_version = reader.envelope().ipv4 ? 4 : 6;
        run.completions.complete_receive(completion);
        return run.count(hca_rx_send_requests);
    }

    // Anyone can send a long datagram, so that must not end the QP.
    run.completions.fail_receive(status);
    if (status == HCA_LOCAL_LENGTH_ERROR)
        run.count(hca_resp_local_length_error);
    else
        qp.fail("a receive request was bad");
}

}  // namespace softhca
