// SPDX-License-Identifier: GPL-2.0
// The set-up for t4_provider.cpp: two open devices and RC QPs between them, by the only verbs that cxgb4 has.
#pragma once

#include <chrono>
#include <cstdio>
#include <cstring>
#include <infiniband/verbs.h>
#include <poll.h>
#include <sched.h>
#include <vector>

#include "support/cases.h"

constexpr uint32_t kRegionBytes = 8192;
constexpr int kAccess =
    IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_ATOMIC;
constexpr std::chrono::milliseconds kPatience{60'000};

// An open device, with one region.
struct Side {
    explicit Side(const support::Device& device)
        : context(device.context()), pd(device.pd()), gid(device.gid()),
          gid_index(static_cast<uint8_t>(device.gid_index())), bytes(kRegionBytes)
    {
        for (uint8_t& byte : bytes)
            byte = static_cast<uint8_t>(random());
        region = support::must(ibv_reg_mr(pd, bytes.data(), bytes.size(), kAccess));
    }

    ibv_device_attr attributes() const
    {
        ibv_device_attr attr{};
        CHECK(ibv_query_device(context, &attr) == 0);
        return attr;
    }

    ibv_cq* create_cq(int entries) const
    {
        ibv_cq* cq = ibv_create_cq(context, entries, nullptr, nullptr, 0);
        CHECK(cq != nullptr);
        return cq;
    }

    ibv_qp* create_qp(ibv_cq* cq, uint32_t depth, ibv_srq* srq) const
    {
        ibv_qp_init_attr attr{
            .send_cq = cq, .recv_cq = cq, .srq = srq, .cap = {depth, depth, 17, 4, 280}, .qp_type = IBV_QPT_RC};
        ibv_qp* qp = ibv_create_qp(pd, &attr);
        CHECK(qp != nullptr);
        return qp;
    }

    void connect(ibv_qp* qp, const Side& peer, const ibv_qp* peer_qp) const
    {
        ibv_qp_attr attr{.path_mtu = IBV_MTU_1024,
                         .dest_qp_num = peer_qp->qp_num,
                         .qp_access_flags = kAccess,
                         .ah_attr = {.grh = {.dgid = peer.gid, .sgid_index = gid_index, .hop_limit = 64},
                                     .is_global = 1,
                                     .port_num = 1},
                         .max_rd_atomic = 4,
                         .max_dest_rd_atomic = 4,
                         .min_rnr_timer = 20,
                         .port_num = 1,
                         .timeout = 19,
                         .retry_cnt = 7,
                         .rnr_retry = 7};
        const auto step = [&](ibv_qp_state state, int mask) {
            attr.qp_state = state;
            CHECK(ibv_modify_qp(qp, &attr, IBV_QP_STATE | mask) == 0);
        };
        step(IBV_QPS_INIT, IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS);
        step(IBV_QPS_RTR, IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN | IBV_QP_MAX_DEST_RD_ATOMIC |
                              IBV_QP_MIN_RNR_TIMER);
        step(IBV_QPS_RTS,
             IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC);
    }

    ibv_event_type next_event() const
    {
        pollfd readable{.fd = context->async_fd, .events = POLLIN};
        ibv_async_event event{};
        CHECK(poll(&readable, 1, kPatience.count()) == 1 && ibv_get_async_event(context, &event) == 0);
        ibv_ack_async_event(&event);
        return event.event_type;
    }

    ibv_sge sge(uint64_t offset, uint32_t length) const
    {
        return {reinterpret_cast<uintptr_t>(region->addr) + offset, length, region->lkey};
    }

    // Aims a READ or WRITE at this side.
    ibv_send_wr target(ibv_send_wr wr, uint64_t offset = 0) const
    {
        wr.wr.rdma = {sge(offset, 0).addr, region->rkey};
        return wr;
    }

    bool matches(size_t offset, const Side& other, size_t other_offset, size_t length) const
    {
        return memcmp(&bytes[offset], &other.bytes[other_offset], length) == 0;
    }

    ibv_context* context;
    ibv_pd* pd;
    ibv_mr* region = nullptr;
    ibv_gid gid;
    uint8_t gid_index;
    std::vector<uint8_t> bytes;
};

// A QP at each side, connected. The peer's has a CQ of its own.
struct Link {
    Link(const Side& side, ibv_cq* cq, const Side& peer, uint32_t depth = 16, ibv_srq* srq = nullptr)
        : qp(side.create_qp(cq, depth, srq)), peer_qp(peer.create_qp(peer.create_cq(32), 16, nullptr))
    {
        side.connect(qp, peer, peer_qp);
        peer.connect(peer_qp, side, qp);
    }

    ibv_qp* qp;
    ibv_qp* peer_qp;
};

inline ibv_send_wr request(uint64_t id, ibv_wr_opcode opcode, unsigned flags = IBV_SEND_SIGNALED)
{
    return {.wr_id = id, .opcode = opcode, .send_flags = flags};
}

inline int try_post(ibv_qp* qp, ibv_send_wr wr, std::vector<ibv_sge> sges)
{
    wr.sg_list = sges.data();
    wr.num_sge = static_cast<int>(sges.size());
    ibv_send_wr* bad = nullptr;
    return ibv_post_send(qp, &wr, &bad);
}

inline void post(ibv_qp* qp, const ibv_send_wr& wr, const std::vector<ibv_sge>& sges)
{
    CHECK(try_post(qp, wr, sges) == 0);
}

inline void receive(ibv_qp* qp, uint64_t id, std::vector<ibv_sge> sges)
{
    ibv_recv_wr wr{.wr_id = id, .sg_list = sges.data(), .num_sge = static_cast<int>(sges.size())};
    ibv_recv_wr* bad = nullptr;
    CHECK(ibv_post_recv(qp, &wr, &bad) == 0);
}

// Waits for exactly `count` completions.
inline std::vector<ibv_wc> collect(ibv_cq* cq, size_t count)
{
    std::vector<ibv_wc> found;
    const auto deadline = std::chrono::steady_clock::now() + kPatience;
    for (ibv_wc wc{};; sched_yield()) {
        const int polled = ibv_poll_cq(cq, 1, &wc);
        if (polled == 0 && found.size() == count)
            return found;
        if (polled == 1)
            found.push_back(wc);
        CHECK(polled >= 0 && found.size() <= count && std::chrono::steady_clock::now() < deadline);
    }
}

inline void move_to_error(ibv_qp* qp)
{
    ibv_qp_attr attr{.qp_state = IBV_QPS_ERR};
    CHECK(ibv_modify_qp(qp, &attr, IBV_QP_STATE) == 0);
}

inline ibv_qp_state state_of(ibv_qp* qp)
{
    ibv_qp_attr attr{};
    ibv_qp_init_attr initial{};
    CHECK(ibv_query_qp(qp, &attr, IBV_QP_STATE, &initial) == 0);
    return attr.qp_state;
}
