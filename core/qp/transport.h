// SPDX-License-Identifier: GPL-2.0
// What a QP asks of whatever carries its messages, and what that has to work with.
#pragma once

#include "core/qp/receives.h"
#include "core/qp/sends.h"

namespace softhca {

// The parts of one QP, which outlast its transport. Each class of a transport keeps the ones that it needs.
struct QpParts {
    QpState& state;
    Sends& sends;
    Receives& receives;
    MemoryAccess& memory;
    Timers& timers;
    Budget& budget;
    const Monitor& monitor;
};

// It is called inside the QP's gate.
class Transport : public Allocated {
public:
    // Memory for one run, 64-byte aligned.
    using Scratch = std::array<u8, 4224>;

    virtual ~Transport() = default;

    // A modify has taken the QP from `previous` to the state that it now has, which may be the same. It is not RESET.
    virtual void modified(hca_qp_state previous) = 0;
    // Forgets everything.
    virtual void reset() = 0;
    // Gives back what a failed QP no longer needs.
    virtual void stop() {}
    // See hca_qp_hasten().
    virtual bool hasten() { return false; }

    // Takes what has arrived, in any state, and sends what is due.
    virtual void run(const hca_run& conditions, Scratch& scratch) = 0;

    // Brings the PSNs, and whatever else has moved since it was set, up to date.
    virtual void query(hca_qp_attr& /*attr*/) const {}
    virtual void report(struct hca_qp_report& /*report*/) const {}
};

// What a modify needs and could not get inside the gate.
class Preparation : public Allocated {
public:
    virtual ~Preparation() = default;
    // The modify is valid, and is about to take effect.
    virtual void commit(Transport& transport) = 0;
};

// A family of transports, one of which a device has. It also keeps whatever their QPs share.
class Fabric : public Allocated {
public:
    virtual ~Fabric() = default;

    // Null if it has no such type.
    virtual const QpType* find(u32 type) const = 0;
    // May sleep.
    virtual Result<Owned<Transport>> make_transport(const QpParts& qp) = 0;
    // Comes before a modify, outside the gate, and may sleep. `attr` is what the QP's attributes would become, and has
    // not been checked yet.
    virtual Result<Owned<Preparation>> prepare(const QpType& /*type*/, const hca_qp_attr& /*attr*/, u32 /*mask*/)
    {
        return Owned<Preparation>{};
    }

    // For a fabric that has packets. See hca_device_set_mtu(), hca_steer() and hca_device_census().
    virtual void set_mtu(u32 /*mtu*/) {}
    virtual u32 steer(const hca_arrival& arrival, u32& qpn) const
    {
        qpn = HCA_NO_QPN;
        return arrival.end;
    }
    virtual void count(hca_census& /*census*/) {}
};

}  // namespace softhca
