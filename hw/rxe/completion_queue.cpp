// SPDX-License-Identifier: GPL-2.0
// Both halves of an rxe completion queue: the device produces, and the provider or poll() consumes.
#include "hw/rxe/completion_queue.h"

namespace softhca::rxe {
namespace {

abi::Cqe encode(const hca_wc& wc)
{
    u8 packet = 0;
    if ((wc.flags & HCA_WC_GRH) != 0)
        packet = wc.ip_version == 4 ? abi::kPacketIpv4 : abi::kPacketIpv6;
    return {
        .wr_id = wc.wr_id,
        .status = wc.status,
        .opcode = wc.opcode,
        .vendor_error = wc.vendor_error,
        .length = wc.length,
        .immediate_or_key = wc.immediate,
        .qpn = wc.qpn,
        .source_qpn = wc.source_qpn,
        .flags = wc.flags,
        .service_level = packet,
        .port = 1,
        .vlan = wc.vlan,
    };
}

void decode(const abi::Cqe& cqe, hca_wc& wc)
{
    wc = {};
    wc.wr_id = cqe.wr_id;
    wc.qpn = cqe.qpn;
    wc.length = cqe.length;
    wc.immediate = cqe.immediate_or_key;
    wc.source_qpn = cqe.source_qpn;
    wc.vendor_error = cqe.vendor_error;
    wc.vlan = cqe.vlan;
    wc.status = static_cast<u8>(cqe.status);
    wc.opcode = static_cast<u8>(cqe.opcode);
    wc.flags = static_cast<u8>(cqe.flags);
    if (cqe.service_level != 0)
        wc.ip_version = cqe.service_level == abi::kPacketIpv4 ? 4 : 6;
}

// Makes a ring, and tells the provider how to map it.
Result<Ring> offer_ring(env_context* owner, u32 entries, Call call)
{
    if (entries == 0 || entries > kCoreLimits.max_cqe)
        return Errno::kInvalid;
    auto ring = TRY_GET(Ring::create(owner, entries, sizeof(abi::Cqe)));
    TRY(call.reply(ring.mapping()));
    return ring;
}

}  // namespace

Errno CompletionRing::resize(u32& entries, Call call)
{
    auto fresh = TRY_GET(offer_ring(mapper_, entries, call));
    const u32 granted = fresh.capacity();
    TRY(ring_.move_to(fresh, entries, Ring::End::kProducer, lock()));
    entries = granted;
    return Errno::kOk;
}

Published CompletionRing::append(const hca_wc& wc)
{
    if (!ring_.has_room()) [[unlikely]]
        return Published::kOverflow;
    ring_.vacant_slot().put(0, encode(wc));
    ring_.produce();
    return Published::kEntry;
}

u32 KernelCq::poll(std::span<hca_wc> out)
{
    u32 count = 0;
    while (count < out.size() && ring_.look() == Fetched::kRequest) {
        decode(ring_.take().snapshot<abi::Cqe>(0), out[count++]);
        ring_.release();
    }
    return count;
}

Result<CqHalves> create_completion_queue(env_context* mapper, CqSpec& spec)
{
    auto ring = TRY_GET(offer_ring(mapper, spec.entries, spec.call));
    spec.entries = ring.capacity();
    if (mapper != nullptr)
        return make<CompletionRing>(mapper, spec, std::move(ring));
    return make<KernelCq>(mapper, spec, std::move(ring));
}

}  // namespace softhca::rxe
