// SPDX-License-Identifier: GPL-2.0
// Checks the geometry that a provider claims against the memory that it registered, and builds queues there.
#include "hw/irdma/user_queues.h"

#include "hw/irdma/device_queues.h"

namespace softhca::irdma {
namespace {

class UserCq final : public CompletionRing, public Tenant {
public:
    UserCq(Process& process, const CqSpec& spec, SharedMemory memory)
        : CompletionRing(spec, std::move(memory), spec.entries), process_(process)
    {
    }

    ~UserCq() override { process_.move_out(*this); }

    u32 poll(std::span<hca_wc> /*out*/) override { return 0; }

    void evicted() override
    {
        const Guard guard{lock()};
        overflow();
    }

private:
    Process& process_;
};

class UserQueues final : public DeviceQueues, public Tenant {
public:
    UserQueues(Process& process, const QpSpec& spec, SharedMemory memory, const QpLayout& layout, u64 context)
        : DeviceQueues(spec, std::move(memory), layout, {.context = context}), process_(process),
          watch_(sends().ring(), spec.qpn, spec.owner)
    {
        process_.doorbell().add(watch_);
    }

    ~UserQueues() override
    {
        process_.doorbell().remove(watch_);
        process_.move_out(*this);
    }

    bool receives_are_silent() const override { return true; }

    Fetched fetch_send(SendRequest& request, SendPayload payload) override
    {
        Fetched fetched = DeviceQueues::fetch_send(request, payload);
        if (fetched == Fetched::kNothing && watch_.start(sends().cursor()))
            fetched = DeviceQueues::fetch_send(request, payload);
        if (fetched != Fetched::kNothing)
            watch_.stop();
        return fetched;
    }

    Errno post_send(const hca_send_wr& /*wr*/) override { return Errno::kInvalid; }
    Errno post_receive(const hca_recv_wr& /*wr*/) override { return Errno::kInvalid; }

    void evicted() override { declare_corrupt(); }

private:
    Process& process_;
    Watch watch_;
};

constexpr bool is_ring(u64 quanta, u32 spare, u32 pages)
{
    return is_power_of_two(quanta) && quanta > spare && quanta >= abi::kChunkQuanta && quanta <= abi::kMaxRingQuanta &&
           quanta * abi::kQuantumBytes <= pages * abi::kPageBytes;
}

Result<QpLayout> layout_for(const hca_qp_caps& caps, const abi::MemoryRequest& shape)
{
    const u64 send_quanta = u64{caps.max_send_wr} * send_stride(caps);
    const u64 receive_quanta = u64{caps.max_recv_wr} * receive_stride(caps);
    if (!is_ring(send_quanta, abi::kSpareSendQuanta, shape.send_pages) ||
        !is_ring(receive_quanta, receive_stride(caps), shape.receive_pages))
        return Errno::kInvalid;
    return QpLayout{.send_quanta = static_cast<u32>(send_quanta),
                    .receive_offset = shape.send_pages * abi::kPageBytes,
                    .receive_quanta = static_cast<u32>(receive_quanta),
                    .receive_stride = receive_stride(caps)};
}

}  // namespace

Result<Owned<CompletionQueue>> create_user_cq(Process& process, CqSpec& spec)
{
    auto request = spec.call.request<abi::CqRequest>();
    TRY(request.error());
    auto pages = process.take_pages(request->ring, abi::kCqRing);
    TRY(pages.error());
    const u32 slots = spec.entries;
    const size_t ring_bytes = pages->shape.cq_pages * abi::kPageBytes;
    if (slots < abi::kMinCqSlots || slots > abi::kMaxCqSlots || slots * sizeof(Slot) > ring_bytes ||
        request->shadow != request->ring + ring_bytes)
        return Errno::kInvalid;

    auto cq = make<UserCq>(process, spec, std::move(pages->memory));
    if (!cq)
        return Errno::kNoMemory;
    TRY(spec.call.reply(abi::CqReply{spec.number, slots}));
    TRY(process.move_in(*cq, request->ring));
    spec.entries = slots / 2 - 1;
    return cq;
}

Result<Owned<WorkQueues>> create_user_queues(Process& process, QpSpec& spec)
{
    auto request = spec.call.request<abi::QpRequest>();
    TRY(request.error());
    auto pages = process.take_pages(request->rings, abi::kQpRings);
    TRY(pages.error());
    hca_qp_caps& caps = spec.caps;
    auto layout = layout_for(caps, pages->shape);
    TRY(layout.error());

    auto queues = make<UserQueues>(process, spec, std::move(pages->memory), *layout, request->context);
    if (!queues)
        return Errno::kNoMemory;
    TRY(spec.call.reply(abi::QpReply{.qpn = spec.qpn,
                                     .send_entries = caps.max_send_wr,
                                     .receive_entries = caps.max_recv_wr,
                                     .capabilities = Dialect::of(spec.type).capabilities}));
    TRY(process.move_in(*queues, request->rings));

    // What the provider tells the application. It derives the strides again from the other caps, so those must stay.
    caps.max_send_wr = (layout->send_quanta - abi::kSpareSendQuanta) / send_stride(caps);
    caps.max_recv_wr = (layout->receive_quanta - abi::kSpareReceiveQuanta) / layout->receive_stride;
    return queues;
}

}  // namespace softhca::irdma
