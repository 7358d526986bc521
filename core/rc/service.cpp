// SPDX-License-Identifier: GPL-2.0
// Hands an RC QP's packets to its parts, and has them send in order of urgency.
#include "core/rc/service.h"

#include "core/endpoint/ecn.h"
#include "core/endpoint/send_work.h"
#include "core/rc/requester.h"

namespace softhca::rc {

void Service::modified(Endpoint& ep, hca_qp_state previous)
{
    const hca_qp_state state = ep.state();
    if (state == HCA_RESET) {
        renew(flight_);
        leave_peer();
        responder_.reset();
    } else if (state == HCA_RTR) {
        responder_.start(Psn{ep.attr.rq_psn});
    } else if (state == HCA_RTS && previous == HCA_RTR) {
        const Psn first{ep.attr.sq_psn};
        flight_.acknowledged = flight_.next = flight_.sent = flight_.assigned = first;
        flight_.cursor = ep.sends.head();
        ep.budget.refill(ep.attr);
    } else if (state == HCA_SQD && previous == HCA_SQD) {
        ep.budget.refill(ep.attr);
    }
    if (state == HCA_RTS && ep.device.tid && ep.traits.type != HCA_QP_XRC_TARGET)
        negotiation_.begin();
}

void Service::leave_peer()
{
    responder_.fall_back();
    negotiation_ = {};
    renew(repairer_, flight_, negotiation_);
    renew(completer_, flight_, repairer_);
    renew(initiator_, negotiation_);
    renew(target_, negotiation_);
}

void Service::stop()
{
    repairer_.stop();
    responder_.stop();
    initiator_.stop();
    target_.stop();
}

void Service::resume(Run& run)
{
    responder_.resume(run);
    completer_.resume(run);
}

void Service::receive(Run& run, Incoming& packets)
{
    while (packets.next()) {
        const Packet& packet = packets.packet();
        const Role role = packet.info().role;
        if ((packet.opcode & kServiceMask) == kReliable) [[likely]] {
            receive_reliable(run, packets);
        } else if (role == Role::kTid && !run.ep.traits.xrc()) {
            receive_tid(run, packet);
        } else if (role == Role::kSelective) {
            receive_selective(run, packet);
        } else if (run.ep.is_negotiation(packet)) {
            negotiation_.receive(run, packet);
        } else {
            run.count(hca_rx_drop_unexpected);
        }
    }
}

void Service::receive_reliable(Run& run, Incoming& packets)
{
    const Packet& packet = packets.packet();
    const OpcodeInfo& info = packet.info();
    const ServiceTraits& traits = run.ep.traits;
    const bool is_request = info.role == Role::kRequest;
    if (packet.xrc != traits.xrc() || (is_request && traits.type == HCA_QP_XRC_INITIATOR)) [[unlikely]]
        return run.count(hca_rx_drop_unexpected);
    is_request ? responder_.receive(run, packet) : completer_.receive(run, packet);
    if (!info.last)
        is_request ? responder_.receive_middles(run, packets) : completer_.receive_middles(run, packets);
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

void Service::receive_selective(Run& run, const Packet& packet)
{
    std::span<const u8> rest = packet.payload;
    if (selective::Sack sack; packet.opcode == kSack && take(rest, sack) && rest.size() % sizeof(Be64) == 0) {
        if (!negotiation_.accepts_sack(sack.nonce))
            return negotiation_.refuse(run, packet);
        completer_.receive_sack(run, packet.psn, sack, rest);
    } else if (selective::Probe probe; packet.opcode == kProbe && take(rest, probe)) {
        if (negotiation_.peers_selective() != u32{probe.nonce})
            return negotiation_.refuse(run, packet);
        responder_.receive_probe(packet.psn, probe.stamp, rest);
    } else if (selective::Refusal refusal; packet.opcode == kRefusal && take(rest, refusal)) {
        receive_refusal(run, refusal);
    } else {
        run.count(hca_rx_drop_malformed);
    }
}

// A refusal counts only if it quotes a packet of the present agreement.
void Service::receive_refusal(Run& run, const selective::Refusal& refusal)
{
    const u32 nonce = load_unaligned<Be32>(refusal.start.data());
    if (refusal.opcode == kSack && negotiation_.peers_selective() == nonce) {
        negotiation_.end_peers(run);
        responder_.fall_back();
    } else if (refusal.opcode == kProbe && negotiation_.own_selective() == nonce && !initiator_.busy()) {
        negotiation_.end_own(run);
        completer_.go_back(run, "extensions refused");
    } else if (kOpcodes[refusal.opcode].role == Role::kTid) {
        static_assert(sizeof(tid::wire::Header) == sizeof(refusal.start));
        initiator_.refused(load_unaligned<tid::wire::Header>(refusal.start.data()));
    } else {
        run.count(hca_rx_drop_unexpected);
    }
}

u32 Service::packets_in_flight() const
{
    return repairer_.packets_in_flight() + initiator_.packets_in_flight() + target_.packets_in_flight();
}

void Service::notice_reply(Run& run)
{
    Piggyback& piggyback = responder_.piggyback();
    SendQueue& sends = run.ep.sends;
    if (!sends.has_waiting())
        return;
    const SendEntry& entry = sends[sends.started()];
    const u32 overhead = kOpcodes[data_opcode(entry.work().operation, kOnly)].header_bytes + kIcrcBytes;
    piggyback.reply(run.now, entry.is(kSends | kWrites) ? overhead + round_up<u32>(entry.request.length, 4) : 0);
}

// Responses go first: the peer is waiting for them, and most cost little. Any step may fail the QP.
Instant Service::transmit(Run& run)
{
    Endpoint& ep = run.ep;
    aim_at_peer(run);
    repairer_.judge(run);
    completer_.expire(run);
    ep.path.recount(packets_in_flight());
    // A peer may post its receive only once its own send has completed, and then a reply with the ACK is too soon.
    if (flight_.after_rnr_nak || (ep.state() == HCA_RTS && ep.attr.rnr_retry == 0)) [[unlikely]]
        responder_.piggyback().give_up();
    if (ep.state() == HCA_RTS) {
        fetch_sends(run);
        if (responder_.piggyback().awaits_reply())
            notice_reply(run);
    }
    if (!ep.failed())
        responder_.respond(run);
    if (target_.in_use() && !ep.failed()) [[unlikely]]
        target_.transmit(run);
    if (!ep.failed())
        negotiation_.transmit(run);
    if (!ep.failed() && ep.state() >= HCA_RTS)
        transmit_requests(run);
    if (ep.path.settle(run.now, packets_in_flight(), Path::Continuing{run.cut_short()}, run.counters))
        run.run_again();

    const Instant requests = min(min(ep.budget.timeout.at(), flight_.rnr_timer.at()),
                                 min(repairer_.deadline(ep.path), flight_.credits.deadline(run.now)));
    Instant tid = negotiation_.deadline();
    if (initiator_.in_use() || target_.in_use()) [[unlikely]]
        tid = min(tid, min(initiator_.deadline(), target_.deadline()));
    return min(min(requests, tid), min(responder_.deadline(), ep.path.deadline()));
}

void Service::transmit_requests(Run& run)
{
    if (repairer_.active()) [[unlikely]]
        repairer_.repair(run);
    send_requests(run, flight_, initiator_,
                  {negotiation_.own(negotiation::kPadding) && run.ep.device.batching,
                   negotiation_.own(negotiation::kJoinedReads).has_value()});
    repairer_.probe_if_silent(run);
    if (initiator_.in_use() && !run.ep.failed()) [[unlikely]]
        initiator_.transmit(run);
    if (initiator_.disowned() && !run.ep.failed()) [[unlikely]]
        abandon_tid(run);
}

// No data has moved, so the requests that TID RDMA had started can begin again as ordinary ones.
void Service::abandon_tid(Run& run)
{
    SendQueue& sends = run.ep.sends;
    initiator_.stop();
    negotiation_.end_own(run);
    for (u64 i = sends.head(); i != sends.started(); ++i) {
        if (!sends[i].done)
            flight_.assign(sends[i], run.ep);
    }
    flight_.cursor = sends.head();
    run.ep.budget.timeout.clear();
    run.run_again();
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
    report.packets_in_flight = repairer_.packets_in_flight();
    if (initiator_.busy())
        initiator_.report(report);
    else if (flight_.rnr_timer.armed() || flight_.after_rnr_nak ||
             (flight_.credits.exhausted() && flight_.packets() == 0 && !flight_.idle()))
        report.waiting_for = "the peer to post a receive";
    else if (flight_.acknowledged < flight_.sent)
        report.waiting_for = ep.sends.oldest_unfinished().is(kAnsweredOperations) ? "a response" : "an ACK";
    else if (ep.path.waiting())
        report.waiting_for = "the congestion window";
    else if (responder_.owes_responses() || ep.sends.has_started())
        report.waiting_for = "room in the network";
}

}  // namespace softhca::rc
