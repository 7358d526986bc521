// SPDX-License-Identifier: GPL-2.0
// A transport service: RC, UC or UD. A QP gets one when it is created, and leaves its packets to it.
#pragma once

#include "core/endpoint/incoming.h"

namespace softhca {

// Called inside the gate, unless it says otherwise.
class Service : public Allocated {
public:
    virtual ~Service() = default;

    // Comes before a modify that sets max_dest_rd_atomic, outside the gate, and may sleep.
    virtual Errno reserve_responder_resources(Endpoint& /*ep*/, u32 /*count*/) { return Errno::kOk; }
    // A modify has taken the QP from `previous` to the state that it now has, which may be the same.
    virtual void modified(Endpoint& ep, hca_qp_state previous) = 0;
    // The QP is about to get another address, and has no request under way.
    virtual void leave_peer() {}
    // Gives back what a failed QP no longer needs.
    virtual void stop() {}

    // See hca_qp_hasten().
    virtual bool hasten() { return false; }

    // Goes on with packets that an earlier run had to leave.
    virtual void resume(Run& /*run*/) {}
    virtual void receive(Run& run, Incoming& packets) = 0;
    // Sends what is due, from RTR to SQD. Returns when the next timer runs out.
    virtual Instant transmit(Run& run) = 0;

    // Brings the PSNs, and whatever else has moved since it was set, up to date.
    virtual void query(const Endpoint& ep, hca_qp_attr& attr) const = 0;
    virtual void report(const Endpoint& /*ep*/, struct hca_qp_report& /*report*/) const {}
};

namespace uc {
Result<Owned<Service>> make_service();
}
namespace ud {
Result<Owned<Service>> make_service();
}

}  // namespace softhca
