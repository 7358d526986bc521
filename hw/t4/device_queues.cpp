// SPDX-License-Identifier: GPL-2.0
// Fetches WQEs and publishes CQEs. A request's cookie is its index.
#include "hw/t4/device_queues.h"

#include "hw/t4/wqe.h"

namespace softhca::t4 {

Result<QpRings> QpRings::create(const QpSpec& spec)
{
    auto send = WorkRing::create(ring_owner(spec.context), spec.caps.max_send_wr, abi::kSendSlots);
    TRY(send.error());
    if (spec.srq != nullptr)
        return QpRings{.send = send.take()};

    auto receive = WorkRing::create(ring_owner(spec.context), spec.caps.max_recv_wr, abi::kReceiveSlots);
    TRY(receive.error());
    return QpRings{.send = send.take(), .receive = receive.take()};
}

DeviceQueues::DeviceQueues(const QpSpec& spec, QpRings rings)
    : WorkQueues(spec), rings_(std::move(rings)), send_cq_(static_cast<DeviceCq&>(spec.send_cq)),
      receive_cq_(static_cast<DeviceCq&>(spec.recv_cq)), srq_(spec.srq), of_process_(spec.context != nullptr)
{
}

Operations DeviceQueues::peer_operations() const
{
    return Operations{HCA_SEND, HCA_SEND_INV, HCA_WRITE, HCA_WRITE_IMM, HCA_READ};
}

Fetched DeviceQueues::take(DoorbellReader& reader, Wqe& wqe)
{
    if (lost_track())
        return Fetched::kNothing;
    const Fetched fetched = reader.take(wqe);
    if (fetched == Fetched::kCorrupt)
        lose_track();
    return fetched;
}

Fetched DeviceQueues::fetch_send(SendRequest& request, SendPayload payload)
{
    Wqe wqe;
    const Fetched fetched = take(sends_, wqe);
    if (fetched == Fetched::kRequest) {
        request.work.wr_id = request.cookie = wqe.header().index;
        decode_send(wqe, of_process_, request, payload);
    }
    return fetched;
}

Fetched DeviceQueues::fetch_receive(ReceiveRequest& request, std::span<Sge> sges)
{
    Wqe wqe;
    const Fetched fetched = take(receives_, wqe);
    if (fetched == Fetched::kRequest) {
        request.wr_id = request.cookie = wqe.header().index;
        decode_receive(wqe, request, sges);
    }
    return fetched;
}

// Before rdma-core 54 the provider's own flush loses what other QPs have waiting on the CQ, so it is a last resort.
bool DeviceQueues::left_to_host(const Completion& completion) const
{
    return completion.wc.status == HCA_FLUSHED && (!of_process_ || lost_track());
}

Published DeviceQueues::complete_send(const Completion& completion)
{
    if (left_to_host(completion)) {
        ++withheld_.sends;
        return Published::kNothing;
    }
    // The host counts READ responses to tell which READ each one answers, so it needs them all.
    if (!completion.signalled && !kReads.has(completion.operation))
        return Published::kNothing;
    return send_cq_.publish(Cqe::for_send(completion), completion.signalled);
}

Published DeviceQueues::complete_receive(const Completion& completion)
{
    const u32 srq_entry = srq_ != nullptr ? kFirstSrqEntry + completion.cookie : 0;
    // The host can be told of only one SRQ entry.
    if (left_to_host(completion) && withheld_.srq_entry == 0) {
        withheld_.srq_entry = srq_entry;
        return Published::kNothing;
    }
    return receive_cq_.publish(Cqe::for_receive(completion, next_msn_++, srq_entry), true);
}

// The provider rewinds its send ring, but neither its place in the receive ring nor its MSN.
void DeviceQueues::reset()
{
    sends_.restart(true);
    receives_.restart(false);
    lost_track_.store(false);
    withheld_ = {};
}

}  // namespace softhca::t4
