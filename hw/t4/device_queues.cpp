// SPDX-License-Identifier: GPL-2.0
// Fetches WQEs and publishes CQEs. A request's cookie is its index.
#include "hw/t4/device_queues.h"

#include "hw/t4/wqe.h"

namespace softhca::t4 {

Result<QpRings> QpRings::create(env_context* mapper, const QpSpec& spec)
{
    auto send = TRY_GET(WorkRing::create(mapper, spec.caps.max_send_wr, abi::kSendSlots));
    if (spec.srq != nullptr)
        return QpRings{.send = std::move(send)};

    auto receive = TRY_GET(WorkRing::create(mapper, spec.caps.max_recv_wr, abi::kReceiveSlots));
    return QpRings{.send = std::move(send), .receive = std::move(receive)};
}

DeviceQueues::DeviceQueues(const QpSpec& spec, QpRings rings, CqPair<DeviceCq> cqs, Poster poster)
    : WorkQueues(spec.owner), rings_(std::move(rings)), cqs_(cqs), has_srq_(spec.srq != nullptr), poster_(poster)
{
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
        decode_send(wqe, poster_, request, payload);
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

// Before rdma-core 54 the provider's own flush loses what other QPs have waiting on the CQ. So the device writes a
// process's flush CQEs itself, unless it has lost track of the rings.
bool DeviceQueues::left_to_host(const Completion& completion) const
{
    return completion.wc.status == HCA_FLUSHED && (poster_ == Poster::kKernel || lost_track());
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
    return cqs_.send->publish(Cqe::for_send(completion), completion);
}

Published DeviceQueues::complete_receive(const Completion& completion)
{
    const u32 srq_entry = has_srq_ ? kFirstSrqEntry + completion.cookie : 0;
    // The host can be told of only one SRQ entry.
    if (left_to_host(completion) && withheld_.srq_entry == 0) {
        withheld_.srq_entry = srq_entry;
        return Published::kNothing;
    }
    return cqs_.receive->publish(Cqe::for_receive(completion, next_msn_++, srq_entry), completion);
}

// The provider rewinds its send ring, but neither its place in the receive ring nor its MSN.
void DeviceQueues::reset()
{
    sends_.restart(DoorbellReader::From::kFirstSlot);
    receives_.restart(DoorbellReader::From::kNextFreeSlot);
    lost_track_.store(false);
    withheld_ = {};
}

}  // namespace softhca::t4
