// SPDX-License-Identifier: GPL-2.0
// The RC service: a requester, a completer and a responder, with TID RDMA beside them.
#pragma once

#include "core/tid/initiator.h"
#include "core/tid/negotiation.h"
#include "core/tid/target.h"
#include "core/transport/completer.h"
#include "core/transport/responder.h"

namespace softhca {

class Reliable : Immovable {
public:
    void start_receiving(Psn first) { responder_.start(first); }
    void adopt(SavedResponses::Room& room) { responder_.adopt(room); }
    void start_sending(const Endpoint& qp);
    // The retry counts have changed.
    void restock(const hca_qp_attr& attr) { completer_.restock(attr); }
    // Gives back what a failed QP no longer needs.
    void stop();

    void receive(Run& run, const Packet& packet);
    void transmit(Run& run);
    Nanoseconds deadline() const;

    Psn next() const { return flight_.assigned; }
    Psn expected() const { return responder_.expected(); }
    void report(const Endpoint& qp, struct hca_qp_report& report) const;

private:
    void receive_tid(Run& run, const Packet& packet);
    const char* waiting_for(const Endpoint& qp) const;

    Flight flight_;
    Completer completer_;
    Responder responder_;
    tid::Negotiation negotiation_;
    tid::Initiator initiator_{negotiation_};
    tid::Target target_{negotiation_};
};

}  // namespace softhca
