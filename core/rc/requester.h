// SPDX-License-Identifier: GPL-2.0
// The RC requester, which turns requests into packets.
#pragma once

#include "core/endpoint/send_work.h"
#include "core/rc/repairer.h"
#include "core/tid/initiator.h"

namespace softhca::rc {

struct RequestFeatures {
    bool pads, joins_reads;
};

// Sends from `flight.next` on, as far as the window, the peer's credits and the run's budget allow. The run has
// fetched what was posted.
void send_requests(Run& run, InFlight& flight, tid::Initiator& tid, RequestFeatures features);

// Asks for the responses from `psn` to `end` of a READ, an atomic, a FLUSH or an ATOMIC WRITE. A bad buffer marks the
// request as failed.
[[nodiscard]] bool send_rd_atomic_packet(Run& run, SendEntry& entry, Psn psn, Psn end, AckRequest ack_request);

}  // namespace softhca::rc
