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
    explicit Service(tid::FlowPool& flows) : flows_(flows) {}

    Errno reserve_responder_resources(Endpoint& ep, u32 count) override
    {
        return responder_.saved().reserve(ep, count);
    }
    void modified(Endpoint& ep, hca_qp_state previous) override;
    void stop() override;
    void receive(Run& run, Incoming& packets) override;
    Instant transmit(Run& run) override;
    void query(const Endpoint& ep, hca_qp_attr& attr) const override;
    void report(const Endpoint& ep, struct hca_qp_report& report) const override;

private:
    // In requester.cpp. Turns requests into packets, as far as cwnd and the run's budget allow.
    void send_requests(Run& run);
    void receive_tid(Run& run, const Packet& packet);

    InFlight flight_;
    Completer completer_;
    Responder responder_;

    tid::FlowPool& flows_;
    tid::Negotiation negotiation_;
    tid::Initiator initiator_{negotiation_, flows_};
    tid::Target target_{negotiation_, flows_};
};

}  // namespace softhca::rc
