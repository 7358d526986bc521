// SPDX-License-Identifier: GPL-2.0
// The host half of a CQ. It hands each CQE to its queue, which adds to the software CQ whatever the consumer is owed.
#pragma once

#include "hw/t4/cqe_ring.h"
#include "hw/t4/host_receive_queue.h"
#include "hw/t4/host_send_queue.h"

namespace softhca::t4 {

// The CQ's lock guards it all.
class HostCq {
public:
    explicit HostCq(CqeRing& ring) : ring_(ring) {}
    Errno allocate() { return finished_.allocate(ring_.entries().size() - 1); }

    void attach(HostSendQueue& queue) { senders_.add(queue); }
    void attach(HostReceiveQueue& queue) { receivers_.add(queue); }
    // These must follow absorb(), or a CQE could be left behind for the next QP of the same number.
    void detach(HostSendQueue& queue) { senders_.remove(queue); }
    void detach(HostReceiveQueue& queue) { receivers_.remove(queue); }

    u32 poll(std::span<hca_wc> out);
    // Empties the hardware CQ into the software CQ, which it returns. Whatever is added there next comes in order.
    SoftwareCq& absorb();
    // Whether the consumer can be owed one more completion. CQEs that it will never see take no room from it.
    bool has_room();
    SoftwareCq& finished() { return finished_; }

private:
    bool absorb_one();

    CqeRing& ring_;
    SoftwareCq finished_;
    QpnTable<HostSendQueue, 64> senders_;
    QpnTable<HostReceiveQueue, 64> receivers_;
};

}  // namespace softhca::t4
