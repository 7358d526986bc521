// SPDX-License-Identifier: GPL-2.0
// Polls the software CQ ahead of the hardware CQ. The device writes under the same lock, so every loop here ends.
#include "hw/t4/host_cq.h"

namespace softhca::t4 {

u32 HostCq::poll(std::span<hca_wc> out)
{
    u32 count = 0;
    while (count < out.size()) {
        if (finished_.size() != 0)
            out[count++] = finished_.pop();
        else if (!absorb_one())
            break;
    }
    return count;
}

SoftwareCq& HostCq::absorb()
{
    for (u32 left = ring_.unconsumed(); left != 0; --left)
        absorb_one();
    return finished_;
}

bool HostCq::has_room()
{
    return finished_.size() + ring_.unconsumed() < finished_.capacity() || absorb().size() < finished_.capacity();
}

bool HostCq::absorb_one()
{
    Cqe cqe;
    if (!ring_.consume(cqe))
        return false;

    if (cqe.opcode == abi::kTerminate)
        return true;
    if (cqe.from_send_queue || cqe.opcode == abi::kReadResponse) {
        if (HostSendQueue* queue = senders_.find(cqe.qpn))
            queue->accept(cqe, finished_);
    } else if (HostReceiveQueue* queue = receivers_.find(cqe.qpn)) {
        queue->accept(cqe, finished_);
    }
    return true;
}

}  // namespace softhca::t4
