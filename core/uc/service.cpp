// SPDX-License-Identifier: GPL-2.0
// The Unreliable Connection service. A request is done once it is sent, and what cannot be received is dropped.
#include "core/endpoint/service.h"

#include "core/endpoint/ecn.h"
#include "core/endpoint/inbound_message.h"
#include "core/endpoint/send_work.h"

namespace softhca::uc {
namespace {

class Service final : public softhca::Service {
public:
    void modified(Endpoint& ep, hca_qp_state previous) override
    {
        if (previous <= HCA_RTR || ep.state() == HCA_RESET)
            next_ = Psn{ep.attr.sq_psn};
        if (previous <= HCA_INIT || ep.state() == HCA_RESET) {
            expected_ = Psn{ep.attr.rq_psn};
            message_.abandon();
        }
    }

    void receive(Run& run, Incoming& packets) override
    {
        while (packets.next()) {
            const Packet& packet = packets.packet();
            if ((packet.opcode & kServiceMask) == kUnreliable && packet.qpn == run.ep.qpn)
                receive(run, packet);
            else
                run.count(hca_rx_drop_unexpected);
        }
    }

    Instant transmit(Run& run) override
    {
        aim_at_peer(run);
        transmit_unacknowledged(run, next_, [&](SendEntry& entry) {
            entry.psn_count = run.ep.packets_for(entry.request.length);
            for (const Psn end = Psn{entry.first_psn} + entry.psn_count; next_ < end; next_ += 1) {
                if (!run.ep.pacer.allows(run.now) || !run.may_work() ||
                    !send_data_packet(run, entry, next_, AckRequest::kNo))
                    return false;
                run.ep.pacer.sent(run.now);
            }
            return true;
        });
        return kNever;
    }

    void query(const Endpoint& /*ep*/, hca_qp_attr& attr) const override
    {
        attr.sq_psn = next_.on_wire();
        attr.rq_psn = expected_.on_wire();
    }

private:
    // A gap loses the message that it falls in. Any first packet starts afresh, whatever its PSN.
    void receive(Run& run, const Packet& packet)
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
        if (verdict.lacks_page && run.arrivals_parked()) {
            expected_ = Psn{packet.psn};
            return run.put_back();
        }
        message_.abandon();
        if (verdict.completed)
            fail_responder(run, verdict.on(packet.info().operation));
        else if (verdict.lacks_page)
            run.count(hca_rx_drop_page_fault);
        else if (verdict.syndrome != kRnrNak)
            run.count(verdict.syndrome == kNakRemoteAccess ? hca_resp_remote_access_errors : hca_rx_drop_unexpected);
    }

    Psn next_;
    Psn expected_;
    InboundMessage message_;
};

}  // namespace

Result<Owned<softhca::Service>> make_service()
{
    return make<Service>();
}

}  // namespace softhca::uc
