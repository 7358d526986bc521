// SPDX-License-Identifier: GPL-2.0
// Publishes CQEs, and notices how each kind of consumer arms its CQ.
#include "hw/t4/completion_queue.h"

namespace softhca::t4 {
namespace {

// The provider spends entries that the application did not plan for: one on each unsignalled READ, and one on each
// request of a QP that it destroys. So it gets the same headroom as on the card.
u32 process_capacity(u32 asked)
{
    constexpr u32 kLeast = 63;
    return min(max(2 * asked, kLeast), kMaxCqCapacity);
}

Errno check_entries(const CqSpec& spec)
{
    return spec.entries != 0 && spec.entries <= kMaxCqCapacity ? Errno::kOk : Errno::kInvalid;
}

}  // namespace

Result<CqHalves> ProcessCq::create(env_context* mapper, CqSpec& spec)
{
    TRY(check_entries(spec));
    auto request = TRY_GET(spec.call.request<abi::CqRequest>());
    const u32 flags = request.flags & abi::kLongCqes;

    spec.entries = process_capacity(spec.entries);
    auto ring = TRY_GET(CqeRing::create(mapper, spec.entries, flags != 0 ? abi::kLongCqeBytes : abi::kShortCqeBytes));
    auto arm_page = TRY_GET(SharedMemory::create(mapper, abi::kPageBytes));

    TRY(spec.call.reply(abi::CqReply{
        .ring_key = ring.memory().mmap_offset(),
        .arm_key = arm_page.mmap_offset(),
        .ring_bytes = ring.memory().size(),
        .number = spec.number,
        .entries = ring.entries().size(),
        .flags = flags,
    }));
    return make<ProcessCq>(spec, std::move(ring), std::move(arm_page));
}

Published ProcessCq::publish(const Cqe& cqe, const Completion& /*completion*/)
{
    return ring_.produce(cqe) ? Published::kEntry : Published::kOverflow;
}

// The provider arms by a store to one word, and returns CQ credits by a store to the same word. So any store may have
// overwritten an arm, and counts as one. The exchange orders the new CQEs before the reading: an arm that it misses is
// followed by a poll that finds them.
bool ProcessCq::take_arm(Notify entries)
{
    if (const u32 word = reorder<std::endian::little>(arm_page_.exchange<u32>(abi::kArmOffset, 0)); word != 0) {
        const bool narrow = (word & abi::kArmKindMask) == abi::kArmRequest && (word & abi::kArmSolicitedOnly) != 0;
        arm(narrow ? Notify::kSolicited : Notify::kAny);
    }
    return DeviceCq::take_arm(entries);
}

void ProcessCq::raise_error_flag()
{
    ring_.status().store_release<u8>(offsetof(abi::Status, failed), 1);
    announce(Notify::kSolicited);
}

Result<CqHalves> KernelCq::create(const CqSpec& spec)
{
    TRY(check_entries(spec));
    auto ring = TRY_GET(CqeRing::create(nullptr, spec.entries, abi::kLongCqeBytes));
    auto cq = TRY_GET(make<KernelCq>(spec, std::move(ring)));
    TRY(cq->host().allocate());
    return cq;
}

void KernelCq::check_overflow()
{
    if (host_.finished().lost())
        overflow();
}

Published KernelCq::publish(const Cqe& cqe, const Completion& completion)
{
    // Looking for room empties a full ring, so a CQE that the consumer will not see always fits.
    if ((!host_.has_room() && completion.signalled) || !ring_.produce(cqe))
        return Published::kOverflow;
    return completion.signalled ? Published::kEntry : Published::kNothing;
}

Published KernelCq::append(const hca_wc& wc)
{
    if (!host_.has_room())
        return Published::kOverflow;
    host_.finished().push(wc);
    return Published::kEntry;
}

u32 KernelCq::poll(std::span<hca_wc> out)
{
    const u32 count = host_.poll(out);
    check_overflow();
    return count;
}

}  // namespace softhca::t4
