// SPDX-License-Identifier: GPL-2.0
// Hands an RC QP's packets to its parts, and has them send in order of urgency.
#include "core/rc/service.h"

namespace softhca::rc {

void Service::modified(Endpoint& ep, hca_qp_state previous)
{
    const hca_qp_state state = ep.state();
    if (state == HCA_RESET) {
        flight_ = {};
        completer_ = {};
        responder_.reset();
        negotiation_ = {};
        renew(initiator_, negotiation_, flows_);
        renew(target_, negotiation_, flows_);
    } else if (state == HCA_RTR) {
        ep.path = Path{ep.mtu()};
        responder_.start(Psn{ep.attr.rq_psn});
    } else if (state == HCA_RTS && previous == HCA_RTR) {
        const Psn first{ep.attr.sq_psn};
        flight_ = {first, first, first, first, ep.sends.head()};
        ep.budget.refill(ep.attr);
        if (ep.device.tid)
            negotiation_.begin();
    } else if (state == HCA_SQD && previous == HCA_SQD) {
        ep.budget.refill(ep.attr);
    }
}

void Service::stop()
{
    initiator_.stop();
    target_.stop();
}

void Service::receive(Run& run, Incoming& packets)
{
    while (packets.next()) {
        const Packet& packet = packets.packet();
        const Role role = packet.info().role;
        if ((packet.opcode & kServiceMask) == kReliable) [[likely]] {
            if (role == Role::kRequest)
                responder_.receive(run, packet);
            else
                completer_.receive(run, flight_, packet);
        } else if (role == Role::kTid) {
            receive_tid(run, packet);
        } else if (run.ep.is_negotiation(packet)) {
            negotiation_.receive(run, packet);
        } else {
            run.count(hca_rx_drop_unexpected);
        }
    }
}

void Service::receive_tid(Run& run, const Packet& packet)
{
    tid::Message message{packet};
    if (!message.parse())
        return run.count(hca_rx_drop_malformed);
    if (message.from_target())
        return initiator_.receive(run, message);
    message.in_sequence = responder_.between_messages() && responder_.expected().on_wire() == packet.psn;
    target_.receive(run, message);
}

// Responses go first: the peer is waiting for them, and most cost little. Any step may fail the QP.
Instant Service::transmit(Run& run)
{
    const Endpoint& ep = run.ep;
    run.writer.aim(ep.attr.av, ep.source_port);
    completer_.expire(run, flight_);
    if (!ep.failed())
        responder_.respond(run);
    if (!ep.failed())
        target_.transmit(run);
    if (!ep.failed())
        negotiation_.transmit(run);
    if (!ep.failed() && ep.state() >= HCA_RTS)
        send_requests(run);
    if (!ep.failed())
        initiator_.transmit(run);
    return min(min(ep.budget.timeout.at(), flight_.rnr_timer.at()),
               min(negotiation_.deadline(), min(initiator_.deadline(), target_.deadline())));
}

void Service::query(const Endpoint& /*ep*/, hca_qp_attr& attr) const
{
    attr.sq_psn = flight_.assigned.on_wire();
    attr.rq_psn = responder_.expected().on_wire();
}

void Service::report(const Endpoint& ep, struct hca_qp_report& report) const
{
    if (ep.device.tid)
        report.tid = negotiation_.describe();
    if (ep.failed())
        return;
    report.packets_in_flight = flight_.packets();
    if (initiator_.busy())
        initiator_.report(report);
    else if (flight_.rnr_timer.armed() || flight_.after_rnr_nak)
        report.waiting_for = "the peer to post a receive";
    else if (flight_.acknowledged < flight_.sent)
        report.waiting_for = ep.sends.oldest_unfinished().is(kAnsweredOperations) ? "a response" : "an ACK";
    else if (responder_.owes_responses() || ep.sends.has_started())
        report.waiting_for = "room in the network";
}

}  // namespace softhca::rc
