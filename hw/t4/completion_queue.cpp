// SPDX-License-Identifier: GPL-2.0
// Publishes CQEs, and notices how each kind of consumer arms its CQ.
#include "hw/t4/completion_queue.h"

namespace softhca::t4 {
namespace {

class ProcessCq final : public DeviceCq {
public:
    ProcessCq(const CqSpec& spec, CqeRing ring, SharedMemory arm_page)
        : DeviceCq(spec, std::move(ring)), arm_page_(std::move(arm_page))
    {
    }

    Published publish(const Cqe& cqe, bool /*signalled*/) override
    {
        return ring().produce(cqe) ? Published::kEntry : Published::kOverflow;
    }

    bool take_arm(bool urgent) override
    {
        // The exchange also orders the new CQEs before the reading, so an arm that it misses is followed by a poll
        // that finds them. A return of credits may have overwritten an arm, and has to count as one.
        if (const u32 word = reorder<std::endian::little>(arm_page_.exchange<u32>(abi::kArmOffset, 0)); word != 0)
            latch_arm((word & abi::kArmKindMask) == abi::kArmRequest && (word & abi::kArmSolicitedOnly) != 0);
        return DeviceCq::take_arm(urgent);
    }

    bool arm(bool solicited_only) override
    {
        latch_arm(solicited_only);
        return false;
    }

    // A process has only RC QPs here, and polls for itself.
    Published append(const hca_wc& /*wc*/) override { return Published::kOverflow; }
    u32 poll(std::span<hca_wc> /*out*/) override { return 0; }

private:
    SharedMemory arm_page_;
};

// The provider spends entries that the application did not plan for: one on each unsignalled READ, and one on each
// request of a QP that it destroys. So it gets the same headroom as on the card.
u32 process_capacity(u32 asked)
{
    constexpr u32 kLeast = 63;
    return min(max(2 * asked, kLeast), kMaxCqCapacity);
}

Result<Owned<CompletionQueue>> create_for_process(CqSpec& spec)
{
    auto request = spec.call.request<abi::CqRequest>();
    TRY(request.error());
    const u32 flags = request->flags & abi::kLongCqes;

    spec.entries = process_capacity(spec.entries);
    auto ring =
        CqeRing::create(spec.context->owner(), spec.entries, flags != 0 ? abi::kLongCqeBytes : abi::kShortCqeBytes);
    TRY(ring.error());
    auto arm_page = SharedMemory::create(spec.context->owner(), abi::kPageBytes);
    TRY(arm_page.error());

    TRY(spec.call.reply(abi::CqReply{
        .ring_key = ring->memory().mmap_offset(),
        .arm_key = arm_page->mmap_offset(),
        .ring_bytes = ring->memory().size(),
        .number = spec.number,
        .entries = ring->entries().size(),
        .flags = flags,
    }));
    auto cq = make<ProcessCq>(spec, ring.take(), arm_page.take());
    if (!cq)
        return Errno::kNoMemory;
    return cq;
}

Result<Owned<CompletionQueue>> create_for_kernel(const CqSpec& spec)
{
    auto ring = CqeRing::create(nullptr, spec.entries, abi::kLongCqeBytes);
    TRY(ring.error());
    auto cq = make<KernelCq>(spec, ring.take());
    if (!cq)
        return Errno::kNoMemory;
    TRY(cq->host().allocate());
    return cq;
}

}  // namespace

Result<Owned<CompletionQueue>> create_completion_queue(CqSpec& spec)
{
    if (spec.entries == 0 || spec.entries > kMaxCqCapacity)
        return Errno::kInvalid;
    return spec.context != nullptr ? create_for_process(spec) : create_for_kernel(spec);
}

void DeviceCq::raise_error_flag()
{
    ring_.status().store_release<u8>(offsetof(abi::Status, failed), 1);
    announce(true);
}

void KernelCq::check_overflow()
{
    if (host_.finished().lost())
        overflow();
}

Published KernelCq::publish(const Cqe& cqe, bool signalled)
{
    // Looking for room empties a full ring, so a CQE that the consumer will not see always fits.
    if ((!host_.has_room() && signalled) || !ring().produce(cqe))
        return Published::kOverflow;
    return signalled ? Published::kEntry : Published::kNothing;
}

Published KernelCq::append(const hca_wc& wc)
{
    if (!host_.has_room())
        return Published::kOverflow;
    host_.finished().push(wc);
    return Published::kEntry;
}

bool KernelCq::arm(bool solicited_only)
{
    latch_arm(solicited_only);
    return host_.finished().size() != 0 || host_.absorb().size() != 0;
}

u32 KernelCq::poll(std::span<hca_wc> out)
{
    const u32 count = host_.poll(out);
    check_overflow();
    return count;
}

}  // namespace softhca::t4
