// SPDX-License-Identifier: GPL-2.0
// Hands an RC QP's packets to its parts, and gives them their turns to send.
#include "core/transport/reliable.h"

#include "core/transport/requester.h"

namespace softhca {
namespace {

constexpr u32 kWindowStep = 2;

}  // namespace

void Reliable::start_sending(const Endpoint& qp)
{
    const Psn first{qp.attr.sq_psn};
    flight_ = {first, first, first, first, qp.sends.head(), Window{qp.mtu(), kWindowStep}};
    completer_.restock(qp.attr);
    if (qp.port.tid)
        negotiation_.begin();
}

void Reliable::stop()
{
    initiator_.stop();
    target_.stop();
}

void Reliable::receive(Run& run, const Packet& packet)
{
    const Role role = packet.info().role;
    if (run.qp.is_negotiation(packet)) [[unlikely]]
        negotiation_.receive(run, packet);
    else if (role == Role::kTid)
        receive_tid(run, packet);
    else if ((packet.opcode & kServiceMask) != kReliable)
        run.count(hca_rx_drop_unexpected);
    else if (role == Role::kRequest)
        responder_.receive(run, packet);
    else
        completer_.receive(run, flight_, packet);
}

void Reliable::receive_tid(Run& run, const Packet& packet)
{
    tid::Message message{packet};
    if (!message.parse())
        run.count(hca_rx_drop_malformed);
    else if (message.from_target())
        initiator_.receive(run, message);
    else
        target_.receive(run, message, responder_.between_messages() && responder_.expected().on_wire() == packet.psn);
}

// Responses go first: the peer is waiting for them, and most cost little.
void Reliable::transmit(Run& run)
{
    const Endpoint& qp = run.qp;
    completer_.expire(run, flight_);
    if (!qp.failed())
        responder_.respond(run);
    if (!qp.failed())
        target_.transmit(run);
    if (qp.failed())
        return;
    negotiation_.transmit(run);
    if (qp.state() < HCA_RTS)
        return;
    Requester{run, flight_, initiator_}.transmit();
    if (!qp.failed())
        initiator_.transmit(run);
}

Nanoseconds Reliable::deadline() const
{
    return min(min(flight_.timeout.at(), flight_.rnr_wait.at()),
               min(negotiation_.deadline(), min(initiator_.deadline(), target_.deadline())));
}

const char* Reliable::waiting_for(const Endpoint& qp) const
{
    if (flight_.rnr_wait.armed() || flight_.probing)
        return "the peer to post a receive";
    if (flight_.acknowledged < flight_.sent)
        return qp.sends[qp.sends.head()].is(kAnsweredOperations) ? "a response" : "an ACK";
    return responder_.owes_responses() || qp.sends.has_started() ? "room in the network" : nullptr;
}

void Reliable::report(const Endpoint& qp, struct hca_qp_report& report) const
{
    report.tid = qp.port.tid ? negotiation_.describe() : "off";
    report.cwnd = flight_.window.packets();
    report.retries_left = completer_.retries_left();
    report.rnr_retries_left = completer_.rnr_retries_left();
    if (qp.failed())
        return;
    report.packets_in_flight = flight_.packets();
    if (const char* awaited = waiting_for(qp))
        report.waiting_for = awaited;
    if (initiator_.busy())
        initiator_.report(report);
}

}  // namespace softhca
