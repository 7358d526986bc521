// SPDX-License-Identifier: GPL-2.0
// A process's QP in any format, with a library that posts to its rings and polls them.
#pragma once

#include "kunit/host/sim/host.h"

namespace sim {

// A QP with a PD and CQs of its own.
struct Queues {
    Pd& pd;
    Cq& send_cq;
    Cq& recv_cq;
    Srq* srq;
    Qp& qp;
};

Queues open_as_process(Host& host, const QpOptions& options, u32 cq_entries);

}  // namespace sim
