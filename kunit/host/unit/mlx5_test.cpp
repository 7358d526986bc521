// SPDX-License-Identifier: GPL-2.0
// What is particular to the mlx5 format: WQEs that no verb writes, arming, resizing, the clock and device memory.
#include "kunit/host/unit/mlx5_stage.h"

namespace sim::mlx5 {
namespace {

class Mlx5 : public Stage {
protected:
    Mlx5() { connect(*qp.qp, *peer.qp, {.mtu = 256}); }

    Request small_write() const { return write(source.sge(0, 8), target.at()); }

    OwnQp qp{client, client_cq, client_cq, {.caps = {4, 4, 1, 1, 0}}}, peer{server, server_cq, server_cq};
    Region &source = client.expose(5000), &target = server.expose(6000);
};

TEST_F(Mlx5, InlineDataMayPrecedeSgesAndWrap)
{
    for (u32 bytes = 1; bytes < 220; bytes += 13) {
        Bytes expected = world.random.bytes(bytes);
        peer.receive(target.sge());
        const u16 counter = qp.post(send({source.sge(0, 2000), source.sge(2000, bytes)}), expected);
        const Bytes rest = source.bytes(0, 2000 + bytes);
        expected.insert(expected.end(), rest.begin(), rest.end());
        EXPECT_EQ(be16toh(poll(client_cq).at(0).wqe_counter), counter);
        EXPECT_EQ(be32toh(poll(server_cq).at(0).byte_cnt), expected.size());
        EXPECT_TRUE(target.bytes(0, expected.size()) == expected);
    }
}

TEST_F(Mlx5, ANopCompletesInItsTurn)
{
    qp.place(qp.encode(small_write().unsignalled()));
    const u16 counter = qp.post({{.operation = HCA_NOP, .flags = HCA_SIGNALLED}});
    EXPECT_TRUE(client_cq.poll().empty());
    const mlx5_cqe64 cqe = poll(client_cq).at(0);
    EXPECT_EQ(be16toh(cqe.wqe_counter), counter);
    EXPECT_EQ(be32toh(cqe.sop_drop_qpn), qp.qp->number);
    EXPECT_EQ(be32toh(cqe.srqn_uidx), Provider::kUserIndex);
}

TEST_F(Mlx5, AMalformedWqeFailsOnlyItsQp)
{
    constexpr size_t kOpcode = 3, kQpn = 6, kUnits = 7, kDataLength = 32;
    for (const auto& [offset, value] :
         {std::pair{kOpcode, 0x33}, {kQpn, 0}, {kUnits, 0}, {kUnits, 1}, {kDataLength, 0x81}}) {
        OwnQp victim{client, client_cq, client_cq}, other{server, server_cq, server_cq};
        connect(*victim.qp, *other.qp);
        Bytes wqe = victim.encode(small_write());
        wqe[offset] = value;
        victim.place(wqe);
        victim.post(small_write().unsignalled());
        EXPECT_EQ(statuses(client_cq), (Numbers{HCA_LOCAL_OPERATION_ERROR, HCA_FLUSHED})) << offset;
    }
    qp.post(small_write());
    EXPECT_EQ(statuses(client_cq), Numbers{HCA_SUCCESS});
}

TEST_F(Mlx5, ARecordBeyondTheRingIsFatal)
{
    qp.buffer.record[MLX5_SND_DBR] = htobe32(qp.blocks + 1);
    qp.ring();
    EXPECT_EQ(qp.qp->events, Events{HCA_EVENT_QP_FATAL});
}

TEST_F(Mlx5, ADoorbellReachesOnlyItsOwnProcessesQps)
{
    world.run_for(kSecond);
    Provider stranger{client.host};
    qp.place(qp.encode(small_write()));
    stranger.store(0x800, 0, qp.qp->number << 8);
    EXPECT_TRUE(poll(client_cq).empty());
    qp.ring();
    EXPECT_EQ(statuses(client_cq), Numbers{HCA_SUCCESS});
}

TEST_F(Mlx5, AnArmFiresForWhatItsConsumerHasNotSeen)
{
    for (const bool mapped : {false, true}) {
        const u32 before = server_cq.cq->notifications;
        const auto events_after = [&](bool solicited_only, Request request) {
            peer.receive(target.sge());
            qp.post(request.unsignalled());
            world.run_for(kMoment);
            server_cq.arm(solicited_only);
            server.process.scan();
            server_cq.poll();
            return server_cq.cq->notifications - before;
        };
        server.mapped = mapped;
        EXPECT_EQ(events_after(false, send({})), 1U);
        EXPECT_EQ(events_after(true, send({}).flagged(HCA_SOLICITED)), 2U);
        EXPECT_EQ(events_after(true, send({})), 2U);
        EXPECT_EQ(events_after(false, send({})), 3U);
    }
}

TEST_F(Mlx5, AnEntryRaisesOneEventEvenIfItsConsumerArmsBeforeItPolls)
{
    client_cq.arm();
    for (u32 round = 1; round != 4; ++round) {
        qp.post(small_write());
        world.run_for(kMoment);
        client_cq.arm();
        EXPECT_EQ(client_cq.cq->notifications, round);
        EXPECT_EQ(client_cq.poll().size(), 1U);
    }
}

TEST_F(Mlx5, EachFenceModeButTheSmallOneWaitsForAnEarlierRead)
{
    constexpr size_t kFenceOffset = offsetof(mlx5_wqe_ctrl_seg, fm_ce_se);
    for (const u8 mode : {0x00, 0x20, 0x40, 0x60, 0x80}) {
        const Region &relay = client.expose(64), &inbox = server.expose(64);
        peer.receive(inbox.sge());
        qp.place(qp.encode(read(relay.sge(), target.at())));
        Bytes wqe = qp.encode(send(relay.sge()));
        wqe[kFenceOffset] |= mode;
        qp.place(wqe);
        qp.ring();
        EXPECT_EQ(statuses(client_cq), Numbers(2, HCA_SUCCESS));
        EXPECT_EQ(inbox.bytes() == target.bytes(0, 64), mode >= 0x40) << +mode;
    }
}

TEST_F(Mlx5, ScansFindPostsWhileThePageIsMapped)
{
    world.run_for(kSecond);
    client.mapped = true;
    qp.post(small_write());
    EXPECT_TRUE(client.process.scan());
    EXPECT_FALSE(client.process.scan());
    EXPECT_EQ(statuses(client_cq), Numbers{HCA_SUCCESS});
}

TEST_F(Mlx5, ACqKeepsItsEntriesThroughResizesAndThenOverflows)
{
    OwnCq cq{client, {.slots = 4, .slot_bytes = 128}};
    OwnQp own{client, cq, cq}, other{server, server_cq, server_cq};
    connect(*own.qp, *other.qp);
    const auto post = [&](u32 count) {
        for (; count != 0; --count)
            own.post(small_write());
        world.run_for(kMoment);
    };
    post(3);
    EXPECT_EQ(cq.resize(2), -EINVAL);
    for (const u32 slots : {16, 4, 8})
        EXPECT_EQ(cq.resize(slots), 0);
    post(5);
    EXPECT_EQ(statuses(cq), Numbers(8, HCA_SUCCESS));
    EXPECT_EQ(cq.cq->events, Events{});
    post(9);
    EXPECT_EQ(cq.cq->events, Events{HCA_EVENT_CQ_ERROR});
}

TEST_F(Mlx5, ACqMayIgnoreOverrunsAndHaveTimestamps)
{
    OwnCq cq{client, {.slots = 4, .flags = HCA_CQ_TIMESTAMPS | HCA_CQ_IGNORE_OVERRUN}};
    OwnQp own{client, cq, cq}, other{server, server_cq, server_cq};
    connect(*own.qp, *other.qp);
    const u32 clock = client.opening.replied<mlx5_ib_alloc_ucontext_resp>().hca_core_clock_offset;
    const auto now = [&] {
        return u64{be32toh(hca_context_load(client.process.handle, clock))} << 32 |
               be32toh(hca_context_load(client.process.handle, clock + 4));
    };
    for (int i = 0; i < 10; ++i) {
        const u64 before = now();
        own.post(small_write());
        const u64 stamp = be64toh(poll(cq).at(0).timestamp);
        EXPECT_TRUE(before < stamp && stamp < now());
        cq.buffer.record[0] = 0;
    }
}

TEST_F(Mlx5, ADatagramGoesWhereItsWqeSays)
{
    OwnSrq srq{server};
    OwnQp from{client, client_cq, client_cq, {.type = HCA_QP_UD}};
    const OwnQp to{server, server_cq, server_cq, {.type = HCA_QP_UD, .srq = srq.srq}};
    connect(*from.qp, *to.qp);
    const Request request = send(source.sge(0, 100)).to(2, to.qp->number, kQkey);
    for (u32 i = 0; i < 2 * OwnSrq::kEntries; ++i) {
        const u32 index = srq.receive(target.sge());
        from.post(request);
        const mlx5_cqe64 cqe = poll(server_cq).at(0);
        EXPECT_EQ(be16toh(cqe.wqe_counter), index);
        EXPECT_EQ(be32toh(cqe.flags_rqpn), 0x1a00'0000 | from.qp->number);
        srq.release(index);
    }
    EXPECT_TRUE(target.bytes(kGrhBytes, 100) == source.bytes(0, 100));

    client_cq.poll();
    Bytes wqe = from.encode(request);
    wqe[16 + offsetof(mlx5_wqe_av, grh_gid_fl)] |= 7;  // A GID index that is not in use.
    from.place(wqe);
    from.ring();
    EXPECT_EQ(statuses(client_cq), Numbers{HCA_LOCAL_OPERATION_ERROR});
}

TEST_F(Mlx5, DeviceMemoryIsSharedWithItsProcessAndScarce)
{
    const u32 most = server.host.limits().max_dm_bytes;
    hca_dm *dm = nullptr, *more = nullptr;
    ASSERT_EQ(hca_dm_create(server.host.device, server.process.handle, most - 64, &dm), 0);
    EXPECT_EQ(hca_dm_create(server.host.device, server.process.handle, 65, &more), -ENOMEM);
    hca_mr* region = nullptr;
    const hca_mr_spec beyond{most - 100, 37, 0, kAllAccess}, within{100, 8, 0, kAllAccess};
    EXPECT_EQ(hca_mr_register_dm(server.pd.handle, &beyond, dm, &region), -EINVAL);
    ASSERT_EQ(hca_mr_register_dm(server.pd.handle, &within, dm, &region), 0);

    qp.post(write(source.sge(0, 8), {0, hca_mr_key(region)}));
    qp.post(write(source.sge(0, 8), {1, hca_mr_key(region)}));
    EXPECT_EQ(statuses(client_cq), (Numbers{HCA_SUCCESS, HCA_REMOTE_ACCESS_ERROR}));
    const auto mapped = server.process.map(u64{MLX5_IB_MMAP_DEVICE_MEM << 8 | hca_dm_number(dm)} * kPageBytes);
    EXPECT_TRUE(Bytes(&mapped[100], &mapped[108]) == source.bytes(0, 8));
    EXPECT_EQ(hca_mr_destroy(region), 0);
    hca_dm_destroy(dm);
}

TEST_F(Mlx5, WhatIsLeftOutIsRefused)
{
    Call devx = Call::with(mlx5_ib_alloc_ucontext_req_v2{
        .flags = MLX5_IB_ALLOC_UCTX_DEVX, .max_cqe_version = 1, .lib_caps = MLX5_LIB_CAP_DYN_UAR});
    EXPECT_EQ(client.host.open(devx).error, -EOPNOTSUPP);
    const auto error_of = [&](auto change) {
        mlx5_ib_create_qp request{qp.buffer.address(), qp.buffer.record_address(), 4, 4, 4};
        change(request);
        Call call = Call::with(request);
        return client.host.create_qp(client.pd, *client_cq.cq, *client_cq.cq, {}, &call).error;
    };
    EXPECT_EQ(error_of([](auto& request) { request.flags = MLX5_QP_FLAG_TYPE_DCI; }), -EOPNOTSUPP);
    EXPECT_EQ(error_of([](auto& request) { request.sq_wqe_count = 3; }), -EINVAL);
    EXPECT_EQ(error_of([](auto& request) { request.rq_wqe_shift = 68; }), -EINVAL);
    EXPECT_EQ(error_of([](auto& request) { request.db_addr += 2; }), -EINVAL);
    EXPECT_EQ(error_of([](auto& request) { request.sq_wqe_count = 1024; }), -EFAULT);
}

}  // namespace
}  // namespace sim::mlx5
