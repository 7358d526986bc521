// SPDX-License-Identifier: GPL-2.0
// The provider never rings an SRQ by a system call, so the device reads the host's indices when it needs a receive.
#include "hw/t4/shared_receives.h"

#include "hw/t4/context.h"
#include "hw/t4/cqe.h"
#include "hw/t4/wqe.h"

namespace softhca::t4 {
namespace {

class DeviceSrq : public SharedReceiveRing {
public:
    explicit DeviceSrq(WorkRing ring) : ring_(std::move(ring)) {}

    // The index in the WQE is no use here: the provider leaves a stale one in a post that it deferred.
    Fetched fetch(ReceiveRequest& request, std::span<Sge> sges) override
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

    u32 available() override
    {
        const u32 end = ring_.status().load_acquire<u16>(offsetof(abi::Status, producer));
        return end < ring_.entries().size() ? ring_.entries().distance(cursor_.index, end) : 0;
    }

    Errno post(const hca_recv_wr& /*wr*/) override { return Errno::kInvalid; }

protected:
    const WorkRing& ring() const { return ring_; }

private:
    WorkRing ring_;
    Cursor cursor_;
};

class KernelSrq final : public DeviceSrq {
public:
    using DeviceSrq::DeviceSrq;

    HostSrq& host() { return host_; }

    void abandon(const ReceiveRequest& request) override { host_.retire_locked(request.cookie); }
    u32 available() override { return DeviceSrq::available() + host_.backlog(); }
    Errno post(const hca_recv_wr& wr) override { return host_.post(wr); }

private:
    HostSrq host_{ring(), lock()};
};

Result<Owned<SharedReceiveRing>> create_for_process(const SrqSpec& spec, WorkRing ring)
{
    TRY(spec.call.reply(abi::SrqReply{
        .ring_key = ring.memory().mmap_offset(),
        .doorbell_key = doorbell_key(*spec.context),
        .ring_bytes = ring.memory().size(),
        .number = spec.number,
        .entries = ring.entries().size(),
        .first_entry = kFirstSrqEntry,
        .flags = abi::kDeviceRaisesLimit,
    }));
    auto srq = make<DeviceSrq>(std::move(ring));
    if (!srq)
        return Errno::kNoMemory;
    return srq;
}

Result<Owned<SharedReceiveRing>> create_for_kernel(WorkRing ring)
{
    auto srq = make<KernelSrq>(std::move(ring));
    if (!srq)
        return Errno::kNoMemory;
    TRY(srq->host().allocate());
    return srq;
}

}  // namespace

Result<Owned<SharedReceiveRing>> create_shared_receives(SrqSpec& spec)
{
    spec.attr.max_wr = max(spec.attr.max_wr, 1);
    // The provider holds a post to this, and not to what it was granted.
    spec.attr.max_sge = abi::kMaxReceiveSge;

    auto ring = WorkRing::create(ring_owner(spec.context), spec.attr.max_wr, abi::kReceiveSlots);
    TRY(ring.error());
    return spec.context != nullptr ? create_for_process(spec, ring.take()) : create_for_kernel(ring.take());
}

HostSrq& host_half(SharedReceiveRing& srq)
{
    return static_cast<KernelSrq&>(srq).host();
}

}  // namespace softhca::t4
