// SPDX-License-Identifier: GPL-2.0
// Places WQEs. The logs alone say when a queue is full: the rings are made large enough for whatever they admit.
//
// The wake-up with which the core ends a chain is the doorbell. In a failed QP it sends nothing and flushes again.
#include "hw/irdma/device_queues.h"

#include "hw/irdma/host_cq.h"

namespace softhca::irdma {
namespace {

// Padding included, a chunk holds at least as many WQEs as it has strides. The first and last may be used in part.
QpLayout layout_for(const hca_qp_caps& caps)
{
    const u32 send_quanta = std::bit_ceil(caps.max_send_wr * send_stride(caps) + 2 * abi::kChunkQuanta);
    return {.send_quanta = send_quanta,
            .receive_offset = send_quanta * abi::kQuantumBytes,
            .receive_quanta = std::bit_ceil(max(caps.max_recv_wr * receive_stride(caps), abi::kChunkQuanta)),
            .receive_stride = receive_stride(caps)};
}

class HostQueues final : public DeviceQueues, public QpPoster {
public:
    HostQueues(const QpSpec& spec, SharedMemory memory, const QpLayout& layout, CqPair<HostCq> cqs)
        : DeviceQueues(spec, std::move(memory), layout,
                       {Poster::kKernel, {cqs.send, cqs.receive}, 0, &send_log_, &receive_log_}),
          cqs_(cqs), send_log_(dialect().datagrams), receive_log_(dialect().datagrams),
          receive_stride_(layout.receive_stride)
    {
    }

    ~HostQueues() override { forget_requests(); }

    Errno allocate(const hca_qp_caps& caps)
    {
        TRY(send_log_.allocate(caps.max_send_wr));
        return receive_log_.allocate(caps.max_recv_wr);
    }

    void reset() override
    {
        DeviceQueues::reset();
        forget_requests();
    }

    Errno post_send(const hca_send_wr& wr) override
    {
        Wqe wqe{};
        auto quanta = TRY_GET(encode_send(wr, dialect(), wqe));
        if (send_log_.full())
            return Errno::kNoMemory;

        const WorkRing& ring = sends().ring();
        const u32 room = quanta_left_in_chunk(next_send_);
        const Position at = next_send_ + (quanta <= room ? 0 : room);
        send_log_.add(
            {wr.work.wr_id, static_cast<u16>(ring.index(at)), static_cast<u8>(completion_opcode(wr.work.operation))});
        ring.fill_with_nops(next_send_, at);
        ring.post(at, quanta, wqe);
        next_send_ = at + quanta;
        return Errno::kOk;
    }

    Errno post_receive(const hca_recv_wr& wr) override
    {
        Wqe wqe{};
        auto quanta = TRY_GET(encode_receive(wr, wqe));
        if (receive_log_.full())
            return Errno::kNoMemory;

        receive_log_.add({.wr_id = wr.wr_id, .opcode = HCA_WC_RECEIVE});
        receives().ring().post(next_receive_, quanta, wqe);
        next_receive_ += receive_stride_;
        return Errno::kOk;
    }

private:
    void forget_requests()
    {
        cqs_.send->forget(send_log_);
        cqs_.receive->forget(receive_log_);
    }

    CqPair<HostCq> cqs_;
    WrLog send_log_;
    WrLog receive_log_;
    u32 receive_stride_;
    Position next_send_ = 0;
    Position next_receive_ = 0;
};

}  // namespace

Result<QpHalves> create_host_queues(const QpSpec& spec)
{
    auto cqs = TRY_GET(spec.cqs_as<HostCq>());
    const QpLayout layout = layout_for(spec.caps);
    auto memory =
        TRY_GET(SharedMemory::create(nullptr, layout.receive_offset + layout.receive_quanta * abi::kQuantumBytes));
    auto queues = TRY_GET(make<HostQueues>(spec, std::move(memory), layout, cqs));
    TRY(queues->allocate(spec.caps));
    return queues;
}

}  // namespace softhca::irdma
