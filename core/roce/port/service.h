// SPDX-License-Identifier: GPL-2.0
// What RC, UC and UD have in common as transports: the order of a run.
#pragma once

#include "core/roce/port/device.h"
#include "core/roce/port/incoming.h"

namespace softhca::roce {

// `Service` has resume(), which goes on with packets that an earlier run had to leave, receive(Incoming&), and
// transmit(), which is called from RTR to SQD.
template <typename Service>
void run_service(Service& service, Port& port, const QpParts& qp, const hca_run& conditions,
                 Transport::Scratch& scratch)
{
    const Port::Session session{port, conditions, scratch};
    if (!qp.memory.is_parked()) [[likely]] {
        service.resume();
        // The gate takes a run that has asked for no arrival to have found the inbox empty.
        if (!qp.budget.may_receive())
            qp.budget.run_again();
        for (hca_arrival arrival; port.next_arrival(arrival);) {
            Incoming packets{port, arrival};
            service.receive(packets);
        }
    }
    qp.receives.publish();
    if (qp.state.may_transmit())
        service.transmit();
}

// Each is defined in its service's directory. They may sleep.
Result<Owned<Transport>> make_rc(const QpParts& qp, Device& device);
Result<Owned<Preparation>> prepare_rc(Device& device, const hca_qp_attr& attr, u32 mask);
Result<Owned<Transport>> make_uc(const QpParts& qp, Device& device);
Result<Owned<Transport>> make_ud(const QpParts& qp, Device& device);

}  // namespace softhca::roce
