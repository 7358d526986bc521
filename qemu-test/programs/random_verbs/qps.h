// SPDX-License-Identifier: GPL-2.0
// The calls that make QPs and move them between states.
#pragma once

#include "random_verbs/requests.h"

namespace random_verbs {

constexpr uint8_t kGroups = 2;

inline int detach_and_destroy(ibv_qp* qp)
{
    for (uint8_t number = 0; number < kGroups && qp->qp_type == IBV_QPT_UD; ++number) {
        const ibv_gid gid = group(number);
        ibv_detach_mcast(qp, &gid, 0);
    }
    return ibv_destroy_qp(qp);
}

inline uint64_t operations_of(ibv_qp_type type)
{
    const uint64_t sends = IBV_QP_EX_WITH_SEND | IBV_QP_EX_WITH_SEND_WITH_IMM;
    const uint64_t writes = IBV_QP_EX_WITH_RDMA_WRITE | IBV_QP_EX_WITH_RDMA_WRITE_WITH_IMM;
    const uint64_t others = IBV_QP_EX_WITH_RDMA_READ | IBV_QP_EX_WITH_ATOMIC_FETCH_AND_ADD;
    return sends | (type == IBV_QPT_UD ? 0 : writes) | (type == IBV_QPT_UD || type == IBV_QPT_UC ? 0 : others);
}

// Every type is offered both queues, whether or not it can have them.
inline Shared<QueuePair> make_qp(const Turn& turn, ibv_qp_type type)
{
    auto& [world, side, chance] = turn;
    auto send_cq = side.cqs.pick(chance), recv_cq = side.cqs.pick(chance);
    if (send_cq < recv_cq)  // The cxgb4 provider deadlocks if two QPs have the same CQs in opposite roles.
        std::swap(send_cq, recv_cq);
    const auto srq = chance.one_in(4) ? side.srqs.pick(chance) : nullptr;
    const auto xrcd = type == IBV_QPT_XRC_RECV ? turn.xrcd() : nullptr;
    const auto pd = turn.pd();
    if (!send_cq || !recv_cq || (type == IBV_QPT_XRC_RECV && !xrcd))
        return nullptr;
    const uint32_t deepest = side.limits.max_qp_wr, widest = side.limits.max_sge;
    const bool extended = !xrcd && chance.one_in(4);
    ibv_qp_init_attr_ex wanted{.send_cq = send_cq.get(),
                               .recv_cq = recv_cq.get(),
                               .srq = srq.get(),
                               .cap = {chance.size(64, deepest), chance.size(64, deepest),
                                       chance.size(chance.one_in(4) ? widest : 4, widest), chance.size(4, widest),
                                       chance.mostly(chance.below(100), {280, 512, 1000, ~0U})},
                               .qp_type = type,
                               .sq_sig_all = chance.one_in(3),
                               .comp_mask = xrcd ? IBV_QP_INIT_ATTR_XRCD : IBV_QP_INIT_ATTR_PD,
                               .pd = pd.get(),
                               .xrcd = xrcd.get(),
                               .create_flags = 1U << chance.below(12),
                               .send_ops_flags = operations_of(type)};
    wanted.comp_mask |=
        (extended ? IBV_QP_INIT_ATTR_SEND_OPS_FLAGS : 0) | chance.mostly(0, {IBV_QP_INIT_ATTR_CREATE_FLAGS});
    const auto qp = share(ibv_create_qp_ex(side.context, &wanted), detach_and_destroy, send_cq, recv_cq, srq, xrcd, pd);
    if (!qp)
        return nullptr;
    auto made = std::make_shared<QueuePair>();
    made->qp = qp;
    made->srq = srq;
    made->caps = wanted.cap;
    made->extended = extended ? ibv_qp_to_qp_ex(qp.get()) : nullptr;
    made->peer_side = &side;
    made->peer_number = qp->qp_num;
    side.qps.add(chance, made);
    return made;
}

inline Outcome create_qp(const Turn& turn)
{
    const auto type = turn.chance.of(
        {IBV_QPT_RC, IBV_QPT_UC, IBV_QPT_UD, IBV_QPT_XRC_SEND, IBV_QPT_XRC_RECV, IBV_QPT_RAW_PACKET, IBV_QPT_DRIVER});
    return accepted_if(make_qp(turn, type) != nullptr);
}

// The attributes that the specification requires on the way up to each state.
inline uint32_t required(ibv_qp_type type, ibv_qp_state from, ibv_qp_state to)
{
    const bool datagram = type == IBV_QPT_UD, reliable = !datagram && type != IBV_QPT_UC;
    if (to == IBV_QPS_INIT)
        return IBV_QP_PKEY_INDEX | IBV_QP_PORT | (datagram ? IBV_QP_QKEY : IBV_QP_ACCESS_FLAGS);
    if (to == IBV_QPS_RTR && !datagram) {
        return IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
               (reliable && type != IBV_QPT_XRC_SEND ? IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER : 0);
    }
    if (to == IBV_QPS_RTS && from == IBV_QPS_RTR) {
        const uint32_t retries = IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC;
        return IBV_QP_SQ_PSN | (reliable ? IBV_QP_TIMEOUT : 0) | (reliable && type != IBV_QPT_XRC_RECV ? retries : 0);
    }
    return 0;
}

inline bool move(const Turn& turn, QueuePair& pair, ibv_qp_state to, uint32_t optional = 0)
{
    auto& [world, side, chance] = turn;
    constexpr uint32_t kFirstPsn = 0xff'fff0;
    const auto byte = [&turn](uint32_t legal) { return static_cast<uint8_t>(turn.chance.mostly(legal, {0, 32, 255})); };
    ibv_qp_attr attr{.qp_state = to,
                     .cur_qp_state = pair.qp->state,
                     .path_mtu = chance.mostly(IBV_MTU_1024, {ibv_mtu{}, IBV_MTU_256, IBV_MTU_4096}),
                     .qkey = chance.with_a_stray_bit(kQkey, 32),
                     .rq_psn = chance.with_a_stray_bit(kFirstPsn, 32),
                     .sq_psn = chance.with_a_stray_bit(kFirstPsn, 32),
                     .dest_qp_num = chance.mostly(pair.peer_number.load(), {0, 1, 0xff'ffff, ~0U}),
                     .qp_access_flags = chance.with_a_stray_bit(side.rights, 10),
                     .cap = {chance.below(100), chance.below(100), 1, 1},
                     .ah_attr = path(turn, pair.peer_side.load()->gid),
                     .alt_ah_attr = path(turn, side.gid),
                     .pkey_index = byte(0),
                     .en_sqd_async_notify = chance.one_in(2),
                     .max_rd_atomic = byte(chance.of({1U, 4U})),
                     .max_dest_rd_atomic = byte(4),
                     .min_rnr_timer = byte(1 + chance.below(12)),
                     .port_num = byte(1),
                     .timeout = byte(8 + chance.below(10)),
                     .retry_cnt = byte(chance.below(8)),
                     .rnr_retry = byte(chance.of({1U, 7U, 7U})),
                     .alt_port_num = 1};
    const uint32_t mask = IBV_QP_STATE | required(pair.qp->qp_type, pair.qp->state, to) | optional;
    return ibv_modify_qp(pair.qp.get(), &attr, static_cast<int>(chance.with_a_stray_bit(mask, 21))) == 0;
}

inline Outcome modify_qp(const Turn& turn)
{
    auto& [world, side, chance] = turn;
    const auto pair = side.qps.pick(chance);
    if (!pair)
        return Outcome::kNone;
    const ibv_qp_state now = pair->qp->state;
    ibv_qp_state to = now < IBV_QPS_RTS ? static_cast<ibv_qp_state>(now + 1) : IBV_QPS_RTS;
    if (now == IBV_QPS_ERR)
        to = IBV_QPS_RESET;
    if (chance.one_in(2))
        to = chance.of({IBV_QPS_RESET, IBV_QPS_INIT, IBV_QPS_SQD, IBV_QPS_SQD, IBV_QPS_SQE, IBV_QPS_ERR, IBV_QPS_ERR});
    const uint32_t optional = chance.one_in(3) ? 1U << chance.below(21) : 0;
    return accepted_if(move(turn, *pair, to, now == IBV_QPS_SQD && chance.one_in(3) ? uint32_t{IBV_QP_AV} : optional));
}

inline Outcome query_qp(const Turn& turn)
{
    const auto pair = turn.side.qps.pick(turn.chance);
    ibv_qp_attr attr;
    ibv_qp_init_attr created;
    return pair ? accepted_if(ibv_query_qp(pair->qp.get(), &attr, static_cast<int>(turn.chance.below(1 << 21)) | 1,
                                           &created) == 0)
                : Outcome::kNone;
}

// Makes two QPs, on one device or on both, takes them to RTS and gives them some work.
inline Outcome connect_qps(const Turn& turn)
{
    Chance& chance = turn.chance;
    const Turn far{turn.world, turn.any_side(), chance};
    Shared<QueuePair> one, other;
    for (int tries = 0; tries < 6 && !other; ++tries) {  // A format may lack the type, or much else.
        const auto type = chance.of({IBV_QPT_RC, IBV_QPT_RC, IBV_QPT_UC, IBV_QPT_UD, IBV_QPT_XRC_SEND});
        const auto other_type =
            chance.mostly(type == IBV_QPT_XRC_SEND ? IBV_QPT_XRC_RECV : type, {IBV_QPT_RC, IBV_QPT_UD});
        one = make_qp(turn, type);
        other = one ? make_qp(far, other_type) : nullptr;
    }
    if (!other)
        return Outcome::kRefused;
    one->peer_side = &far.side;
    one->peer_number = other->qp->qp_num;
    other->peer_side = &turn.side;
    other->peer_number = one->qp->qp_num;
    bool connected = true;
    for (const ibv_qp_state state : {IBV_QPS_INIT, IBV_QPS_RTR, IBV_QPS_RTS})
        connected = connected && move(turn, *one, state) && move(far, *other, state);
    for (uint32_t left = chance.below(4); connected && left > 0; --left) {
        receive_on(far, other.get(), other->srq.get());
        receive_on(turn, one.get(), one->srq.get());
        send_on(turn, one.get());
    }
    return accepted_if(connected);
}

inline Outcome open_qp(const Turn& turn)
{
    const auto xrcd = turn.xrcd();
    const auto pair = turn.side.qps.pick(turn.chance);
    if (!xrcd || !pair)
        return Outcome::kNone;
    ibv_qp_open_attr wanted{.comp_mask = IBV_QP_OPEN_ATTR_NUM | IBV_QP_OPEN_ATTR_XRCD | IBV_QP_OPEN_ATTR_TYPE,
                            .qp_num = pair->qp->qp_num,
                            .xrcd = xrcd.get(),
                            .qp_type = IBV_QPT_XRC_RECV};
    const auto opened = share(ibv_open_qp(turn.side.context, &wanted), ibv_destroy_qp, xrcd);
    return accepted_if(turn.side.opened_qps.add(turn.chance, opened));
}

inline Outcome attach_mcast(const Turn& turn)
{
    const auto pair = turn.side.qps.pick(turn.chance);
    const ibv_gid gid = turn.chance.mostly(group(turn.chance.below(kGroups)), {turn.side.gid});
    const auto call = turn.chance.one_in(4) ? ibv_detach_mcast : ibv_attach_mcast;
    return pair ? accepted_if(call(pair->qp.get(), &gid, 0) == 0) : Outcome::kNone;
}

}  // namespace random_verbs
