// SPDX-License-Identifier: GPL-2.0
// The Unreliable Connection service. A request is done once it is sent, and what cannot be received is dropped.
#include "core/roce/port/service.h"

#include "core/roce/port/inbound_message.h"

namespace softhca::roce {
namespace {

class UnreliableConnection final : public Transport {
public:
    UnreliableConnection(const QpParts& qp, bool batching) : qp_(qp), connection_(qp, batching, kUnreliable, nullptr) {}

    void modified(hca_qp_state previous) override
    {
        connection_.modified();
        if (previous <= HCA_RTR)
            next_ = Psn{qp_.state.attr().sq_psn};
        if (previous <= HCA_INIT)
            expected_ = Psn{qp_.state.attr().rq_psn};
    }

    void reset() override { renew(*this, qp_, connection_.batching()); }
    void run(const hca_run& conditions, Scratch& scratch) override
    {
        run_service(*this, connection_, qp_, conditions, scratch);
    }

    void query(hca_qp_attr& attr) const override
    {
        attr.sq_psn = next_.on_wire();
        attr.rq_psn = expected_.on_wire();
    }

    void resume() {}

    void receive(Incoming& packets)
    {
        while (connection_.next(packets)) {
            const Packet& packet = packets.packet();
            if ((packet.opcode & kServiceMask) == kUnreliable && packet.qpn == qp_.state.number())
                take(packet);
            else
                qp_.monitor.count(hca_rx_drop_unexpected);
        }
    }

    void transmit()
    {
        connection_.begin_transmitting();
        qp_.sends.send_each(
            [&](SendEntry& entry) {
                entry.assign({next_.count(), connection_.packets_for(entry.length())});
            },
            [&](SendEntry& entry) { return send(entry); });
    }

private:
    bool send(SendEntry& entry)
    {
        Pacer& pacer = connection_.pacer();
        for (const Psn end = Psn{entry.extent().first} + entry.extent().count; next_ < end; next_ += 1) {
            if (!pacer.allows() || !qp_.budget.may_work() || !connection_.send_part(entry, next_, AckRequest::kNo))
                return false;
            pacer.sent();
        }
        return true;
    }

    // A gap loses the message that it falls in. Any first packet starts afresh, whatever its PSN.
    void take(const Packet& packet)
    {
        const Monitor& monitor = qp_.monitor;
        const bool in_sequence = expected_.distance_to(packet.psn) == 0;
        expected_ = Psn{packet.psn} + 1;
        if (!in_sequence)
            monitor.count(hca_out_of_sequence);
        if (!in_sequence || packet.info().first)
            message_.abandon();

        const Verdict verdict = message_.accept(packet);
        if (verdict.accepted())
            return;
        if (verdict.placed == Placed::kParked) {
            expected_ = Psn{packet.psn};
            return connection_.put_back();
        }
        message_.abandon();
        if (verdict.completed)
            validator_.fail_qp(verdict.on(packet.info().operation));
        else if (verdict.placed == Placed::kDropped)
            monitor.count(hca_rx_drop_page_fault);
        else if (verdict.syndrome != kRnrNak)
            monitor.count(verdict.syndrome == kNakRemoteAccess ? hca_resp_remote_access_errors
                                                               : hca_rx_drop_unexpected);
    }

    const QpParts& qp_;
    Connection connection_;
    const Validator validator_{qp_};
    InboundMessage message_{qp_, connection_, validator_};
    Psn next_;
    Psn expected_;
};

}  // namespace

Result<Owned<Transport>> make_uc(const QpParts& qp, Device& device)
{
    return make<UnreliableConnection>(qp, device.config().batching);
}

}  // namespace softhca::roce
