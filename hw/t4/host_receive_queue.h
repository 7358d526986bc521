// SPDX-License-Identifier: GPL-2.0
// The host half of a QP's receive side, whether the requests are its own or an SRQ's.
#pragma once

#include "hw/t4/host_queue.h"
#include "hw/t4/host_srq.h"

namespace softhca::t4 {

class HostReceiveQueue : public HostQueue {
public:
    // With an SRQ, `ring` is empty.
    HostReceiveQueue(u32 qpn, const WorkRing& ring, HostSrq* srq, Supervisor& supervisor)
        : HostQueue(qpn, ring, supervisor), srq_(srq)
    {
    }
    Errno allocate() { return wr_ids_.allocate(circle().size()); }

    Errno post(const hca_recv_wr& wr);

    void accept(const Cqe& cqe, SoftwareCq& out);
    // Flushes the requests before `stop` that have not completed, and the SRQ entry, unless that is zero.
    void flush(u32 stop, u32 held_srq_entry, SoftwareCq& out);
    void restart(Cursor cursor, u32 next_msn);

private:
    std::optional<u64> retire(u32 srq_entry);

    HostSrq* srq_;
    Array<u64> wr_ids_;
    u32 next_msn_ = kFirstMsn;
};

}  // namespace softhca::t4
