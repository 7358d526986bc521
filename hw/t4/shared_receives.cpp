// SPDX-License-Identifier: GPL-2.0
// The provider never rings an SRQ by a system call, so the device reads the host's indices when it needs a receive.
#include "hw/t4/device_queues.h"

#include "hw/t4/cqe.h"
#include "hw/t4/wqe.h"

namespace softhca::t4 {
namespace {

class DeviceSrq : public SharedReceiveRing {
public:
    explicit DeviceSrq(WorkRing ring) : ring_(std::move(ring)) {}

    // The index in the WQE is no use here: the provider leaves a stale one in a post that it deferred.
    Fetched fetch_receive(ReceiveRequest& request, std::span<Sge> sges) override
    {
        const u32 end = ring_.status().load_acquire<u16>(offsetof(abi::Status, next_slot));
        if (end >= ring_.slots().size())
            return Fetched::kCorrupt;

        const u32 index = cursor_.index;
        Wqe wqe;
        const Fetched fetched = ring_.take(cursor_, ring_.slots().distance(cursor_.slot, end), wqe);
        if (fetched == Fetched::kRequest) {
            request.wr_id = request.cookie = index;
            decode_receive(wqe, request, sges);
        }
        return fetched;
    }

    u32 receives_posted() override
    {
        const u32 end = ring_.status().load_acquire<u16>(offsetof(abi::Status, producer));
        return end < ring_.entries().size() ? ring_.entries().distance(cursor_.index, end) : 0;
    }

protected:
    const WorkRing& ring() const { return ring_; }

private:
    WorkRing ring_;
    Cursor cursor_;
};

class KernelSrq final : public DeviceSrq, public ReceivePoster {
public:
    using DeviceSrq::DeviceSrq;

    HostSrq& host() { return host_; }

    u32 receives_posted() override { return DeviceSrq::receives_posted() + host_.backlog(); }
    Errno post_receive(const hca_recv_wr& wr) override { return host_.post(wr); }

    // No CQE will free this entry, and the SRQ's other QPs would soon be waiting for it.
    Published complete_receive(const Completion& completion) override
    {
        host_.retire(completion.cookie);
        return Published::kNothing;
    }

private:
    HostSrq host_{ring(), lock()};
};

Result<WorkRing> create_ring(env_context* mapper, hca_srq_attr& attr)
{
    if (attr.max_wr == 0)
        return Errno::kInvalid;
    // The provider lets a post have this many SGEs, whatever it was granted.
    attr.max_sge = abi::kMaxReceiveSge;
    return WorkRing::create(mapper, attr.max_wr, abi::kReceiveSlots);
}

}  // namespace

Result<SrqHalves> create_process_srq(env_context* mapper, u64 doorbell_key, SrqSpec& spec)
{
    auto ring = TRY_GET(create_ring(mapper, spec.attr));
    TRY(spec.call.reply(abi::SrqReply{
        .ring_key = ring.memory().mmap_offset(),
        .doorbell_key = doorbell_key,
        .ring_bytes = ring.memory().size(),
        .number = spec.number,
        .entries = ring.entries().size(),
        .first_entry = kFirstSrqEntry,
        .flags = abi::kDeviceRaisesLimit,
    }));
    return make<DeviceSrq>(std::move(ring));
}

Result<SrqHalves> create_kernel_srq(SrqSpec& spec)
{
    auto ring = TRY_GET(create_ring(nullptr, spec.attr));
    auto srq = TRY_GET(make<KernelSrq>(std::move(ring)));
    TRY(srq->host().allocate());
    return srq;
}

HostSrq* host_half(SharedReceiveRing& srq)
{
    KernelSrq* ours = srq.as<KernelSrq>();
    return ours != nullptr ? &ours->host() : nullptr;
}

}  // namespace softhca::t4
