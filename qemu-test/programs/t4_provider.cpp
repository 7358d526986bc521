// SPDX-License-Identifier: GPL-2.0
// Drives a t4 device through the stock cxgb4 provider, in ways that the stock programs do not.
// The server is that device.
#include <algorithm>
#include <fstream>
#include <random>
#include <set>
#include <string>

#include "t4_provider.h"

namespace {

using Ids = std::vector<uint64_t>;

Ids ids_of(const std::vector<ibv_wc>& completions, const ibv_qp* qp, ibv_wc_status status)
{
    Ids ids;
    for (const ibv_wc& wc : completions) {
        if (wc.qp_num == qp->qp_num && wc.status == status)
            ids.push_back(wc.wr_id);
    }
    std::ranges::sort(ids);
    return ids;
}

void check_works(Side& t4, Side& peer, const Link& link)
{
    post(link.qp, peer.target(request(77, IBV_WR_RDMA_WRITE)), {t4.sge(0, 5000)});
    const ibv_wc wc = collect(link.qp->send_cq, 1)[0];
    CHECK(wc.status == IBV_WC_SUCCESS && wc.wr_id == 77 && wc.qp_num == link.qp->qp_num);
    CHECK(t4.matches(0, peer, 0, 5000));
}

// Each round leaves the rings at another offset, so WQEs of every length come to straddle their ends.
CASE(wraps)
{
    Side t4{devices.server};
    Side peer{devices.client};
    const Link link{t4, t4.create_cq(8), peer, 6};
    for (uint32_t round = 0; round < 600; ++round) {
        const uint32_t bytes = 1 + round * 13 % 280;
        const uint32_t pieces = 1 + round % 17;
        std::vector<ibv_sge> gather;
        for (uint32_t i = 0; i < pieces; ++i)
            gather.push_back(t4.sge(round + 3 * i, 3));

        receive(link.qp, 1, {t4.sge(4096, 1), t4.sge(4097, 1), t4.sge(4098, 1), t4.sge(4099, 300)});
        receive(link.qp, 2, {});
        receive(link.peer_qp, 0, {peer.sge(4096, 280)});
        post(link.qp, request(3, IBV_WR_SEND, IBV_SEND_INLINE), {t4.sge(round, bytes)});
        post(link.qp, peer.target(request(4, IBV_WR_RDMA_WRITE, 0), 5000), gather);
        post(link.qp, peer.target(request(5, IBV_WR_RDMA_READ, 0), round), {t4.sge(6000, 100)});
        post(link.qp, peer.target(request(6, IBV_WR_RDMA_READ), round), {t4.sge(7000, bytes)});
        const ibv_wc read = collect(link.qp->send_cq, 1)[0];
        CHECK(read.wr_id == 6 && read.status == IBV_WC_SUCCESS);
        CHECK(read.opcode == IBV_WC_RDMA_READ && read.byte_len == bytes);

        ibv_send_wr write = t4.target(request(0, IBV_WR_RDMA_WRITE_WITH_IMM));
        write.imm_data = round;
        post(link.peer_qp, request(0, IBV_WR_SEND, IBV_SEND_SOLICITED), {peer.sge(round, bytes)});
        post(link.peer_qp, write, {});
        const auto received = collect(link.qp->recv_cq, 2);
        CHECK(ids_of(received, link.qp, IBV_WC_SUCCESS) == (Ids{1, 2}));
        CHECK(received[0].opcode == IBV_WC_RECV && received[0].byte_len == bytes);
        CHECK(received[1].opcode == IBV_WC_RECV_RDMA_WITH_IMM && received[1].imm_data == round);
        CHECK(ids_of(collect(link.peer_qp->send_cq, 2), link.peer_qp, IBV_WC_SUCCESS).size() == 2);

        CHECK(peer.matches(4096, t4, round, bytes) && peer.matches(5000, t4, round, 3 * pieces));
        CHECK(t4.matches(6000, peer, round, 100) && t4.matches(7000, peer, round, bytes));
        CHECK(t4.matches(4096, peer, round, bytes));
    }
}

// One chain fills the deepest queue with the longest WQEs, which is as far as the provider's 16-bit indices go.
CASE(deepest_queue)
{
    Side t4{devices.server};
    Side peer{devices.client};
    const uint32_t depth = t4.attributes().max_qp_wr;
    const Link link{t4, t4.create_cq(t4.attributes().max_cqe), peer, depth};
    ibv_sge sge = t4.sge(0, 280);
    std::vector<ibv_send_wr> chain(depth, peer.target(request(0, IBV_WR_RDMA_WRITE, IBV_SEND_INLINE)));
    for (uint32_t i = 0; i < depth; ++i) {
        chain[i].sg_list = &sge;
        chain[i].num_sge = 1;
        chain[i].wr_id = i;
        chain[i].next = i + 1 < depth ? &chain[i + 1] : nullptr;
    }
    chain.back().send_flags |= IBV_SEND_SIGNALED;

    for (sge.addr += 1; sge.addr < t4.sge(3, 0).addr; ++sge.addr) {
        ibv_send_wr* bad = nullptr;
        CHECK(ibv_post_send(link.qp, chain.data(), &bad) == 0);
        CHECK(ids_of(collect(link.qp->send_cq, 1), link.qp, IBV_WC_SUCCESS) == Ids{depth - 1});
    }
    CHECK(peer.matches(0, t4, 2, 280));
}

CASE(shared_cq_flush)
{
    Side t4{devices.server};
    Side peer{devices.client};
    ibv_cq* cq = t4.create_cq(64);
    const Link failing{t4, cq, peer};
    const Link healthy{t4, cq, peer};

    // The peer's completions show that ours have been written, without our polling any.
    for (const Link& link : {healthy, failing, healthy}) {
        receive(link.qp, 1, {t4.sge(0, 64)});
        receive(link.qp, 2, {t4.sge(0, 64)});
        receive(link.peer_qp, 0, {peer.sge(0, 64)});
        post(link.qp, peer.target(request(3, IBV_WR_RDMA_READ)), {t4.sge(64, 64)});
        post(link.qp, request(4, IBV_WR_SEND), {});
        collect(link.peer_qp->recv_cq, 1);
        post(link.peer_qp, request(0, IBV_WR_SEND), {});
        collect(link.peer_qp->send_cq, 1);
    }
    // The peer has no receive for the first of these.
    post(failing.qp, request(5, IBV_WR_SEND), {});
    post(failing.qp, request(6, IBV_WR_SEND, 0), {});
    post(failing.qp, peer.target(request(7, IBV_WR_RDMA_READ)), {t4.sge(64, 64)});
    move_to_error(failing.qp);
    receive(failing.qp, 8, {});

    const auto all = collect(cq, 14);
    CHECK(ids_of(all, healthy.qp, IBV_WC_SUCCESS) == (Ids{1, 2, 3, 3, 4, 4}));
    CHECK(ids_of(all, failing.qp, IBV_WC_SUCCESS) == (Ids{1, 3, 4}));
    CHECK(ids_of(all, failing.qp, IBV_WC_WR_FLUSH_ERR) == (Ids{2, 5, 6, 7, 8}));

    // A query makes the provider flush too, and it must find nothing left.
    CHECK(state_of(failing.qp) == IBV_QPS_ERR);
    check_works(t4, peer, healthy);
    CHECK(ibv_destroy_qp(failing.qp) == 0);
    check_works(t4, peer, healthy);
}

CASE(errors)
{
    Side t4{devices.server};
    Side peer{devices.client};
    const auto outcome = [&](ibv_send_wr wr, ibv_sge sge) {
        const Link link{t4, t4.create_cq(8), peer};
        post(link.qp, wr, {sge});
        const ibv_wc wc = collect(link.qp->send_cq, 1)[0];
        CHECK(wc.wr_id == wr.wr_id);
        return std::pair{wc.status, wc.vendor_err};
    };
    const ibv_send_wr write = peer.target(request(1, IBV_WR_RDMA_WRITE));
    const ibv_send_wr stray_read = peer.target(request(2, IBV_WR_RDMA_READ), kRegionBytes);
    CHECK(outcome(write, t4.sge(kRegionBytes, 8)) == std::pair(IBV_WC_LOC_PROT_ERR, 0x02U));
    CHECK(outcome(stray_read, t4.sge(0, 8)) == std::pair(IBV_WC_LOC_ACCESS_ERR, 0x01U));

    const Link link{t4, t4.create_cq(8), peer};
    receive(link.qp, 3, {t4.sge(0, 8)});
    post(link.peer_qp, request(0, IBV_WR_SEND), {peer.sge(0, 9)});
    CHECK(ids_of(collect(link.qp->recv_cq, 1), link.qp, IBV_WC_LOC_LEN_ERR) == Ids{3});
}

// The peer must be able to post what T4 cannot.
CASE(refusals)
{
    Side t4{devices.server};
    Side peer{devices.client};
    const ibv_device_attr device = t4.attributes();
    CHECK(device.atomic_cap == IBV_ATOMIC_NONE && device.max_mw == 0 && device.max_mcast_grp == 0);
    CHECK(device.max_ah == 0);

    ibv_cq* cq = t4.create_cq(8);
    for (const ibv_qp_type type : {IBV_QPT_UD, IBV_QPT_UC}) {
        ibv_qp_init_attr attr{.send_cq = cq, .recv_cq = cq, .cap = {1, 1, 1, 1}, .qp_type = type};
        CHECK(ibv_create_qp(t4.pd, &attr) == nullptr && errno == EOPNOTSUPP);
    }

    ibv_send_wr add = request(0, IBV_WR_ATOMIC_FETCH_AND_ADD);
    add.wr.atomic = {.remote_addr = t4.sge(0, 8).addr, .compare_add = 1, .rkey = t4.region->rkey};
    const std::vector<uint8_t> before = t4.bytes;
    for (const ibv_send_wr& wr : {add, request(0, IBV_WR_SEND_WITH_IMM)}) {
        const Link link{t4, cq, peer};
        CHECK(try_post(link.qp, wr, {t4.sge(0, 8)}) != 0);
        receive(link.qp, 1, {t4.sge(0, 8)});
        post(link.peer_qp, wr, {peer.sge(0, 8)});
        CHECK(collect(link.peer_qp->send_cq, 1)[0].status == IBV_WC_REM_INV_REQ_ERR);
        CHECK(ids_of(collect(cq, 1), link.qp, IBV_WC_WR_FLUSH_ERR) == Ids{1});
    }
    CHECK(t4.bytes == before);
}

// Two QPs share an SRQ, and the later message is polled first, so the provider defers the next post.
CASE(srq_out_of_order)
{
    Side t4{devices.server};
    Side peer{devices.client};
    ibv_srq_init_attr wanted{.attr = {.max_wr = 4, .max_sge = 1}};
    ibv_srq* srq = ibv_create_srq(t4.pd, &wanted);
    CHECK(srq != nullptr);
    const Link links[] = {{t4, t4.create_cq(8), peer, 16, srq}, {t4, t4.create_cq(8), peer, 16, srq}};

    uint64_t posted = 0;
    const auto replenish = [&] {
        ibv_sge sge = t4.sge(8 * posted, 8);
        ibv_recv_wr wr{.wr_id = posted++, .sg_list = &sge, .num_sge = 1};
        ibv_recv_wr* bad = nullptr;
        CHECK(ibv_post_srq_recv(srq, &wr, &bad) == 0);
    };
    const auto deliver = [&](uint64_t message) {
        post(links[message % 2].peer_qp, request(0, IBV_WR_SEND), {peer.sge(8 * message, 8)});
        CHECK(collect(links[message % 2].peer_qp->send_cq, 1)[0].status == IBV_WC_SUCCESS);
    };
    while (posted < 4)
        replenish();
    for (uint64_t first = 0; first < 40; first += 2) {
        deliver(first);
        deliver(first + 1);
        for (const uint64_t message : {first + 1, first}) {
            const ibv_qp* qp = links[message % 2].qp;
            CHECK(ids_of(collect(qp->recv_cq, 1), qp, IBV_WC_SUCCESS) == Ids{message});
            replenish();
        }
    }
    CHECK(t4.matches(0, peer, 0, 8 * 40));

    ibv_srq_attr limit{.srq_limit = 3};
    CHECK(ibv_modify_srq(srq, &limit, IBV_SRQ_LIMIT) == 0);
    deliver(40);
    deliver(41);
    CHECK(t4.next_event() == IBV_EVENT_SRQ_LIMIT_REACHED);
    move_to_error(links[0].qp);
    CHECK(t4.next_event() == IBV_EVENT_QP_LAST_WQE_REACHED);
}

// The writable parts of device nodes that this process has mapped.
std::set<std::pair<uintptr_t, uintptr_t>> device_mappings()
{
    std::set<std::pair<uintptr_t, uintptr_t>> found;
    std::ifstream maps{"/proc/self/maps"};
    for (std::string line; std::getline(maps, line);) {
        if (line.find("/uverbs") != std::string::npos && line.find("w-s ") != std::string::npos)
            found.emplace(std::stoul(line, nullptr, 16), std::stoul(line.substr(line.find('-') + 1), nullptr, 16));
    }
    return found;
}

void ring_doorbell(ibv_qp* qp, ibv_qp_attr_mask which, uint32_t slots)
{
    ibv_qp_attr attr{.rq_psn = slots, .sq_psn = slots};
    const int error = ibv_modify_qp(qp, &attr, which);
    CHECK(error == 0 || error == EINVAL);
}

CASE(garbage)
{
    Side t4{devices.server};
    Side peer{devices.client};
    ibv_cq* cq = t4.create_cq(64);
    const Link healthy{t4, cq, peer};

    // Nothing but the error flags can tell the provider to flush these.
    for (const auto& [which, slots] :
         {std::pair{IBV_QP_SQ_PSN, 2U}, {IBV_QP_SQ_PSN, 0xffff}, {IBV_QP_RQ_PSN, 0xffff}}) {
        const Link victim{t4, cq, peer};
        receive(victim.qp, 1, {});
        post(victim.qp, request(2, IBV_WR_SEND), {});
        ring_doorbell(victim.qp, which, slots);
        CHECK(ids_of(collect(cq, 2), victim.qp, IBV_WC_WR_FLUSH_ERR) == (Ids{1, 2}));
        CHECK(t4.next_event() == IBV_EVENT_QP_FATAL);
        check_works(t4, peer, healthy);
    }

    std::mt19937 random{1};
    for (int round = 0; round < 20; ++round) {
        ibv_cq* own_cq = t4.create_cq(64);
        ibv_qp* peer_qp = peer.create_qp(peer.create_cq(8), 4, nullptr);
        const auto others = device_mappings();
        ibv_qp* victim = t4.create_qp(own_cq, 16, nullptr);
        t4.connect(victim, peer, peer_qp);
        peer.connect(peer_qp, t4, victim);

        size_t spoilt = 0;
        for (const auto& [begin, end] : device_mappings()) {
            if (!others.contains({begin, end})) {
                std::generate(reinterpret_cast<uint32_t*>(begin), reinterpret_cast<uint32_t*>(end), std::ref(random));
                spoilt += end - begin;
            }
        }
        CHECK(spoilt > 16 * (320 + 128));
        ring_doorbell(victim, IBV_QP_RQ_PSN, random() % 8);
        ring_doorbell(victim, IBV_QP_SQ_PSN, 1 + random() % 80);
        CHECK(t4.next_event() == IBV_EVENT_QP_FATAL && state_of(victim) == IBV_QPS_ERR);
        CHECK(ibv_destroy_qp(victim) == 0 && ibv_destroy_cq(own_cq) == 0);
        check_works(t4, peer, healthy);
    }
}

}  // namespace

int main(int argc, char** argv)
{
    return support::run_cases(argc, argv);
}
