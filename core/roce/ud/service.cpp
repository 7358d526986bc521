// SPDX-License-Identifier: GPL-2.0
// The Unreliable Datagram service, which QP1 uses too. Each request is one packet, and names its own destination.
#include "core/roce/port/service.h"

#include "core/roce/port/inbound_message.h"

namespace softhca::roce {
namespace {

// A request whose Q_Key has this bit gets its QP's instead, so that only a privileged QP can send such a key.
constexpr u32 kControlledQkey = 1U << 31;

class UnreliableDatagram final : public Transport {
public:
    UnreliableDatagram(const QpParts& qp, Device& device)
        : qp_(qp), device_(device), port_(qp, device.config().batching)
    {
    }

    void modified(hca_qp_state previous) override
    {
        if (previous <= HCA_RTR)
            next_ = Psn{qp_.state.attr().sq_psn};
    }

    void reset() override { next_ = {}; }
    void run(const hca_run& conditions, Scratch& scratch) override
    {
        run_service(*this, port_, qp_, conditions, scratch);
    }

    void query(hca_qp_attr& attr) const override
    {
        attr.sq_psn = next_.on_wire();
        attr.path_mtu = device_.mtu();
    }

    void resume() {}

    void receive(Incoming& packets)
    {
        while (packets.next()) {
            const Packet& packet = packets.packet();
            if ((packet.opcode & kServiceMask) == kDatagram &&
                (packet.qpn == qp_.state.number() || packet.qpn == HCA_MULTICAST_QPN))
                take(packet, packets.reader());
            else
                qp_.monitor.count(packet.opcode == kCongestionNotice ? hca_rp_cnp_ignored : hca_rx_drop_unexpected);
        }
    }

    void transmit()
    {
        ah_ = 0;
        qp_.sends.send_each([](SendEntry& /*entry*/) {}, [&](SendEntry& entry) { return send(entry); });
    }

private:
    u32 qkey() const { return qp_.state.number() == kGsiQpn ? kGsiQkey : qp_.state.attr().qkey; }

    void take(const Packet& packet, const TrainReader& reader)
    {
        Receives& receives = qp_.receives;
        const Monitor& monitor = qp_.monitor;
        const u32 bytes = kGrhBytes + packet.payload.size();
        if (packet.qkey != qkey())
            return monitor.count(hca_rx_drop_qkey);
        if (packet.payload.size() > kMaxMtu)
            return monitor.count(hca_rx_drop_malformed);
        if (!receives.take())
            return;
        if (receives.status() != HCA_SUCCESS)
            return fail_receive(receives.status(), nullptr);
        // Anyone can send a long datagram, so it must cost nothing. The receive stays for the next.
        if (bytes > receives.length())
            return monitor.count(hca_resp_local_length_error);

        Placed placed = qp_.memory.write(receives.buffer(), 0, reader.grh());
        if (placed == Placed::kYes)
            placed = qp_.memory.write(receives.buffer(), kGrhBytes, packet.payload, Ending::kYes);
        if (placed == Placed::kRefused)
            return fail_receive(HCA_LOCAL_PROTECTION_ERROR, &qp_.memory.last_refusal());
        if (placed != Placed::kYes)
            return placed == Placed::kParked ? port_.put_back() : monitor.count(hca_rx_drop_page_fault);

        Completion completion = completion_for(packet, bytes);
        completion.wc.flags |= HCA_WC_GRH;
        completion.wc.source_qpn = packet.source_qpn;
        completion.wc.vlan = reader.vlan();
        completion.wc.ip_version = reader.envelope().ipv4 ? 4 : 6;
        receives.complete(completion);
        monitor.count(hca_rx_send_requests);
    }

    void fail_receive(u8 status, const KeyRefusal* key) const
    {
        qp_.receives.fail(status);
        qp_.state.fail("a receive request was bad", {}, {.receive = qp_.receives.as_culprit(), .key = key});
    }

    bool resolve(const RingAddress& address)
    {
        av_ = {
            .flow_label = address.flow_label, .hop_limit = address.hop_limit, .traffic_class = address.traffic_class};
        store_unaligned(av_.destination, address.destination);
        return env_find_source(qp_.state.owner(), address.gid_index, &av_);
    }

    // Finds out where a request is to go. False if it names no address that this QP may use.
    bool aim(SendEntry& entry)
    {
        const auto& wanted = entry.work().datagram;
        const RingAddress in_ring = wanted.ah == kAddressInRing ? *qp_.sends.address_of(entry) : RingAddress{};
        if (ah_ != 0 && ah_ == wanted.ah && remote_qpn_ == wanted.qpn && (ah_ != kAddressInRing || in_ring == in_ring_))
            return true;
        port_.flush();
        ah_ = 0;
        if (!(wanted.ah == kAddressInRing ? resolve(in_ring)
                                          : device_.addresses().copy(wanted.ah, qp_.sends.pd(), av_)))
            return false;
        ah_ = wanted.ah;
        in_ring_ = in_ring;
        remote_qpn_ = wanted.qpn;
        port_.aim(av_, source_port_for(av_.flow_label, qp_.state.number(), remote_qpn_));
        return true;
    }

    bool send(SendEntry& entry)
    {
        const hca_work& work = entry.work();
        qp_.budget.charge(entry.length());
        if (!aim(entry)) {
            entry.fail(HCA_LOCAL_OPERATION_ERROR);
            return false;
        }
        // InfiniBand has a datagram that is too long vanish without an error.
        if (entry.length() > device_.mtu()) {
            qp_.monitor.count(hca_tx_drop_mtu);
            return true;
        }

        const Packet packet{
            .opcode = static_cast<u8>(kDatagram | data_opcode(work.operation, kOnly)),
            .solicited = (work.flags & HCA_SOLICITED) != 0,
            .qpn = remote_qpn_,
            .psn = next_.on_wire(),
            .immediate = work.immediate,
            .qkey = (work.datagram.qkey & kControlledQkey) != 0 ? qkey() : work.datagram.qkey,
            .source_qpn = qp_.state.number(),
        };
        const Sent sent = port_.send(packet, qp_.sends.payload_of(entry, 0, entry.length()));
        if (sent == Sent::kUnreadable)
            entry.fail(HCA_LOCAL_PROTECTION_ERROR);
        if (sent == Sent::kYes)
            next_ += 1;
        return sent == Sent::kYes;
    }

    const QpParts& qp_;
    Device& device_;
    Port port_;
    Psn next_;

    // Where the run's last datagram went. Those that follow it there join its train.
    hca_av av_{};
    u32 ah_ = 0;
    RingAddress in_ring_{};
    u32 remote_qpn_ = 0;
};

}  // namespace

Result<Owned<Transport>> make_ud(const QpParts& qp, Device& device)
{
    return make<UnreliableDatagram>(qp, device);
}

}  // namespace softhca::roce
