// SPDX-License-Identifier: GPL-2.0
// The Reliable Connection service, which XRC shares. It hands a QP's packets to the requester's and the responder's
// parts, and has them send in order of urgency. docs/architecture.md has a picture.
#include "core/roce/port/service.h"

#include "core/roce/rc/completer.h"
#include "core/roce/rc/responder.h"

namespace softhca::roce::rc {
namespace {

class ReliableConnection final : public Transport {
public:
    ReliableConnection(const QpParts& qp, Device& device) : qp_(qp), device_(device) {}

    void modified(hca_qp_state previous) override;
    void reset() override { renew(*this, qp_, device_); }
    void stop() override;
    bool hasten() override { return responder_.hasten(); }
    void run(const hca_run& conditions, Scratch& scratch) override
    {
        run_service(*this, connection_, qp_, conditions, scratch);
    }
    void query(hca_qp_attr& attr) const override;
    void report(struct hca_qp_report& report) const override;

    void resume();
    void receive(Incoming& packets);
    void transmit();

private:
    friend struct Resources;

    void move_to(PeerRef peer);
    void receive_reliable(Incoming& packets);
    void receive_selective(const Packet& packet);
    void receive_refusal(const selective::Refusal& refusal);
    u32 packets_in_flight() const;

    const QpParts& qp_;
    Device& device_;
    Path path_{qp_};
    Connection connection_{qp_, device_.config().batching, kReliable, &path_};
    Retries retries_{qp_, path_};
    Negotiation negotiation_{qp_, connection_, device_.config().tid};
    const Validator validator_{qp_};
    TidSlot tid_{{qp_, connection_, path_, retries_, negotiation_, validator_}, device_.config().tid_always};

    InFlight flight_{qp_};
    Requester requester_{qp_, connection_, path_, retries_, negotiation_, tid_, flight_};
    Repairer repairer_{qp_, connection_, path_, retries_, negotiation_, flight_, requester_};
    Completer completer_{qp_, connection_, path_, retries_, flight_, repairer_};
    Responder responder_{qp_, device_, connection_, path_, negotiation_, validator_};
};

struct Resources final : Preparation {
    void commit(Transport& transport) override
    {
        auto& connection = static_cast<ReliableConnection&>(transport);
        connection.responder_.grow(responses);
        if (peer && !connection.path_.leads_to(*peer))
            connection.move_to(std::move(peer));
    }

    Array<SavedResponses::Response> responses;
    PeerRef peer;
};

// No request is under way. All that was agreed with an earlier peer, or charged to it, goes.
void ReliableConnection::move_to(PeerRef peer)
{
    stop();
    renew(negotiation_, qp_, connection_, device_.config().tid);
    renew(repairer_, qp_, connection_, path_, retries_, negotiation_, flight_, requester_);
    renew(path_, qp_);
    path_.attach(std::move(peer));
}

void ReliableConnection::modified(hca_qp_state previous)
{
    const hca_qp_state state = qp_.state.state();
    const hca_qp_attr& attr = qp_.state.attr();
    connection_.modified();
    // A request is parked for a page for less time than a peer that is set up like this QP takes to time out.
    qp_.memory.set_patience(min(retries_.timeout() / 2, 32 * kMillisecond));
    if (state == HCA_RTR) {
        responder_.start(Psn{attr.rq_psn});
    } else if (state == HCA_RTS && previous == HCA_RTR) {
        flight_.acknowledged = flight_.next = flight_.sent = flight_.assigned = Psn{attr.sq_psn};
        flight_.cursor = qp_.sends.head();
        retries_.refill();
    } else if (state == HCA_SQD && previous == HCA_SQD) {
        retries_.refill();
    }
    if (state == HCA_RTS && qp_.state.type().type != HCA_QP_XRC_TARGET)
        negotiation_.begin();
}

void ReliableConnection::stop()
{
    repairer_.stop();
    responder_.stop_selective_repeat();
    tid_.clear();
    path_.release();
}

void ReliableConnection::resume()
{
    responder_.resume();
    completer_.resume();
}

void ReliableConnection::receive(Incoming& packets)
{
    while (connection_.next(packets)) {
        const Packet& packet = packets.packet();
        const Role role = packet.info().role;
        if ((packet.opcode & kServiceMask) == kReliable) [[likely]] {
            receive_reliable(packets);
        } else if (role == Role::kSelective) {
            receive_selective(packet);
        } else if (connection_.is_negotiation(packet)) {
            negotiation_.receive(packet);
        } else if (role == Role::kTid && !connection_.xrc()) {
            tid_.receive(packet, responder_.between_messages() && responder_.expected().on_wire() == packet.psn);
        } else {
            qp_.monitor.count(hca_rx_drop_unexpected);
        }
    }
}

void ReliableConnection::receive_reliable(Incoming& packets)
{
    const Packet& packet = packets.packet();
    const OpcodeInfo& info = packet.info();
    const bool is_request = info.role == Role::kRequest;
    if (packet.xrc != connection_.xrc() || (packet.xrc && is_request && qp_.state.type().type == HCA_QP_XRC_INITIATOR))
        [[unlikely]]
        return qp_.monitor.count(hca_rx_drop_unexpected);
    is_request ? responder_.receive(packet) : completer_.receive(packet);
    if (!info.last)
        is_request ? responder_.receive_middles(packets) : completer_.receive_middles(packets);
}

void ReliableConnection::receive_selective(const Packet& packet)
{
    std::span<const u8> rest = packet.payload;
    if (selective::Sack sack; packet.opcode == kSack && take(rest, sack) && rest.size() % sizeof(Be64) == 0) {
        if (!negotiation_.accepts_sack(sack.nonce))
            return negotiation_.refuse(packet);
        completer_.receive_sack(packet.psn, sack, rest);
    } else if (selective::Probe probe; packet.opcode == kProbe && take(rest, probe)) {
        if (negotiation_.peers_selective() != u32{probe.nonce})
            return negotiation_.refuse(packet);
        responder_.receive_probe(packet.psn, probe.stamp, rest);
    } else if (selective::Refusal refusal; packet.opcode == kRefusal && take(rest, refusal)) {
        receive_refusal(refusal);
    } else {
        qp_.monitor.count(hca_rx_drop_malformed);
    }
}

// A refusal counts only if it quotes a packet of the present agreement.
void ReliableConnection::receive_refusal(const selective::Refusal& refusal)
{
    const u32 nonce = load_unaligned<Be32>(refusal.start.data());
    if (refusal.opcode == kSack && negotiation_.peers_selective() == nonce) {
        negotiation_.end_peers();
        responder_.stop_selective_repeat();
    } else if (refusal.opcode == kProbe && negotiation_.own_selective() == nonce && !tid_.busy()) {
        negotiation_.end_own();
        completer_.go_back("extensions refused");
    } else if (kOpcodes[refusal.opcode].role != Role::kTid) {
        qp_.monitor.count(hca_rx_drop_unexpected);
    } else if (tid_.busy() && tid_.get()->refused(refusal.start)) {
        negotiation_.end_own();
        requester_.take_over_started();
    }
}

u32 ReliableConnection::packets_in_flight() const
{
    return repairer_.packets_in_flight() + (tid_.get() != nullptr ? tid_.get()->packets_in_flight() : 0);
}

// Responses go first: the peer is waiting for them, and most cost little. Any step may fail the QP.
void ReliableConnection::transmit()
{
    const QpState& qp = qp_.state;
    Sends& sends = qp_.sends;
    connection_.begin_transmitting();
    repairer_.judge();
    completer_.expire();
    path_.begin_run(packets_in_flight());
    if (qp.state() == HCA_RTS) {
        // A peer may post its receive only once its own send has completed, and then a reply with the ACK is too soon.
        if (flight_.after_rnr_nak || qp.attr().rnr_retry == 0) [[unlikely]]
            responder_.never_delay_acks();
        sends.fetch();
        if (sends.has_waiting())
            responder_.note_request(sends[sends.started()]);
    }
    if (!qp.failed())
        responder_.respond();
    if (tid_.get() != nullptr && !qp.failed()) [[unlikely]]
        tid_.get()->respond();
    if (!qp.failed())
        negotiation_.transmit();
    if (!qp.failed() && qp.state() >= HCA_RTS) {
        if (repairer_.active()) [[unlikely]]
            repairer_.repair();
        requester_.transmit();
        repairer_.probe_if_silent();
        if (tid_.get() != nullptr && !qp.failed()) [[unlikely]]
            tid_.get()->request();
    }
    path_.end_run(packets_in_flight());
}

void ReliableConnection::query(hca_qp_attr& attr) const
{
    attr.sq_psn = flight_.assigned.on_wire();
    attr.rq_psn = responder_.expected().on_wire();
}

void ReliableConnection::report(struct hca_qp_report& report) const
{
    report.tid = negotiation_.describe();
    report.cwnd = path_.cwnd();
    retries_.report(report);
    if (qp_.state.failed())
        return;
    report.packets_in_flight = repairer_.packets_in_flight();
    if (tid_.busy())
        tid_.get()->report(report);
    else if (flight_.rnr_timer.running() || flight_.after_rnr_nak ||
             (flight_.credits.exhausted() && flight_.packets() == 0 && !flight_.idle()))
        report.waiting_for = "the peer to post a receive";
    else if (flight_.acknowledged < flight_.sent)
        report.waiting_for = qp_.sends.oldest_unfinished().is(kAnsweredOperations) ? "a response" : "an ACK";
    else if (path_.waiting())
        report.waiting_for = "the congestion window";
    else if (responder_.owes_responses() || qp_.sends.has_started())
        report.waiting_for = "room in the network";
}

}  // namespace
}  // namespace softhca::roce::rc

namespace softhca::roce {

Result<Owned<Preparation>> prepare_rc(Device& device, const hca_qp_attr& attr, u32 mask)
{
    // Moving to ERR or RESET must not fail for lack of memory.
    if ((mask & (HCA_ATTR_MAX_DEST_RD_ATOMIC | HCA_ATTR_AV)) == 0)
        return Owned<Preparation>{};
    auto resources = TRY_GET(make<rc::Resources>());
    if ((mask & HCA_ATTR_MAX_DEST_RD_ATOMIC) != 0)
        TRY(rc::SavedResponses::allocate(resources->responses, attr.max_dest_rd_atomic));
    if ((mask & HCA_ATTR_AV) != 0)
        resources->peer = TRY_GET(device.peers().find(ecn_capable(attr.av), attr.path_mtu));
    return resources;
}

Result<Owned<Transport>> make_rc(const QpParts& qp, Device& device)
{
    return make<rc::ReliableConnection>(qp, device);
}

}  // namespace softhca::roce
