// SPDX-License-Identifier: GPL-2.0
// The verbs that rdma-core's own suite does not reach, through the stock rxe provider.
#include <arpa/inet.h>
#include <netinet/ip.h>
#include <netinet/ip6.h>

#include <cstring>

#include "support/cases.h"

using namespace support;

namespace {

const QpOptions kUd{.type = IBV_QPT_UD};

Work invalidating(Work work, ibv_wr_opcode opcode, uint32_t key)
{
    work.wr.opcode = opcode;
    work.wr.invalidate_rkey = key;
    return work;
}

}  // namespace

CASE(immediates_inline_data_and_lists)
{
    const Link link{devices, {.caps = {8, 8, 3, 3, 200}}};
    const Buffer source{devices.client, 9000}, target{devices.server, 9000};
    source.fill(1);

    Work gathered = send(source.sge(0, 10)).immediate(7);
    gathered.sges.insert(gathered.sges.end(), {source.sge(10, 5000), source.sge(5010, 3990)});
    must(link.server.try_receive({target.sge(0, 4097), target.sge(4097, 1), target.sge(4098, 4902)}));
    link.client.run(gathered);
    CHECK_EQ(ntohl(link.server.recv_cq().expect().imm_data), 7);
    CHECK(target.holds(1));

    uint8_t unregistered[200];
    fill(unregistered, 2);
    link.server.receive({});
    link.client.run(write({reinterpret_cast<uintptr_t>(unregistered), sizeof(unregistered), 0}, target.remote())
                        .immediate(8)
                        .flags(IBV_SEND_SIGNALED | IBV_SEND_INLINE));
    const ibv_wc wc = link.server.recv_cq().expect();
    CHECK(wc.opcode == IBV_WC_RECV_RDMA_WITH_IMM && wc.byte_len == sizeof(unregistered));
    CHECK(holds(target.bytes(0, sizeof(unregistered)), 2));
    link.client.run(write({}, {}));
}

CASE(atomics_and_a_fence)
{
    const Link link{devices};
    const Buffer result{devices.client, 8}, word{devices.server, 16};
    link.client.run(fetch_add(result.sge(), word.remote(), 40));
    link.client.run(compare_swap(result.sge(), word.remote(), 40, 42));
    link.client.post(fetch_add(result.sge(), word.remote(), 1).flags(0));
    link.client.run(write(result.sge(), word.remote(8)).flags(IBV_SEND_SIGNALED | IBV_SEND_FENCE));
    const auto* words = reinterpret_cast<const uint64_t*>(word.bytes().data());
    CHECK(words[0] == 43 && words[1] == 42);
}

CASE(a_bad_rkey_fails_both_ends_and_flushes_in_order)
{
    const Link link{devices};
    const Buffer source{devices.client, 64}, target{devices.server, 64};
    link.server.receive(target.sge(), 9);
    link.client.post(write(source.sge(), {target.address(), target.mr()->rkey ^ 1}).id(1).flags(0));
    link.client.post(write(source.sge(), target.remote()).id(2).flags(0));
    CHECK_EQ(link.client.send_cq().expect(IBV_WC_REM_ACCESS_ERR).wr_id, 1);
    CHECK_EQ(link.client.send_cq().expect(IBV_WC_WR_FLUSH_ERR).wr_id, 2);
    CHECK_EQ(link.server.recv_cq().expect(IBV_WC_WR_FLUSH_ERR).wr_id, 9);
    devices.server.expect_event(IBV_EVENT_QP_ACCESS_ERR);
}

CASE(work_posted_after_an_error_is_flushed_unasked)
{
    const Link link{devices};
    const Buffer buffer{devices.client, 64};
    link.client.move_to(IBV_QPS_ERR);
    link.client.recv_cq().expect_empty();
    link.client.recv_cq().arm();
    link.client.receive(buffer.sge(), 5);
    CHECK(link.client.recv_cq().notified());
    CHECK_EQ(link.client.recv_cq().expect(IBV_WC_WR_FLUSH_ERR).wr_id, 5);
    link.client.run(send(buffer.sge()), IBV_WC_WR_FLUSH_ERR);
}

CASE(an_unsignalled_ping_pong_leaves_nothing_to_flush)
{
    const Link link{devices};
    for (int round = 1; round <= 403; ++round) {
        for (const auto& [from, to] : {std::pair{&link.client, &link.server}, {&link.server, &link.client}}) {
            const bool signalled = round % 8 == 0;
            to->receive({});
            from->post(send({}).flags(signalled ? IBV_SEND_SIGNALED : 0));
            to->recv_cq().expect();
            if (round % 8 == 2 && round > 2)
                from->send_cq().expect();
        }
    }
    link.client.move_to(IBV_QPS_ERR);
    link.client.send_cq().expect_empty();
}

CASE(a_qp_works_again_after_reset)
{
    const Link link{devices};
    const Buffer source{devices.client, 3000}, target{devices.server, 3000};
    source.fill(3);
    link.server.receive(target.sge(0, 1), 1);
    link.client.run(send(source.sge()), IBV_WC_REM_INV_REQ_ERR);
    link.server.recv_cq().expect(IBV_WC_LOC_LEN_ERR);

    link.client.move_to(IBV_QPS_RESET);
    link.server.move_to(IBV_QPS_RESET);
    connect(link.client, link.server);
    link.server.receive(target.sge(), 2);
    link.client.run(send(source.sge()));
    CHECK(link.server.recv_cq().expect().wr_id == 2 && target.holds(3));
}

CASE(a_drained_send_queue_waits)
{
    const Link link{devices};
    const Buffer source{devices.client, 64}, target{devices.server, 64};
    ibv_qp_attr attr{.qp_state = IBV_QPS_SQD, .en_sqd_async_notify = 1};
    must(ibv_modify_qp(link.client.get(), &attr, IBV_QP_STATE | IBV_QP_EN_SQD_ASYNC_NOTIFY));
    devices.client.expect_event(IBV_EVENT_SQ_DRAINED);
    link.client.post(write(source.sge(), target.remote()));
    link.client.send_cq().expect_empty();
    link.client.move_to(IBV_QPS_RTS);
    link.client.send_cq().expect();
}

CASE(only_a_solicited_message_wakes_a_solicited_arm)
{
    const Link link{devices};
    link.server.recv_cq().arm(true);
    link.server.receive({});
    link.server.receive({});
    link.client.run(send({}));
    CHECK(!link.server.recv_cq().notified(kQuiet));
    link.client.run(send({}).flags(IBV_SEND_SIGNALED | IBV_SEND_SOLICITED));
    CHECK(link.server.recv_cq().notified());
}

CASE(a_cq_grows_to_a_million_entries_with_its_contents)
{
    const Cq cq{devices.client, 4};
    const Link link{devices, {}, {.send_cq = &cq}};
    for (uint64_t id = 0; id < 3; ++id)
        link.client.post(write({}, {}).id(id));
    link.client.recv_cq().expect_empty();
    must(ibv_resize_cq(cq.get(), 1'000'000));
    CHECK(cq.get()->cqe >= 1'000'000);
    for (uint64_t id = 0; id < 3; ++id)
        CHECK_EQ(cq.expect().wr_id, id);
}

CASE(a_full_cq_raises_an_event)
{
    const Cq cq{devices.client, 1};
    const Link link{devices, {}, {.send_cq = &cq}};
    // One format has room for one more than it reports.
    for (int i = 0; i < cq.get()->cqe + 2; ++i)
        link.client.post(write({}, {}));
    const ibv_event_type first = devices.client.next_event()->event_type;
    const ibv_event_type second = devices.client.next_event()->event_type;
    CHECK(std::min(first, second) == IBV_EVENT_CQ_ERR && std::max(first, second) == IBV_EVENT_QP_FATAL);
}

CASE(an_srq_resizes_and_reports_its_limit_and_last_wqe)
{
    const auto srq = devices.server.make_srq(4);
    const Link link{devices, {.srq = srq.get()}, {}};
    for (uint64_t id = 0; id < 3; ++id)
        link.server.receive({}, id);
    ibv_srq_attr attr{.max_wr = 100, .srq_limit = 2};
    must(ibv_modify_srq(srq.get(), &attr, IBV_SRQ_MAX_WR | IBV_SRQ_LIMIT));

    for (uint64_t id = 0; id < 2; ++id) {
        devices.server.expect_no_event();
        link.client.run(send({}));
        CHECK_EQ(link.server.recv_cq().expect().wr_id, id);
    }
    devices.server.expect_event(IBV_EVENT_SRQ_LIMIT_REACHED);
    link.server.move_to(IBV_QPS_ERR);
    devices.server.expect_event(IBV_EVENT_QP_LAST_WQE_REACHED);
    link.server.move_to(IBV_QPS_ERR);
    devices.server.expect_no_event();
}

CASE(a_send_invalidates_a_window)
{
    const Link link{devices};
    const Buffer source{devices.client, 64}, target{devices.server, 4096, kFullAccess | IBV_ACCESS_MW_BIND};
    const auto window = own(ibv_alloc_mw(devices.server.pd(), IBV_MW_TYPE_2));
    const uint32_t key = ibv_inc_rkey(window->rkey);
    Work bind{.wr = {.opcode = IBV_WR_BIND_MW, .send_flags = IBV_SEND_SIGNALED}};
    bind.wr.bind_mw = {window.get(), key, {target.mr(), target.address(100), 64, IBV_ACCESS_REMOTE_WRITE}};
    link.server.run(bind);
    CHECK_EQ(ibv_dereg_mr(target.mr()), EBUSY);

    source.fill(4);
    link.client.run(write(source.sge(), {target.address(100), key}));
    CHECK(holds(target.bytes(100, 64), 4));
    link.server.receive({});
    link.client.run(invalidating(send({}), IBV_WR_SEND_WITH_INV, key));
    CHECK_EQ(link.server.recv_cq().expect().invalidated_rkey, key);
    link.client.run(write(source.sge(), {target.address(100), key}), IBV_WC_REM_ACCESS_ERR);
}

CASE(uc_carries_sends_and_writes)
{
    const Link link{devices, {.type = IBV_QPT_UC, .access = IBV_ACCESS_REMOTE_WRITE}};
    const Buffer source{devices.client, 30'000}, target{devices.server, 30'000}, inbox{devices.server, 30'000};
    source.fill(5);
    link.server.receive(inbox.sge());
    link.client.run(write(source.sge(), target.remote()));
    link.client.run(send(source.sge()));
    link.server.recv_cq().expect();
    CHECK(target.holds(5) && inbox.holds(5));

    link.client.run(read(source.sge(), target.remote()), IBV_WC_LOC_QP_OP_ERR);
    CHECK_EQ(link.client.state(), IBV_QPS_SQE);
    link.client.move_to(IBV_QPS_RTS);
    link.client.run(write(source.sge(), target.remote()));
}

CASE(a_datagram_brings_its_ip_header)
{
    const Link link{devices, kUd};
    const Buffer source{devices.client, 100}, inbox{devices.server, kGrhBytes + 100};
    ibv_ah_attr path = devices.client.path_to(devices.server.gid());
    path.grh.traffic_class = 0x68;
    const auto ah = own(ibv_create_ah(devices.client.pd(), &path));
    source.fill(6);
    link.server.receive(inbox.sge());
    link.client.run(send(source.sge()).to(ah.get(), link.server.number()));

    ibv_wc wc = link.server.recv_cq().expect();
    CHECK(wc.byte_len == inbox.size() && wc.src_qp == link.client.number() && (wc.wc_flags & IBV_WC_GRH));
    CHECK(holds(inbox.bytes(kGrhBytes, 100), 6));
    const ibv_gid sender = devices.client.gid();
    if (sender.global.subnet_prefix == 0) {
        const auto* ip = reinterpret_cast<const iphdr*>(&inbox.bytes()[kGrhBytes - sizeof(iphdr)]);
        CHECK(ip->tos == 0x68 && ip->ttl == 64 && std::memcmp(&ip->saddr, &sender.raw[12], 4) == 0);
    } else {
        const auto* ip = reinterpret_cast<const ip6_hdr*>(inbox.bytes().data());
        CHECK(ntohl(ip->ip6_flow) >> 20 == 0x668 && ip->ip6_hlim == 64 && std::memcmp(&ip->ip6_src, &sender, 16) == 0);
    }

    const auto back =
        own(ibv_create_ah_from_wc(devices.server.pd(), &wc, reinterpret_cast<ibv_grh*>(inbox.bytes().data()), 1));
    link.client.receive(source.sge());
    link.server.run(send({}).to(back.get(), wc.src_qp));
    link.client.recv_cq().expect();
}

CASE(datagrams_with_a_wrong_qkey_or_length_vanish)
{
    const Link link{devices, kUd};
    const Buffer source{devices.client, 5000}, inbox{devices.server, 6000};
    const auto ah = devices.client.make_ah(devices.server.gid());
    link.server.receive(inbox.sge());
    link.client.run(send(source.sge(0, 1)).to(ah.get(), link.server.number(), kQkey + 1));
    link.client.run(send(source.sge()).to(ah.get(), link.server.number()));
    link.client.run(send(source.sge(0, 3)).to(ah.get(), link.server.number(), 0x8000'0000));
    CHECK_EQ(link.server.recv_cq().expect().byte_len, kGrhBytes + 3);
}

CASE(multicast_reaches_each_member_until_it_leaves)
{
    const Link link{devices, kUd};
    const Qp other{devices.server, kUd};
    other.connect({});
    ibv_gid group;
    inet_pton(AF_INET6, devices.server.gid().global.subnet_prefix == 0 ? "::ffff:239.1.2.3" : "ff0e::123", &group);
    const auto ah = devices.client.make_ah(group);
    const Buffer inbox{devices.server, kGrhBytes};
    for (const Qp* member : {&link.server, &other}) {
        must(ibv_attach_mcast(member->get(), &group, 0));
        member->receive(inbox.sge());
        member->receive(inbox.sge());
    }

    link.client.run(send({}).to(ah.get(), 0xff'ffff));
    link.server.recv_cq().expect();
    other.recv_cq().expect();
    must(ibv_detach_mcast(other.get(), &group, 0));
    link.client.run(send({}).to(ah.get(), 0xff'ffff));
    link.server.recv_cq().expect();
    other.recv_cq().expect_empty();
    must(ibv_detach_mcast(link.server.get(), &group, 0));
}

int main(int argc, char** argv)
{
    return run_cases(argc, argv);
}
