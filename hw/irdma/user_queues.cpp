// SPDX-License-Identifier: GPL-2.0
// Checks the geometry that a provider claims against the memory that it registered, and builds queues there.
#include "hw/formats.h"
#include "hw/irdma/device_queues.h"
#include "hw/irdma/process.h"

namespace softhca::irdma {
namespace {

class UserCq final : public CompletionRing, public RegionUser {
public:
    UserCq(Process& process, const CqSpec& spec, SharedMemory memory)
        : CompletionRing(spec, std::move(memory), spec.entries), process_(process)
    {
    }

    ~UserCq() override { process_.detach(*this); }

    void region_deregistered() override
    {
        const Guard guard{lock()};
        overflow();
    }

private:
    Process& process_;
};

class UserQueues final : public DeviceQueues, public RegionUser, SendWatch {
public:
    UserQueues(Process& process, const QpSpec& spec, SharedMemory memory, const QpLayout& layout,
               const Consumer& consumer)
        : DeviceQueues(spec, std::move(memory), layout, consumer), SendWatch(spec.qpn, spec.owner), process_(process)
    {
        process_.doorbell().add(*this);
    }

    ~UserQueues() override
    {
        process_.doorbell().remove(*this);
        process_.detach(*this);
    }

    Fetched fetch_send(SendRequest& request, SendPayload payload) override
    {
        Fetched fetched{};
        fetch_or_watch(sends().cursor(), [&] {
            fetched = DeviceQueues::fetch_send(request, payload);
            return fetched != Fetched::kNothing;
        });
        return fetched;
    }

    void region_deregistered() override { declare_corrupt(); }

private:
    bool is_posted(u32 position) const override { return sends().ring().is_posted(position); }

    Process& process_;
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

Result<CqHalves> Process::create_cq(CqSpec& spec)
{
    auto request = TRY_GET(spec.call.request<abi::CqRequest>());
    auto pages = TRY_GET(take_pages(request.ring, abi::kCqRing));
    const u32 slots = spec.entries;
    const size_t ring_bytes = pages.shape.cq_pages * abi::kPageBytes;
    if (slots < abi::kMinCqSlots || slots > abi::kMaxCqSlots || slots * sizeof(Slot) > ring_bytes ||
        request.shadow != request.ring + ring_bytes)
        return Errno::kInvalid;

    auto cq = TRY_GET(make<UserCq>(*this, spec, std::move(pages.memory)));
    TRY(spec.call.reply(abi::CqReply{spec.number, slots}));
    TRY(attach(*cq, request.ring));
    spec.entries = slots / 2 - 1;
    return cq;
}

Result<QpHalves> Process::create_qp(QpSpec& spec)
{
    if (spec.type != HCA_QP_RC && spec.type != HCA_QP_UD)
        return Errno::kNotSupported;
    // The depths that the provider gives are its rings' sizes, which layout_for() checks.
    hca_limits allowed = kIrdmaFormat.info.limits;
    allowed.max_qp_wr = abi::kMaxRingQuanta;
    auto cqs = spec.cqs_as<UserCq>();
    if (!cqs || !spec.within(allowed))
        return Errno::kInvalid;

    auto request = TRY_GET(spec.call.request<abi::QpRequest>());
    auto pages = TRY_GET(take_pages(request.rings, abi::kQpRings));
    hca_qp_caps& caps = spec.caps;
    auto layout = TRY_GET(layout_for(caps, pages.shape));

    auto queues = TRY_GET(make<UserQueues>(*this, spec, std::move(pages.memory), layout,
                                           Consumer{Poster::kProcess, {cqs->send, cqs->receive}, request.context}));
    TRY(spec.call.reply(abi::QpReply{.qpn = spec.qpn,
                                     .send_entries = caps.max_send_wr,
                                     .receive_entries = caps.max_recv_wr,
                                     .capabilities = Dialect::of(spec.type).capabilities}));
    TRY(attach(*queues, request.rings));

    // What the provider tells the application. It derives the strides again from the other caps, so those must stay.
    caps.max_send_wr = (layout.send_quanta - abi::kSpareSendQuanta) / send_stride(caps);
    caps.max_recv_wr = (layout.receive_quanta - abi::kSpareReceiveQuanta) / layout.receive_stride;
    return queues;
}

}  // namespace softhca::irdma
