// SPDX-License-Identifier: GPL-2.0
// The Unreliable Datagram service, which QP1 uses too. Each request is one packet, and names its own destination.
#include "core/endpoint/service.h"

#include "core/endpoint/inbound_message.h"
#include "core/endpoint/send_work.h"

namespace softhca::ud {
namespace {

// A request whose Q_Key has this bit gets its QP's instead, so that only a privileged QP can send such a key.
constexpr u32 kControlledQkey = 1U << 31;

u32 qkey_of(const Endpoint& ep)
{
    return ep.qpn == kGsiQpn ? kGsiQkey : ep.attr.qkey;
}

// Nothing, if a page is absent.
std::optional<hca_status> place_datagram(Run& run, const Packet& packet, const TrainReader& reader)
{
    HeldReceive& receive = run.ep.receive;
    if (receive.request().status != HCA_SUCCESS)
        return static_cast<hca_status>(receive.request().status);
    const Buffer buffer = receive.buffer();
    Reached reached = run.memory.write(buffer, 0, reader.grh());
    if (reached == Reached::kYes)
        reached = run.memory.write(buffer, kGrhBytes, packet.payload, Ending::kYes);
    if (reached == Reached::kAbsent)
        return {};
    return reached == Reached::kYes ? HCA_SUCCESS : HCA_LOCAL_PROTECTION_ERROR;
}

void receive_datagram(Run& run, const Packet& packet, const TrainReader& reader)
{
    Endpoint& ep = run.ep;
    if (packet.qkey != qkey_of(ep))
        return run.count(hca_rx_drop_qkey);
    if (packet.payload.size() > kMaxMtu)
        return run.count(hca_rx_drop_malformed);
    if (!run.take_receive())
        return;
    // Anyone can send a long datagram, so it must cost nothing. The receive stays for the next.
    if (ep.receive.request().status == HCA_SUCCESS && kGrhBytes + packet.payload.size() > ep.receive.length())
        return run.count(hca_resp_local_length_error);

    const std::optional<hca_status> status = place_datagram(run, packet, reader);
    if (!status) [[unlikely]]
        return run.arrivals_parked() ? run.put_back() : run.count(hca_rx_drop_page_fault);
    if (status == HCA_SUCCESS) {
        Completion completion = completion_for(packet, kGrhBytes + packet.payload.size());
        completion.wc.flags |= HCA_WC_GRH;
        completion.wc.source_qpn = packet.source_qpn;
        completion.wc.vlan = reader.vlan();
        completion.wc.ip_version = reader.envelope().ipv4 ? 4 : 6;
        run.completions.complete_receive(completion);
        return run.count(hca_rx_send_requests);
    }

    const bool by_key = ep.receive.request().status == HCA_SUCCESS;
    run.completions.fail_receive(*status);
    ep.fail("a receive request was bad", {}, {.took_receive = true, .by_key = by_key});
}

bool complete(const Endpoint& ep, const RingAddress& address, hca_av& av)
{
    av = {.flow_label = address.flow_label, .hop_limit = address.hop_limit, .traffic_class = address.traffic_class};
    store_unaligned(av.destination, address.destination);
    return env_find_source(ep.owner, address.gid_index, &av);
}

class Service final : public softhca::Service {
public:
    void modified(Endpoint& ep, hca_qp_state previous) override
    {
        if (previous <= HCA_RTR || ep.state() == HCA_RESET)
            next_ = Psn{ep.attr.sq_psn};
    }

    void receive(Run& run, Incoming& packets) override
    {
        while (packets.next()) {
            const Packet& packet = packets.packet();
            if ((packet.opcode & kServiceMask) == kDatagram &&
                (packet.qpn == run.ep.qpn || packet.qpn == HCA_MULTICAST_QPN))
                receive_datagram(run, packet, packets.reader());
            else
                run.count(hca_rx_drop_unexpected);
        }
    }

    Instant transmit(Run& run) override
    {
        ah_ = 0;
        transmit_unacknowledged(run, next_, [&](SendEntry& entry) { return send(run, entry); });
        return kNever;
    }

    void query(const Endpoint& ep, hca_qp_attr& attr) const override
    {
        attr.sq_psn = next_.on_wire();
        attr.path_mtu = ep.device.mtu.load(std::memory_order_relaxed);
    }

private:
    // Finds out where a request is to go. False if it names no address that this QP may use.
    bool aim(Run& run, const SendRequest& request)
    {
        const auto& wanted = request.work.datagram;
        RingAddress in_ring{};
        if (wanted.ah == kAddressInRing && !run.ep.queues->read_address(request, in_ring))
            return false;
        if (ah_ != 0 && ah_ == wanted.ah && remote_qpn_ == wanted.qpn && (ah_ != kAddressInRing || in_ring == in_ring_))
            return true;
        run.writer.flush();
        ah_ = 0;
        if (!(wanted.ah == kAddressInRing ? complete(run.ep, in_ring, av_)
                                          : run.ep.device.addresses.copy(wanted.ah, run.ep.pd, av_)))
            return false;
        ah_ = wanted.ah;
        in_ring_ = in_ring;
        remote_qpn_ = wanted.qpn;
        run.writer.aim(av_, source_port_for(av_.flow_label, run.ep.qpn, remote_qpn_));
        return true;
    }

    bool send(Run& run, SendEntry& entry)
    {
        const Endpoint& ep = run.ep;
        const hca_work& work = entry.work();
        const u32 length = entry.request.length;
        run.charge(length);
        if (!aim(run, entry.request)) {
            entry.request.status = HCA_LOCAL_OPERATION_ERROR;
            return false;
        }
        // InfiniBand has a datagram that is too long vanish without an error.
        if (length > ep.device.mtu.load(std::memory_order_relaxed)) {
            run.count(hca_tx_drop_mtu);
            return true;
        }

        const Packet packet{
            .opcode = static_cast<u8>(kDatagram | data_opcode(work.operation, kOnly)),
            .solicited = (work.flags & HCA_SOLICITED) != 0,
            .qpn = remote_qpn_,
            .psn = next_.on_wire(),
            .immediate = work.immediate,
            .qkey = (work.datagram.qkey & kControlledQkey) != 0 ? qkey_of(ep) : work.datagram.qkey,
            .source_qpn = ep.qpn,
        };
        const Sent sent = run.send(packet, payload_of(ep, entry, 0, length));
        if (sent == Sent::kUnreadable)
            entry.request.status = HCA_LOCAL_PROTECTION_ERROR;
        if (sent == Sent::kYes)
            next_ += 1;
        return sent == Sent::kYes;
    }

    Psn next_;

    // Where the run's last datagram went. Those that follow it there join its train.
    hca_av av_{};
    u32 ah_ = 0;
    RingAddress in_ring_{};
    u32 remote_qpn_ = 0;
};

}  // namespace

Result<Owned<softhca::Service>> make_service()
{
    return make<Service>();
}

}  // namespace softhca::ud
