// SPDX-License-Identifier: GPL-2.0
// What the rxe provider does to its rings.
#include "kunit/host/sim/rxe_provider.h"

#include <algorithm>

namespace sim::rxe {
namespace {

static_assert(sizeof(rxe_send_wqe) == 208 && sizeof(rxe_recv_wqe) == 40);

void fill(rxe_dma_info& dma, const Sges& sges)
{
    for (const hca_sge& sge : sges) {
        const rxe_sge entry{sge.address, sge.length, sge.key};
        std::memcpy(reinterpret_cast<u8*>(&dma + 1) + dma.num_sge++ * sizeof(entry), &entry, sizeof(entry));
        dma.length += sge.length;
    }
}

}  // namespace

MappedRing::MappedRing(Process& process, const mminfo& mapping) : bytes(process.map(mapping.offset))
{
    if (bytes.empty() || bytes.size() < mapping.size)
        die("a ring cannot be mapped as the reply says");
    mask_ = header().index_mask;
    stride_ = 1U << header().log2_elem_size;
    require(sizeof(rxe_queue_buf) + (u64{mask_} + 1) * stride_ <= mapping.size, "a ring's slots exceed its mapping");
}

std::span<u8> MappedRing::advance(__u32& index) const
{
    const auto slot = bytes.subspan(sizeof(rxe_queue_buf) + size_t{index & mask_} * stride_, stride_);
    index = (index + 1) & mask_;
    return slot;
}

std::span<u8> MappedRing::produce() const
{
    const auto slot = advance(header().producer_index);
    std::ranges::fill(slot, 0);
    return slot;
}

std::span<u8> MappedRing::consume() const
{
    return advance(header().consumer_index);
}

UserCq::UserCq(Process& owner, u32 entries) : process(owner)
{
    Call call;
    cq = &*process.host.create_cq(entries, &process, &call);
    ring = {process, call.replied<rxe_create_cq_resp>().mi};
}

std::vector<ib_uverbs_wc> UserCq::poll(u32 most) const
{
    std::vector<ib_uverbs_wc> completions;
    while (completions.size() < most && ring.waiting() != 0)
        completions.push_back(*reinterpret_cast<const ib_uverbs_wc*>(ring.consume().data()));
    return completions;
}

int UserCq::resize(u32 entries)
{
    Call call;
    const int error = cq->resize(entries, &call);
    if (error == 0)
        ring = {process, call.replied<rxe_resize_cq_resp>().mi};
    return error;
}

UserEnd::UserEnd(Host& owner, QpOptions options, u32 cq_entries, u32 srq_entries)
    : host(owner), process(*host.open(call)), pd(*host.create_pd(&process, &call)), send_cq(process, cq_entries),
      recv_cq(process, cq_entries)
{
    if (srq_entries != 0) {
        options.srq = srq = &*host.create_srq(pd, {srq_entries, options.caps.max_recv_sge, 0}, &call);
        receives = {process, call.replied<rxe_create_srq_resp>().mi};
    }
    qp = &*host.create_qp(pd, *send_cq.cq, *recv_cq.cq, options, &call);
    sends = {process, call.replied<rxe_create_qp_resp>().sq_mi};
    if (srq == nullptr)
        receives = {process, call.replied<rxe_create_qp_resp>().rq_mi};
}

Region& UserEnd::expose(size_t bytes, u32 access)
{
    return *host.register_memory(pd, host.world.allocate(bytes), access, &call);
}

rxe_send_wqe& UserEnd::post(u32 opcode, const Sges& sges, u64 wr_id, u32 flags) const
{
    auto& wqe = *reinterpret_cast<rxe_send_wqe*>(sends.produce().data());
    wqe.wr.wr_id = wr_id;
    wqe.wr.opcode = opcode;
    wqe.wr.send_flags = flags;
    fill(wqe.dma, sges);
    return wqe;
}

rxe_recv_wqe& UserEnd::receive(const Sges& sges, u64 wr_id) const
{
    auto& wqe = *reinterpret_cast<rxe_recv_wqe*>(receives.produce().data());
    wqe.wr_id = wr_id;
    fill(wqe.dma, sges);
    return wqe;
}

std::vector<ib_uverbs_wc> UserEnd::run() const
{
    qp->doorbell();
    host.world.run_for(kSecond);
    return send_cq.poll();
}

int UserEnd::resize_srq(u32 max_wr)
{
    Memory& mapping = host.world.allocate(sizeof(mminfo), Layout::kContiguous);
    Call resize = Call::with(rxe_modify_srq_cmd{mapping.address()});
    const int error = srq->modify({.max_wr = max_wr}, HCA_SRQ_MAX_WR, &resize);
    if (error == 0)
        receives = {process, *reinterpret_cast<const mminfo*>(mapping.data())};
    return error;
}

}  // namespace sim::rxe
