// SPDX-License-Identifier: GPL-2.0
// A QP's states and its flush, SRQs, CQs, and creation that runs out of memory.
#include "kunit/host/unit/suite.h"

namespace sim {
namespace {

TEST_P(EveryFormat, EachStepToRtsNeedsEveryOneOfItsAttributes)
{
    for (const hca_qp_type type : {HCA_QP_RC, HCA_QP_UD}) {
        Pair pair{Scene{.format = format(), .qp = {.type = type}, .state = HCA_RESET}};
        Qp& qp = pair.client.qp;
        hca_qp_attr attr = qp.attributes_for(pair.server.qp, {});
        for (const hca_qp_state state : {HCA_INIT, HCA_RTR, HCA_RTS}) {
            EXPECT_EQ(qp.try_post(send({})), -EINVAL);
            EXPECT_EQ(qp.move_to(HCA_SQD), -EINVAL);
            attr.state = state;
            const u32 mask = qp.mask_for(state);
            for (u32 bit = HCA_ATTR_STATE << 1; bit <= mask; bit <<= 1)
                EXPECT_TRUE((mask & bit) == 0 || qp.modify(attr, mask & ~bit) == -EINVAL) << state << " " << bit;
            EXPECT_EQ(qp.modify(attr, mask | 1U << 30), -EINVAL);
            EXPECT_EQ(qp.modify(attr, mask), 0);
        }
    }
}

TEST_P(EveryFormat, TheFirstPacketInRtrIsAnEvent)
{
    Pair pair{Scene{.format = format(), .state = HCA_RTR}};
    pair.client.qp.connect(pair.server.qp);
    pair.client.execute(write({}, {}));
    pair.client.execute(write({}, {}));
    EXPECT_EQ(pair.server.qp.events, Events{HCA_EVENT_ESTABLISHED});
}

TEST_P(EveryFormat, SqdFinishesWhatHasStartedAndHoldsTheRest)
{
    Pair pair{format()};
    pair.to_client.delay = kMillisecond;
    pair.client.qp.post(write({}, {}).with_id(1));
    pair.world.run_for(kMicrosecond);
    ASSERT_EQ(pair.client.qp.modify({.state = HCA_SQD, .en_sqd_async_notify = true},
                                    HCA_ATTR_STATE | HCA_ATTR_EN_SQD_ASYNC_NOTIFY),
              0);
    pair.client.qp.post(write({}, {}).with_id(2));
    EXPECT_TRUE(pair.client.qp.query().sq_draining && pair.client.qp.events.empty());

    pair.run_until_idle();
    EXPECT_EQ(pair.client.qp.events, Events{HCA_EVENT_SQ_DRAINED});
    EXPECT_EQ(wr_ids_of(pair.client.send_cq.poll()), Numbers{1});
    ASSERT_EQ(pair.client.qp.move_to(HCA_RTS), 0);
    EXPECT_EQ(pair.client.send_cq.await().wr_id, 2U);
}

TEST_P(EveryFormat, AFlushReturnsEverythingInOrderAndLaterPostsToo)
{
    Pair pair{format()};
    pair.to_server.down = true;
    for (u64 round = 0; round < 2; ++round) {
        for (u64 wr_id = 1; wr_id <= 3; ++wr_id) {
            pair.client.qp.post(send({}).with_id(wr_id).unsignalled());
            pair.client.receive({}, 10 + wr_id);
        }
        pair.world.run_for(kMoment);
        if (round == 0)
            pair.client.qp.move_to(HCA_ERR);
        pair.run_until_idle();
        const auto sends = pair.client.send_cq.poll();
        EXPECT_EQ(wr_ids_of(sends), (Numbers{1, 2, 3}));
        EXPECT_EQ(statuses_of(sends), Numbers(3, HCA_FLUSHED));
        EXPECT_EQ(wr_ids_of(pair.client.recv_cq.poll()), (Numbers{11, 12, 13}));
    }
    for (const auto counter :
         {hca_req_cqe_error, hca_req_cqe_flush_error, hca_resp_cqe_error, hca_resp_cqe_flush_error})
        EXPECT_EQ(pair.client.counter(counter), 6U);
}

TEST_P(EveryFormat, AResetForgetsWhatWasPosted)
{
    Pair pair{format()};
    pair.server.receive({}, 1);
    pair.to_server.down = true;
    pair.client.qp.post(send({}).with_id(2));
    pair.world.run_for(kMoment);
    ASSERT_EQ(pair.client.qp.move_to(HCA_RESET) | pair.server.qp.move_to(HCA_RESET), 0);
    pair.to_server.down = false;

    connect(pair.client.qp, pair.server.qp);
    pair.server.receive({}, 3);
    EXPECT_EQ(pair.client.execute(send({}).with_id(4)).wr_id, 4U);
    EXPECT_EQ(wr_ids_of(pair.server.recv_cq.poll()), Numbers{3});
}

TEST_P(EveryFormat, AFullQueueRefusesWithEnomem)
{
    Pair pair{Scene{.format = format(), .qp = {.caps = {5, 5, 1, 1, 0}}}};
    Qp& qp = pair.client.qp;
    for (u32 i = 0; i < qp.caps.max_send_wr; ++i)
        qp.post(write({}, {}));
    for (u32 i = 0; i < qp.caps.max_recv_wr; ++i)
        qp.receive({});
    EXPECT_EQ(qp.try_post(write({}, {})), -ENOMEM);
    EXPECT_EQ(qp.try_receive({}), -ENOMEM);
}

TEST_P(EveryFormat, AnArmIsGoodForOneEventAndASolicitedOneWaits)
{
    Pair pair{format()};
    Cq& cq = pair.server.recv_cq;
    const auto deliver = [&](const Request& request) {
        pair.server.receive({});
        pair.client.execute(request);
        return cq.notifications;
    };
    EXPECT_FALSE(cq.arm(true));
    EXPECT_EQ(deliver(send({})), 0U);
    EXPECT_EQ(deliver(send({}).flagged(HCA_SOLICITED)), 1U);
    EXPECT_EQ(deliver(send({}).flagged(HCA_SOLICITED)), 1U);
    EXPECT_TRUE(cq.arm());
    EXPECT_EQ(deliver(send({})), 2U);
}

TEST_P(EveryFormat, AnOverflowIsOneEventAndFailsTheQp)
{
    Pair pair{Scene{.format = format(), .cq_entries = 3}};
    for (u32 i = 0; i < pair.client.send_cq.entries + 2; ++i)
        pair.client.qp.post(write({}, {}));
    pair.run_until_idle();
    EXPECT_EQ(pair.client.send_cq.events, Events{HCA_EVENT_CQ_ERROR});
    EXPECT_EQ(pair.client.qp.events, Events{HCA_EVENT_QP_FATAL});
}

TEST_P(WithSrq, TheLimitFiresOnceAndSoDoesTheLastWqe)
{
    Pair pair{Scene{.format = format(), .server_srq_entries = 8}};
    Srq& srq = *pair.server.srq;
    for (u64 wr_id = 1; wr_id <= 4; ++wr_id)
        pair.server.expect(5000, wr_id);
    EXPECT_EQ(srq.modify({.limit = srq.granted.max_wr + 1}, HCA_SRQ_LIMIT), -EINVAL);
    ASSERT_EQ(srq.modify({.limit = 3}, HCA_SRQ_LIMIT), 0);
    pair.client.execute(send({}));
    EXPECT_TRUE(srq.events.empty());
    pair.client.execute(send({}));
    EXPECT_EQ(srq.query().limit, 0U);

    pair.to_server.filter = [](Packet& packet) { return Fate{.drop = packet.opcode == kSendLast}; };
    pair.client.qp.post(send(pair.client.expose(5000).sge()));
    pair.world.run_for(kMoment);
    pair.server.qp.move_to(HCA_ERR);
    pair.run_until_idle();
    EXPECT_EQ(statuses_of(pair.server.recv_cq.poll()), (Numbers{HCA_SUCCESS, HCA_SUCCESS, HCA_FLUSHED}));
    EXPECT_EQ(srq.events, Events{HCA_EVENT_SRQ_LIMIT});
    EXPECT_EQ(pair.server.qp.events, Events{HCA_EVENT_LAST_WQE});
}

TEST_P(WithSrqResize, AResizeKeepsWhatIsPosted)
{
    Pair pair{Scene{.format = format(), .server_srq_entries = 3}};
    for (u64 wr_id = 1; wr_id <= 3; ++wr_id)
        pair.server.receive({}, wr_id);
    EXPECT_EQ(pair.server.srq->modify({.max_wr = 2}, HCA_SRQ_MAX_WR), -EINVAL);
    ASSERT_EQ(pair.server.srq->modify({.max_wr = 100}, HCA_SRQ_MAX_WR), 0);
    pair.server.receive({}, 4);
    for (int i = 0; i < 4; ++i)
        pair.client.execute(send({}));
    EXPECT_EQ(wr_ids_of(pair.server.recv_cq.poll()), (Numbers{1, 2, 3, 4}));
}

TEST_P(EveryFormat, AQpSaysWhatItWaitsForAndWhyItFailed)
{
    Pair pair{format()};
    EXPECT_STREQ(pair.client.qp.report().waiting_for, "work");
    pair.client.qp.post(send({}));
    pair.world.run_for(kMoment);
    EXPECT_STREQ(pair.client.qp.report().waiting_for, "the peer to post a receive");
    pair.to_server.down = true;
    pair.run_until_idle();
    EXPECT_STREQ(pair.client.qp.report().failure, "retries ran out");
}

// The world reports whatever a failed call leaves behind.
TEST_P(EveryFormat, EachStepOfEachCreationMayFail)
{
    Pair pair{format()};
    End& end = pair.client;
    Host& host = end.host;
    Memory& memory = pair.world.allocate(9000);
    const std::function<int()> creations[] = {
        [&] { return host.create_pd().error; },
        [&] { return host.create_ah(end.pd, host.av_to(host.address())).error; },
        [&] { return host.create_cq(100).error; },
        [&] { return host.create_qp(end.pd, end.send_cq, end.recv_cq).error; },
        [&] { return host.register_memory(end.pd, memory).error; },
        [&] { return host.create_fast_region(end.pd, 8).error; },
        [&] { return host.create_dma_region(end.pd, 0).error; },
        [&] {
            return traits().srq ? host.create_srq(end.pd, {8, 1, 0}).error : host.create_pd().error;
        },
    };
    for (const auto& create : creations) {
        for (u32 step = 0;; ++step) {
            kernel().fail_step(step);
            const int error = create();
            const bool failed = kernel().step_failed();
            EXPECT_EQ(error, failed ? -ENOMEM : 0) << &create - creations << " at " << step;
            if (!failed)
                break;
        }
    }
}

}  // namespace
}  // namespace sim
