// SPDX-License-Identifier: GPL-2.0
// The calls that post work requests and poll for their completions.
#pragma once

#include <algorithm>
#include <deque>
#include <vector>

#include "random_verbs/world.h"

namespace random_verbs {

inline Range range_on(const Turn& turn, Side& side)
{
    return turn.chance.mostly(turn.usually(side.home, side.regions, 4)->range(), {turn.world.foreign});
}

// Somewhere in `range`, or by mistake across one of its ends.
inline uint64_t place(Chance& chance, const Range& range, uint32_t length)
{
    const uint32_t room = range.length - std::min(length, range.length);
    return range.address + chance.mostly<uint64_t>(chance.below(room + 1) & ~7U, {room + 1UL, ~0UL, 1UL << 63});
}

inline std::vector<ibv_sge> scatter(const Turn& turn, uint32_t most, uint32_t bytes)
{
    Chance& chance = turn.chance;
    std::vector<ibv_sge> sges(chance.mostly(1 + chance.below(std::clamp(most, 1U, 32U)), {0, 33}));
    for (ibv_sge& sge : sges) {
        const Range range = range_on(turn, turn.side);
        const uint32_t length = chance.mostly<uint32_t>(bytes / sges.size(), {0, 1U << 31, ~0U});
        sge = {place(chance, range, length), length, chance.with_a_stray_bit(range.lkey, 32)};
    }
    return sges;
}

// Most work goes to a QP that its provider believes to be in RTS.
inline Shared<QueuePair> busy_qp(const Turn& turn)
{
    Shared<QueuePair> pair = turn.side.qps.pick(turn.chance);
    for (int tries = 0; tries < 2 && pair && pair->qp->state != IBV_QPS_RTS; ++tries)
        pair = turn.side.qps.pick(turn.chance);
    return pair;
}

inline Outcome receive_on(const Turn& turn, const QueuePair* pair, ibv_srq* srq)
{
    Chance& chance = turn.chance;
    if (!srq && (!pair || pair->qp->qp_type == IBV_QPT_XRC_RECV))
        return Outcome::kNone;
    int error = 0;
    for (uint32_t left = 1 + chance.below(8); left > 0 && error == 0; --left) {
        auto sges = scatter(turn, srq ? 2 : pair->caps.max_recv_sge, chance.mostly(100'000U, {30, 2000}));
        ibv_recv_wr wr{.sg_list = sges.data(), .num_sge = static_cast<int>(sges.size())}, *refused = nullptr;
        error = srq ? ibv_post_srq_recv(srq, &wr, &refused) : ibv_post_recv(pair->qp.get(), &wr, &refused);
    }
    return accepted_if(error == 0);
}

inline Outcome post_recv(const Turn& turn)
{
    const auto pair = turn.chance.one_in(4) ? nullptr : turn.side.qps.pick(turn.chance);
    return receive_on(turn, pair.get(), (pair ? pair->srq : turn.side.srqs.pick(turn.chance)).get());
}

inline ibv_wr_opcode opcode_for(const Turn& turn, ibv_qp_type type)
{
    static constexpr std::array kOpcodes{IBV_WR_SEND,
                                         IBV_WR_SEND_WITH_IMM,  // UD has these.
                                         IBV_WR_RDMA_WRITE,
                                         IBV_WR_RDMA_WRITE_WITH_IMM,  // UC has these too.
                                         IBV_WR_RDMA_READ,
                                         IBV_WR_RDMA_READ,
                                         IBV_WR_RDMA_WRITE,
                                         IBV_WR_ATOMIC_FETCH_AND_ADD,
                                         IBV_WR_ATOMIC_CMP_AND_SWP};
    Chance& chance = turn.chance;
    if (type != IBV_QPT_UD && turn.side.limits.max_mw && chance.one_in(12))
        return chance.of({IBV_WR_BIND_MW, IBV_WR_BIND_MW, IBV_WR_LOCAL_INV, IBV_WR_SEND_WITH_INV});
    const uint32_t reliable = kOpcodes.size() - (turn.side.limits.atomic_cap ? 0 : 2);
    const uint32_t legal = type == IBV_QPT_UD ? 2 : type == IBV_QPT_UC ? 4 : reliable;
    return chance.mostly(kOpcodes[chance.below(legal)],
                         {IBV_WR_RDMA_READ, IBV_WR_ATOMIC_CMP_AND_SWP, IBV_WR_LOCAL_INV, IBV_WR_SEND_WITH_INV});
}

// Half of the binds are to the whole of `home`, where a request can find the window without being told.
inline ibv_mw_bind_info binding(const Turn& turn, const Region& region)
{
    const Range range = region.range();
    const uint32_t length = turn.chance.one_in(2) ? range.length : turn.chance.below(range.length + 1);
    return {region.mr.get(), place(turn.chance, range, length), length,
            turn.chance.with_a_stray_bit(turn.side.rights, 8)};
}

// A request, with the objects that its provider will look into.
struct Request {
    Request(const Turn& turn, const QueuePair& pair)
        : ah(turn.side.ahs.pick(turn.chance)), window(turn.side.windows.pick(turn.chance)),
          region(turn.usually(turn.side.home, turn.side.regions, 3))
    {
        Chance& chance = turn.chance;
        const ibv_qp_type type = pair.qp->qp_type;
        wr.opcode = opcode_for(turn, type);
        if (wr.opcode == IBV_WR_BIND_MW && !window)
            wr.opcode = IBV_WR_SEND;
        wr.send_flags = chance.below(8) | (chance.one_in(2) ? IBV_SEND_SIGNALED : 0);
        const bool atomic = wr.opcode == IBV_WR_ATOMIC_FETCH_AND_ADD || wr.opcode == IBV_WR_ATOMIC_CMP_AND_SWP;
        const uint32_t longest = type == IBV_QPT_UD ? chance.mostly(1000U, {5000}) : chance.of({100U, 5000U, 90'000U});
        const uint32_t bytes = atomic ? 8 : chance.below(longest);
        if (wr.opcode == IBV_WR_BIND_MW)
            wr.bind_mw = {window.get(), ibv_inc_rkey(window->rkey), binding(turn, *region)};
        else if (wr.opcode != IBV_WR_LOCAL_INV)
            gather(turn, pair, atomic, bytes);
        aim(turn, pair, atomic, bytes);
    }

    void gather(const Turn& turn, const QueuePair& pair, bool atomic, uint32_t bytes)
    {
        const bool fetches = atomic || wr.opcode == IBV_WR_RDMA_READ;
        if (bytes <= pair.caps.max_inline_data + 1 && (!fetches || turn.chance.errs())) {
            wr.send_flags |= IBV_SEND_INLINE;  // The provider itself reads these bytes, so they must exist.
            sges = {{turn.side.home->address, bytes, 0}};
        } else {
            sges = scatter(turn, atomic ? 1 : pair.caps.max_send_sge, bytes);
        }
        wr.sg_list = sges.data();
        wr.num_sge = static_cast<int>(sges.size());
    }

    void aim(const Turn& turn, const QueuePair& pair, bool atomic, uint32_t bytes)
    {
        Chance& chance = turn.chance;
        Side& peer = *pair.peer_side;
        const Range range = range_on(turn, peer);
        const auto theirs = peer.windows.pick(chance);
        const uint32_t rkey = chance.with_a_stray_bit(theirs && chance.one_in(12) ? theirs->rkey : range.rkey, 32);
        if (pair.qp->qp_type == IBV_QPT_UD)
            wr.wr.ud = {ah.get(), chance.one_in(4) ? 0xff'ffff : pair.peer_number.load(),
                        chance.with_a_stray_bit(kQkey, 32)};
        else if (atomic)
            wr.wr.atomic = {place(chance, range, bytes), chance.below(2), chance.any(), rkey};
        else
            wr.wr.rdma = {place(chance, range, bytes), rkey};
        if (wr.opcode == IBV_WR_LOCAL_INV)
            wr.invalidate_rkey = window ? window->rkey : region->mr->rkey;
        if (wr.opcode == IBV_WR_SEND_WITH_INV)
            wr.invalidate_rkey = theirs ? theirs->rkey : rkey;
        for (int tries = 0; tries < 3 && pair.qp->qp_type == IBV_QPT_XRC_SEND; ++tries) {
            const auto srq = peer.srqs.pick(chance);
            if (srq && ibv_get_srq_num(srq.get(), &wr.qp_type.xrc.remote_srqn) == 0)
                break;
        }
    }

    Shared<ibv_ah> ah;
    Shared<ibv_mw> window;
    Shared<Region> region;
    std::vector<ibv_sge> sges;
    ibv_send_wr wr{};
};

// Says the same through ibv_wr_*. What the QP was not made for becomes a SEND.
inline void build(ibv_qp_ex* qp, const ibv_send_wr& wr)
{
    const ibv_qp_type type = qp->qp_base.qp_type;
    const bool reliable = type != IBV_QPT_UD && type != IBV_QPT_UC;
    qp->wr_flags = wr.send_flags & ~IBV_SEND_INLINE;
    if (wr.opcode == IBV_WR_RDMA_WRITE && type != IBV_QPT_UD)
        ibv_wr_rdma_write(qp, wr.wr.rdma.rkey, wr.wr.rdma.remote_addr);
    else if (wr.opcode == IBV_WR_RDMA_WRITE_WITH_IMM && type != IBV_QPT_UD)
        ibv_wr_rdma_write_imm(qp, wr.wr.rdma.rkey, wr.wr.rdma.remote_addr, 1);
    else if (wr.opcode == IBV_WR_RDMA_READ && reliable)
        ibv_wr_rdma_read(qp, wr.wr.rdma.rkey, wr.wr.rdma.remote_addr);
    else if (wr.opcode == IBV_WR_ATOMIC_FETCH_AND_ADD && reliable)
        ibv_wr_atomic_fetch_add(qp, wr.wr.atomic.rkey, wr.wr.atomic.remote_addr, 1);
    else if (wr.opcode == IBV_WR_SEND_WITH_IMM)
        ibv_wr_send_imm(qp, 1);
    else
        ibv_wr_send(qp);
    if (type == IBV_QPT_UD)
        ibv_wr_set_ud_addr(qp, wr.wr.ud.ah, wr.wr.ud.remote_qpn, wr.wr.ud.remote_qkey);
    if (type == IBV_QPT_XRC_SEND)
        ibv_wr_set_xrc_srqn(qp, wr.qp_type.xrc.remote_srqn);
    if (wr.send_flags & IBV_SEND_INLINE)
        ibv_wr_set_inline_data(qp, reinterpret_cast<void*>(wr.sg_list->addr), wr.sg_list->length);
    else
        ibv_wr_set_sge_list(qp, wr.num_sge, wr.sg_list);
}

// A QP with no send queue has nothing that its provider could write to.
inline bool can_send(const QueuePair* pair)
{
    return pair && pair->qp->qp_type != IBV_QPT_XRC_RECV && pair->caps.max_send_wr > 0;
}

inline Outcome send_on(const Turn& turn, const QueuePair* pair)
{
    if (!can_send(pair))
        return Outcome::kNone;
    std::deque<Request> chain;
    for (uint32_t left = 1 + turn.chance.below(4); left > 0; --left) {
        ibv_send_wr* last = chain.empty() ? nullptr : &chain.back().wr;
        Request& added = chain.emplace_back(turn, *pair);
        if (pair->qp->qp_type == IBV_QPT_UD && !added.ah)
            return Outcome::kNone;
        if (last)
            last->next = &added.wr;
    }
    if (pair->extended && !turn.chance.one_in(4)) {
        ibv_wr_start(pair->extended);
        for (const Request& request : chain)
            build(pair->extended, request.wr);
        return accepted_if(ibv_wr_complete(pair->extended) == 0);
    }
    ibv_send_wr* refused = nullptr;
    return accepted_if(ibv_post_send(pair->qp.get(), &chain.front().wr, &refused) == 0);
}

inline Outcome post_send(const Turn& turn)
{
    return send_on(turn, busy_qp(turn).get());
}

inline Outcome bind_mw(const Turn& turn)
{
    const auto pair = busy_qp(turn);
    const auto window = turn.side.windows.pick(turn.chance);
    const auto region = turn.usually(turn.side.home, turn.side.regions, 3);
    if (!can_send(pair.get()) || !window || pair->qp->qp_type == IBV_QPT_UD)
        return Outcome::kNone;
    ibv_mw_bind bind{.send_flags = IBV_SEND_SIGNALED, .bind_info = binding(turn, *region)};
    return accepted_if(ibv_bind_mw(pair->qp.get(), window.get(), &bind) == 0);
}

inline Outcome advise_mr(const Turn& turn)
{
    auto sges = scatter(turn, 2, 20'000);
    const auto advice = static_cast<ibv_advise_mr_advice>(turn.chance.below(3));
    return accepted_if(ibv_advise_mr(turn.pd().get(), advice, turn.chance.below(2), sges.data(), sges.size()) == 0);
}

// It counts as accepted if some request succeeded, and as refused if all failed.
inline Outcome poll_cq(const Turn& turn)
{
    const auto cq = turn.side.cqs.pick(turn.chance);
    std::array<ibv_wc, 16> polled;
    const int count = cq ? ibv_poll_cq(cq.get(), polled.size(), polled.data()) : 0;
    if (count <= 0)
        return Outcome::kNone;
    return accepted_if(std::any_of(polled.begin(), polled.begin() + count,
                                   [](const ibv_wc& wc) { return wc.status == IBV_WC_SUCCESS; }));
}

}  // namespace random_verbs
