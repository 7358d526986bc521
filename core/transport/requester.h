// SPDX-License-Identifier: GPL-2.0
// Turns an RC QP's requests into packets, as far as the window and the budget allow.
#pragma once

#include "core/tid/initiator.h"
#include "core/transport/flight.h"
#include "core/transport/run.h"

namespace softhca {

class Requester {
public:
    Requester(Run& run, Flight& flight, tid::Initiator& tid) : run_(run), qp_(run.qp), flight_(flight), tid_(tid) {}

    void transmit();

private:
    bool start_next();
    bool send_data(SendEntry& entry);
    bool send_question(SendEntry& entry);
    Packet question(const SendEntry& entry, Psn end) const;
    void advance_to(Psn end);

    Run& run_;
    Endpoint& qp_;
    Flight& flight_;
    tid::Initiator& tid_;
};

}  // namespace softhca
