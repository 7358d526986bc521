// SPDX-License-Identifier: GPL-2.0
// Creates and maps a process's T4 queues, and moves raw entries through them.
#include "kunit/host/sim/t4_provider.h"

#include "hw/t4/wqe.h"

namespace sim::t4 {
namespace {

Pd& create_pd(Host& host, Process& process)
{
    Call call;
    return *host.create_pd(&process, &call);
}

}  // namespace

Wqe wqe_for(const Request& request)
{
    Wqe wqe{};
    const hca_send_wr wr{request.work, request.sges.data(), static_cast<u32>(request.sges.size())};
    require(softhca::t4::encode_send(wr, wqe) == softhca::Errno::kOk, "T4 cannot express the request");
    // The provider leaves a READ's flags clear.
    if (wqe.header().opcode == abi::kReadWqe)
        wqe.bytes[offsetof(abi::WqeHeader, flags)] = 0;
    return wqe;
}

Wqe receive_wqe(const Sges& sges)
{
    Wqe wqe{};
    softhca::t4::encode_receive(sges, wqe);
    return wqe;
}

u32 MappedQueue::put(Wqe wqe)
{
    wqe.set(static_cast<u16>(index), offsetof(abi::WqeHeader, index));
    const u32 count = std::clamp(wqe.slots(), 1U, abi::kSendSlots);
    for (size_t i = 0; i < count; ++i) {
        std::memcpy(&ring[size_t{slot} * abi::kSlotBytes], &wqe.bytes[i * abi::kSlotBytes], abi::kSlotBytes);
        slot = (slot + 1) % slots;
    }
    index = (index + 1) % entries;
    return count;
}

std::vector<RawCqe> MappedCq::poll()
{
    std::vector<RawCqe> found;
    while (found.size() < entries) {
        const std::span<u8> entry = ring.subspan(size_t{index} * cqe_bytes, cqe_bytes);
        if ((entry[cqe_bytes - sizeof(u64)] >= 0x80) != generation)
            break;
        found.push_back(softhca::load_unaligned<RawCqe>(entry.data()));
        index = (index + 1) % entries;
        generation ^= index == 0;
        status().consumer = static_cast<u16>(index);
    }
    return found;
}

void MappedSrq::receive(const Sges& sges)
{
    queue.put(receive_wqe(sges));
    queue.status().producer = static_cast<u16>(queue.index);
    queue.status().next_slot = static_cast<u16>(queue.slot);
}

Provider::Provider(Host& owner) : host(owner), process(*owner.open(opening)), pd(create_pd(owner, process)) {}

MappedCq Provider::create_cq(u32 entries, u32 cqe_bytes)
{
    Call call = Call::with(abi::CqRequest{.flags = cqe_bytes == abi::kLongCqeBytes ? abi::kLongCqes : 0});
    Cq& cq = *host.create_cq(entries, &process, &call);
    const auto reply = call.replied<abi::CqReply>();
    return {cq, process.map(reply.ring_key), process.map(reply.arm_key), reply.entries,
            (reply.flags & abi::kLongCqes) != 0 ? abi::kLongCqeBytes : abi::kShortCqeBytes};
}

MappedSrq Provider::create_srq(u32 max_wr)
{
    Call call;
    Srq& srq = *host.create_srq(pd, {.max_wr = max_wr, .max_sge = 1}, &call);
    const auto reply = call.replied<abi::SrqReply>();
    return {srq, {process.map(reply.ring_key), reply.entries, reply.entries * abi::kReceiveSlots}, reply};
}

MappedQp Provider::create_qp(MappedCq& send_cq, MappedCq& recv_cq, const QpOptions& options)
{
    Call call;
    MappedQp mapped{*host.create_qp(pd, send_cq.cq, recv_cq.cq, options, &call)};
    const auto reply = call.replied<abi::QpReply>();
    mapped.sends = {process.map(reply.send_key), reply.send_entries, reply.send_entries * abi::kSendSlots};
    if (options.srq == nullptr)
        mapped.receives = {process.map(reply.receive_key), reply.receive_entries,
                           reply.receive_entries * abi::kReceiveSlots};
    return mapped;
}

Region& Provider::expose(size_t bytes)
{
    Call call;
    return *host.register_memory(pd, host.world.allocate(bytes, Layout::kContiguous), kAllAccess, &call);
}

}  // namespace sim::t4
