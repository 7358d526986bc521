// SPDX-License-Identifier: GPL-2.0
// The Reliable Connection service: a requester, a completer and a responder, with TID RDMA beside them.
#pragma once

#include "core/endpoint/service.h"
#include "core/rc/completer.h"
#include "core/rc/responder.h"
#include "core/tid/initiator.h"
#include "core/tid/target.h"

namespace softhca::rc {

class Service final : public softhca::Service {
public:
    Errno reserve_responder_resources(Endpoint& ep, u32 count) override
    {
        return responder_.saved().reserve(ep, count);
    }
    void modified(Endpoint& ep, hca_qp_state previous) override;
    void leave_peer() override;
    void stop() override;
    bool hasten() override { return responder_.hasten(); }
    void resume(Run& run) override;
    void receive(Run& run, Incoming& packets) override;
    Instant transmit(Run& run) override;
    void query(const Endpoint& ep, hca_qp_attr& attr) const override;
    void report(const Endpoint& ep, struct hca_qp_report& report) const override;

private:
    void receive_reliable(Run& run, Incoming& packets);
    void notice_reply(Run& run);
    void receive_tid(Run& run, const Packet& packet);
    void receive_selective(Run& run, const Packet& packet);
    void receive_refusal(Run& run, const selective::Refusal& refusal);
    void transmit_requests(Run& run);
    void abandon_tid(Run& run);
    u32 packets_in_flight() const;

    tid::Negotiation negotiation_;
    InFlight flight_;
    Repairer repairer_{flight_, negotiation_};
    Completer completer_{flight_, repairer_};
    Responder responder_{negotiation_};
    tid::Initiator initiator_{negotiation_};
    tid::Target target_{negotiation_};
};

}  // namespace softhca::rc
