// SPDX-License-Identifier: GPL-2.0
// Places WQEs. The ledgers alone say when a queue is full: the rings are made large enough for whatever they admit.
//
// The wake-up with which the core ends a chain is the doorbell. In a failed QP it sends nothing and flushes again.
#include "hw/irdma/host_queues.h"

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

class HostQueues final : public DeviceQueues {
public:
    HostQueues(const QpSpec& spec, SharedMemory memory, const QpLayout& layout)
        : DeviceQueues(spec, std::move(memory), layout, {0, &send_ledger_, &receive_ledger_}),
          send_cq_(static_cast<HostCq&>(spec.send_cq)), recv_cq_(static_cast<HostCq&>(spec.recv_cq)),
          send_ledger_(dialect().datagrams), receive_ledger_(dialect().datagrams),
          receive_stride_(layout.receive_stride)
    {
    }

    ~HostQueues() override { forget_requests(); }

    Errno allocate(const hca_qp_caps& caps)
    {
        TRY(send_ledger_.allocate(caps.max_send_wr));
        return receive_ledger_.allocate(caps.max_recv_wr);
    }

    void reset() override
    {
        DeviceQueues::reset();
        forget_requests();
    }

    Errno post_send(const hca_send_wr& wr) override
    {
        Wqe wqe{};
        auto quanta = encode_send(wr, dialect(), wqe);
        TRY(quanta.error());
        if (send_ledger_.full())
            return Errno::kNoMemory;

        const WorkRing& ring = sends().ring();
        const u32 room = quanta_left_in_chunk(next_send_);
        const Position at = next_send_ + (*quanta <= room ? 0 : room);
        send_ledger_.add(
            {wr.work.wr_id, static_cast<u16>(ring.index(at)), static_cast<u8>(completion_opcode(wr.work.operation))});
        ring.fill_with_nops(next_send_, at);
        ring.post(at, *quanta, wqe);
        next_send_ = at + *quanta;
        return Errno::kOk;
    }

    Errno post_receive(const hca_recv_wr& wr) override
    {
        Wqe wqe{};
        auto quanta = encode_receive(wr, wqe);
        TRY(quanta.error());
        if (receive_ledger_.full())
            return Errno::kNoMemory;

        receive_ledger_.add({.wr_id = wr.wr_id, .opcode = HCA_WC_RECEIVE});
        receives().ring().post(next_receive_, *quanta, wqe);
        next_receive_ += receive_stride_;
        return Errno::kOk;
    }

private:
    void forget_requests()
    {
        send_cq_.forget(send_ledger_);
        recv_cq_.forget(receive_ledger_);
    }

    HostCq& send_cq_;
    HostCq& recv_cq_;
    Ledger send_ledger_;
    Ledger receive_ledger_;
    u32 receive_stride_;
    Position next_send_ = 0;
    Position next_receive_ = 0;
};

}  // namespace

Result<Owned<WorkQueues>> create_host_queues(const QpSpec& spec)
{
    const QpLayout layout = layout_for(spec.caps);
    auto memory = SharedMemory::create(nullptr, layout.receive_offset + layout.receive_quanta * abi::kQuantumBytes);
    TRY(memory.error());
    auto queues = make<HostQueues>(spec, memory.take(), layout);
    if (!queues)
        return Errno::kNoMemory;
    TRY(queues->allocate(spec.caps));
    return queues;
}

}  // namespace softhca::irdma
