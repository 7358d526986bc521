// SPDX-License-Identifier: GPL-2.0
// The rxe format's contract with its provider, and what it does with rings that hold garbage.
#include <numeric>

#include "kunit/host/sim/rxe_provider.h"
#include "kunit/host/unit/suite.h"

namespace sim::rxe {
namespace {

using Completions = std::vector<ib_uverbs_wc>;

template <typename Field>
Numbers each(const Completions& completions, Field ib_uverbs_wc::*field)
{
    Numbers numbers;
    for (const ib_uverbs_wc& wc : completions)
        numbers.push_back(wc.*field);
    return numbers;
}

Numbers statuses(const Completions& completions)
{
    return each(completions, &ib_uverbs_wc::status);
}

Numbers ids(const Completions& completions)
{
    return each(completions, &ib_uverbs_wc::wr_id);
}

Numbers counting(u64 first, size_t count)
{
    Numbers numbers(count);
    std::iota(numbers.begin(), numbers.end(), first);
    return numbers;
}

void aim(rxe_send_wqe& wqe, Remote target)
{
    wqe.wr.wr.rdma.remote_addr = target.address;
    wqe.wr.wr.rdma.rkey = target.key;
}

void put_inline(rxe_send_wqe& wqe, const Bytes& data)
{
    std::copy(data.begin(), data.end(), reinterpret_cast<u8*>(&wqe + 1));
    wqe.dma.length = data.size();
}

// A process, connected to a kernel consumer on another host.
struct Stage {
    explicit Stage(const QpOptions& options = {}, u32 cq_entries = 256, u32 srq_entries = 0, u64 seed = 1)
        : world(seed), user(world.add_host({.batching = true}), options, cq_entries, srq_entries),
          peer(world.add_host({.batching = true}), {.type = options.type})
    {
        connect(*user.qp, peer.qp);
    }

    // Completes that many empty WRITEs, and leaves them in the send CQ.
    void complete_writes(u64 first_id, u32 count)
    {
        for (u32 i = 0; i < count; ++i) {
            user.post(HCA_WRITE, {}, first_id + i);
            user.qp->doorbell();
            world.run_until_idle();
        }
    }

    World world;
    UserEnd user;
    End peer;
};

TEST(RxeRing, SixteenDeepQueuesTakeFourPages)
{
    const Stage stage{{.caps = {16, 16, 1, 1, 0}}};
    EXPECT_EQ(stage.user.sends.bytes.size(), 3 * kPageBytes);
    EXPECT_EQ(stage.user.receives.bytes.size(), kPageBytes);
}

TEST(RxeRing, HoldsAllThatItGrants)
{
    Stage stage{{.caps = {5, 5, 4, 2, 0}}};
    const hca_qp_caps caps = stage.user.qp->caps;
    Region& from = stage.user.expose(caps.max_send_sge);
    Region& to = stage.peer.expose(caps.max_send_sge);
    Sges bytewise;
    for (u32 i = 0; i < caps.max_send_sge; ++i)
        bytewise.push_back(from.sge(i, 1));

    for (u32 i = 0; i < caps.max_send_wr; ++i) {
        ASSERT_FALSE(stage.user.sends.full());
        aim(stage.user.post(HCA_WRITE, bytewise, i), to.at());
    }
    EXPECT_TRUE(stage.user.sends.full());
    const Completions done = stage.user.run();
    EXPECT_EQ(ids(done), counting(0, caps.max_send_wr));
    EXPECT_EQ(statuses(done), Numbers(caps.max_send_wr, HCA_SUCCESS));
    EXPECT_EQ(to.bytes(), from.bytes());
}

TEST(RxeRing, FreesASlotNoLaterThanItsCompletionShows)
{
    Stage stage;
    stage.world.after_each_event = [&] {
        EXPECT_LE(stage.user.sends.waiting() + stage.user.send_cq.ring.waiting(), 3U);
    };
    for (u32 i = 0; i < 3; ++i)
        stage.user.post(HCA_WRITE, {}, i, i == 0 ? 0 : HCA_SIGNALLED);
    EXPECT_EQ(ids(stage.user.run()), (Numbers{1, 2}));
    EXPECT_EQ(stage.user.sends.waiting(), 0U);
    stage.world.after_each_event = nullptr;
}

TEST(RxeRing, TakesInlineDataWithOrWithoutTheFlag)
{
    Stage stage;
    for (const u32 flags : {u32{HCA_SIGNALLED}, u32{HCA_SIGNALLED | HCA_INLINE}}) {
        const Bytes data = stage.world.random.bytes(stage.user.qp->caps.max_inline);
        Region& to = stage.peer.expect(data.size());
        put_inline(stage.user.post(HCA_SEND, {}, 0, flags), data);
        EXPECT_EQ(statuses(stage.user.run()), Numbers{HCA_SUCCESS});
        EXPECT_EQ(to.bytes(), data);
    }
}

TEST(RxeRing, AddsUpTheSgesItself)
{
    Stage stage;
    Region& from = stage.user.expose(300);
    Region& to = stage.peer.expect(300);
    // What ibv_wr_set_sge_list() makes of two SGEs: twice the first one's length.
    stage.user.post(HCA_SEND, {from.sge(0, 100), from.sge(100, 200)}).dma.length = 200;
    EXPECT_EQ(statuses(stage.user.run()), Numbers{HCA_SUCCESS});
    EXPECT_EQ(to.bytes(), from.bytes());
}

TEST(RxeRing, DecodesAtomics)
{
    Stage stage;
    Region& original = stage.user.expose(8);
    Region& target = stage.peer.expose_word(40);
    stage.user.post(HCA_COMPARE_SWAP, original.sge()).wr.wr.atomic = {target.iova, 40, 7, target.key};
    EXPECT_EQ(statuses(stage.user.run()), Numbers{HCA_SUCCESS});
    EXPECT_EQ(original.word(), 40U);
    EXPECT_EQ(target.word(), 7U);

    const Bytes value = stage.world.random.bytes(8);
    rxe_send_wqe& wqe = stage.user.post(HCA_ATOMIC_WRITE, {});
    aim(wqe, target.at());
    put_inline(wqe, value);
    EXPECT_EQ(statuses(stage.user.run()), Numbers{HCA_SUCCESS});
    EXPECT_EQ(target.bytes(), value);
}

TEST(RxeRing, BindsOnlyTheWindowThatItNames)
{
    Stage stage;
    Region& region = stage.user.expose(64, kAllAccess | HCA_MAY_BIND);
    const u32 one = stage.user.host.create_window(stage.user.pd, 2)->key;
    const u32 other = stage.user.host.create_window(stage.user.pd, 2)->key;
    const auto bind = [&](u32 window, u32 new_key) {
        stage.user.post(HCA_BIND, {}).wr.wr.mw = {region.iova, 64, region.key, window, new_key, HCA_REMOTE_WRITE};
        return statuses(stage.user.run());
    };

    EXPECT_EQ(bind(one, next_key(one)), Numbers{HCA_SUCCESS});
    EXPECT_TRUE(succeeded(stage.peer.execute(write(stage.peer.expose(64).sge(), {region.iova, next_key(one)}))));
    EXPECT_EQ(bind(other, 0x5a), Numbers{HCA_SUCCESS}) << "only the low byte of a new key counts";
    EXPECT_TRUE(
        succeeded(stage.peer.execute(write(stage.peer.expose(8).sge(), {region.iova, other >> 8 << 8 | 0x5a}))));
    const u32 unbound = stage.user.host.create_window(stage.user.pd, 2)->key;
    EXPECT_EQ(bind(one, next_key(unbound)), Numbers{HCA_BIND_ERROR}) << "the window that it names is bound already";
}

TEST(RxeRing, ReportsADatagramsIpVersionAsMlx5Does)
{
    Stage stage{{.type = HCA_QP_UD}};
    for (const bool ipv6 : {false, true}) {
        const Ah& ah = *stage.peer.host.create_ah(stage.peer.pd, stage.peer.host.av_to(stage.user.host.address(ipv6)));
        stage.user.receive(stage.user.expose(kGrhBytes).sge());
        stage.peer.qp.post(send({}).to(ah.number(), stage.user.qp->number, kQkey));
        stage.world.run_until_idle();
        const Completions done = stage.user.recv_cq.poll();
        EXPECT_EQ(each(done, &ib_uverbs_wc::sl), Numbers{ipv6 ? 1U : 2U});
        EXPECT_EQ(each(done, &ib_uverbs_wc::src_qp), Numbers{stage.peer.qp.number});
    }
}

TEST(RxeRing, SendsDatagramsByTheHandleNumberThatItReplied)
{
    Stage stage{{.type = HCA_QP_UD}};
    Call call;
    stage.user.host.create_ah(stage.user.pd, stage.user.host.av_to(stage.peer.host.address()), &call);
    stage.peer.expect(kGrhBytes);
    auto& ud = stage.user.post(HCA_SEND, {}).wr.wr.ud;
    ud.ah_num = call.replied<rxe_create_ah_resp>().ah_num;
    ud.remote_qpn = stage.peer.qp.number;
    ud.remote_qkey = kQkey;
    EXPECT_EQ(statuses(stage.user.run()), Numbers{HCA_SUCCESS});
    EXPECT_TRUE(succeeded(stage.peer.recv_cq.await()));
}

TEST(RxeRing, FlushesReceivesThatRingNoDoorbell)
{
    Stage stage;
    ASSERT_EQ(stage.user.qp->move_to(HCA_ERR), 0);
    stage.world.run_for(kSecond);
    stage.user.receive({}, 9);
    stage.world.run_for(10 * kSecond);
    EXPECT_EQ(statuses(stage.user.recv_cq.poll()), Numbers{HCA_FLUSHED});
}

TEST(RxeRing, ResetForgetsWhatWasPostedAndKeepsThePosition)
{
    Stage stage;
    stage.complete_writes(0, 3);
    stage.user.post(HCA_WRITE, {}, 3);
    stage.user.receive({}, 4);
    ASSERT_EQ(stage.user.qp->move_to(HCA_RESET), 0);
    ASSERT_EQ(stage.peer.qp.move_to(HCA_RESET), 0);
    EXPECT_EQ(stage.user.sends.waiting() + stage.user.receives.waiting(), 0U);

    connect(*stage.user.qp, stage.peer.qp);
    stage.user.post(HCA_WRITE, {}, 5);
    EXPECT_EQ(ids(stage.user.run()), (Numbers{0, 1, 2, 5}));
}

TEST(RxeRing, CqResizeKeepsWrappedEntriesAndRefusesToLoseAny)
{
    Stage stage{{}, 2047};
    stage.complete_writes(0, 1000);
    stage.user.send_cq.poll();
    stage.complete_writes(1000, 1500);  // More than one hold of the lock moves.

    EXPECT_EQ(stage.user.send_cq.resize(1499), -EINVAL);
    EXPECT_EQ(stage.user.send_cq.resize(5000), 0);
    stage.complete_writes(2500, 1);
    EXPECT_EQ(ids(stage.user.send_cq.poll(1494)), counting(1000, 1494));
    EXPECT_EQ(stage.user.send_cq.resize(7), 0);
    EXPECT_EQ(ids(stage.user.send_cq.poll()), counting(2494, 7));
}

TEST(RxeRing, SrqResizeKeepsEntriesAndRefusesToLoseAny)
{
    Stage stage{{}, 256, 7};
    Region& to = stage.user.expose(5);
    Region& from = stage.peer.expose(5);
    for (u32 i = 0; i < 5; ++i)
        stage.user.receive(to.sge(i, 1), i);

    EXPECT_EQ(stage.user.resize_srq(4), -EINVAL);
    EXPECT_EQ(stage.user.resize_srq(100), 0);
    for (u32 i = 0; i < 5; ++i)
        EXPECT_TRUE(succeeded(stage.peer.execute(send(from.sge(i, 1)))));
    EXPECT_EQ(ids(stage.user.recv_cq.poll()), counting(0, 5));
    EXPECT_EQ(to.bytes(), from.bytes());
}

TEST(RxeRing, AFullCqOverflowsWithoutLosingWhatItHolds)
{
    Stage stage{{}, 3};
    for (u32 i = 0; i < 4; ++i)
        stage.user.post(HCA_WRITE, {}, i);
    EXPECT_EQ(ids(stage.user.run()), counting(0, 3));
    EXPECT_EQ(stage.user.send_cq.cq->events, Events{HCA_EVENT_CQ_ERROR});
}

TEST(RxeGarbage, AMalformedSendFailsInItsTurn)
{
    struct Case {
        u32 opcode, flags, sge_count, length;
        hca_status status;
    };
    for (const Case& bad : {
             Case{10, 0, 0, 0, HCA_LOCAL_OPERATION_ERROR},
             Case{0x100 | HCA_SEND, 0, 0, 0, HCA_LOCAL_OPERATION_ERROR},
             Case{HCA_FAST_REG, 0, 0, 0, HCA_LOCAL_OPERATION_ERROR},
             Case{HCA_READ_INV, 0, 0, 0, HCA_LOCAL_OPERATION_ERROR},
             Case{HCA_WRITE, 0, 20, 0, HCA_LOCAL_OPERATION_ERROR},
             Case{HCA_WRITE, 0, 0x1000'0000, 0, HCA_LOCAL_OPERATION_ERROR},
             Case{HCA_READ, HCA_INLINE, 0, 8, HCA_LOCAL_OPERATION_ERROR},
             Case{HCA_WRITE, HCA_INLINE, 0, 305, HCA_LOCAL_LENGTH_ERROR},
             Case{HCA_WRITE, 0, 0, ~0U, HCA_LOCAL_LENGTH_ERROR},
             Case{HCA_ATOMIC_WRITE, 0, 0, 4, HCA_LOCAL_LENGTH_ERROR},
         }) {
        Stage stage;  // Its slots hold 19 SGEs, or 304 bytes.
        stage.user.post(HCA_WRITE, {});
        rxe_send_wqe& wqe = stage.user.post(bad.opcode, {}, 0, bad.flags);
        wqe.dma.num_sge = bad.sge_count;
        wqe.dma.length = bad.length;
        stage.user.post(HCA_WRITE, {});
        EXPECT_EQ(statuses(stage.user.run()), (Numbers{HCA_SUCCESS, bad.status, HCA_FLUSHED})) << bad.opcode;
    }
}

TEST(RxeGarbage, AReceiveWithTooManySgesFails)
{
    Stage stage;
    stage.user.receive({}).dma.num_sge = stage.user.qp->caps.max_recv_sge + 1;
    EXPECT_EQ(stage.peer.execute(send({})).status, HCA_REMOTE_OPERATION_ERROR);
    EXPECT_EQ(statuses(stage.user.recv_cq.poll()), Numbers{HCA_LOCAL_OPERATION_ERROR});
}

TEST(RxeGarbage, AProducerIndexOutsideTheRingOrBehindTheDeviceIsFatal)
{
    for (const u32 index : {1U, 128U, ~0U}) {
        Stage stage;
        stage.peer.host.link.down = true;
        stage.user.post(HCA_WRITE, {});
        stage.user.post(HCA_WRITE, {});
        stage.user.qp->doorbell();
        stage.user.sends.header().producer_index = index;
        EXPECT_EQ(stage.user.run().size(), 2U);
        EXPECT_EQ(stage.user.qp->state(), HCA_ERR);
        EXPECT_EQ(stage.user.qp->events, Events{HCA_EVENT_QP_FATAL}) << index;
    }
}

TEST(RxeGarbage, AConsumerIndexOutsideTheCqIsAnOverflow)
{
    Stage stage;
    stage.user.send_cq.ring.header().consumer_index = ~0U;
    stage.user.post(HCA_WRITE, {});
    stage.user.run();
    EXPECT_EQ(stage.user.send_cq.cq->events, Events{HCA_EVENT_CQ_ERROR});
}

TEST(RxeGarbage, TheDeviceReadsBackNothingThatItWrote)
{
    Stage stage;
    for (const MappedRing* ring : {&stage.user.sends, &stage.user.send_cq.ring})
        ring->header().index_mask = ring->header().log2_elem_size = ~0U;
    stage.user.sends.header().consumer_index = stage.user.send_cq.ring.header().producer_index = 77;
    stage.user.post(HCA_WRITE, {}, 5);
    EXPECT_EQ(ids(stage.user.run()), Numbers{5});
}

// Small numbers get past the checks that wild ones stop at.
void scribble(const MappedRing& ring, Random& random)
{
    for (size_t offset = 0; offset < ring.bytes.size(); offset += sizeof(u32)) {
        const u32 word = random.chance(0.1) ? random.next() : random.pick({0U, random.below(16)});
        std::memcpy(&ring.bytes[offset], &word, sizeof(word));
    }
}

TEST(RxeGarbage, RandomRingsHarmNoOtherQp)
{
    for (u64 seed = 1; seed <= 60; ++seed) {
        const hca_qp_type type = std::array{HCA_QP_RC, HCA_QP_UC, HCA_QP_UD}[seed % 3];
        Stage stage{{.type = type, .caps = {15, 15, 3, 3, 0}}, 15, seed % 2 == 0 ? 15U : 0, seed};
        UserEnd& user = stage.user;
        End bystander{user.host};
        End its_peer{stage.peer.host};
        connect(bystander.qp, its_peer.qp);

        for (u32 round = 0; round < 4; ++round) {
            for (const MappedRing* ring : {&user.sends, &user.receives, &user.send_cq.ring, &user.recv_cq.ring})
                scribble(*ring, stage.world.random);
            stage.world.inject(user.qp->forge((type == HCA_QP_UD ? kUd : type == HCA_QP_UC ? kUc : 0) + kSendOnly));
            user.qp->doorbell();
            stage.world.run_for(10 * kMillisecond);
            user.send_cq.resize(stage.world.random.between(1, 40));
            if (user.srq != nullptr)
                user.resize_srq(stage.world.random.between(1, 40));
        }
        EXPECT_TRUE(succeeded(bystander.execute(write({}, {})))) << "seed " << seed;
    }
}

}  // namespace
}  // namespace sim::rxe
