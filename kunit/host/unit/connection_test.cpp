// SPDX-License-Identifier: GPL-2.0
// Attributes of a connection that the two ends may set as they like: READ depths, the traffic class, a new address.
#include "kunit/host/unit/path_stage.h"

namespace sim {
namespace {

TEST(ReadDepth, OneRequestTakesOneOfTheRespondersSlots)
{
    for (const bool extensions : {true, false}) {
        for (const u8 depth : {1, 3}) {
            SCOPED_TRACE(testing::Message() << "extensions " << extensions << ", depth " << +depth);
            Network network;
            Host& client = network.add_host(kMillisecond, 0);
            Host& server = network.add_host(kMillisecond, 0, {.batching = true, .tid = extensions});
            server.conditions.send_budget = 16 * kKiB;
            server.conditions.wake_jitter = 200 * kMicrosecond;
            const Flow& flow = network.add_flow(client, server, {Verb::kRead, 4 * kMiB, depth},
                                                {.timeout = 14, .max_rd_atomic = 16, .max_dest_rd_atomic = depth});
            network.run_for(200 * kMillisecond, kMillisecond);
            EXPECT_GE(flow.completed, 3U);
        }
    }
}

TEST(ReadDepth, AForeignPeerGetsOnePartOfAReadAtATime)
{
    Pair pair{Scene{.tid = true, .server_tid = false}};
    pair.to_server.delay = pair.to_client.delay = kMillisecond;
    const Region &local = pair.client.expose(3 * kMiB), &remote = pair.server.expose(3 * kMiB);
    EXPECT_TRUE(succeeded(pair.client.execute(read(local.sge(), remote.at()))));
    EXPECT_TRUE(local.bytes() == remote.bytes());

    ASSERT_GT(pair.world.sent(kReadRequest).size(), 1U);
    int unanswered = 0;
    for (const Packet& packet : pair.world.log) {
        unanswered += packet.opcode == kReadRequest ? 1 : 0;
        unanswered -= packet.opcode == kReadResponseLast || packet.opcode == kReadResponseOnly ? 1 : 0;
        ASSERT_LE(unanswered, 1);
    }
}

TEST(TrafficClass, ItsEcnBitsMarkNothingOnAConnection)
{
    for (const hca_qp_type type : {HCA_QP_RC, HCA_QP_UC}) {
        for (const u8 traffic_class : {104, 105, 106, 107}) {
            Pair pair{Scene{.qp = {.type = type}, .connection = {.traffic_class = traffic_class}}};
            EXPECT_TRUE(succeeded(pair.client.execute(write(pair.client.expose(8).sge(), pair.server.expose(8).at()))));
            pair.run_until_idle();
            EXPECT_EQ(pair.world.log.at(0).ip.traffic_class, 106);
            EXPECT_EQ(pair.server.counter(hca_np_cnp_sent), 0U);
            EXPECT_EQ(pair.client.qp.query().av.traffic_class, traffic_class);
        }
    }
}

void drain_and_move(Qp& qp, const Address& to)
{
    ASSERT_EQ(qp.move_to(HCA_SQD), 0);
    ASSERT_EQ(qp.modify({.av = qp.host.av_to(to)}, HCA_ATTR_AV), 0);
    ASSERT_EQ(qp.move_to(HCA_RTS), 0);
}

TEST(NewAddress, EndsTheAgreementWithTheOldPeer)
{
    Pair pair{Scene{.tid = true}};
    End other{pair.world.add_host({.batching = true})};
    ASSERT_EQ(other.qp.number, pair.server.qp.number);
    other.qp.connect(pair.client.qp);
    drain_and_move(pair.client.qp, other.host.address());

    const Region &source = pair.client.expose(4096), &target = other.expose(4096);
    EXPECT_TRUE(succeeded(pair.client.execute(write(source.sge(), target.at()))));
    EXPECT_TRUE(source.bytes() == target.bytes());
    EXPECT_EQ(pair.world.sent(kWriteLast).at(0).version, 0);
    EXPECT_STRNE(pair.client.qp.report().tid, "agreed");
}

TEST(NewAddress, HasAWindowAndAnAgreementOfItsOwn)
{
    Pair pair{Scene{.tid = true, .tid_always = true}};
    const Region &source = pair.client.expose(kMiB), &target = pair.server.expose(kMiB);
    const u32 first_window = pair.client.qp.report().cwnd;
    EXPECT_TRUE(succeeded(pair.client.execute(write(source.sge(), target.at()))));
    ASSERT_NE(pair.client.qp.report().cwnd, first_window);

    drain_and_move(pair.client.qp, pair.server.host.address(true));
    drain_and_move(pair.server.qp, pair.client.host.address(true));
    pair.run_until_idle();
    EXPECT_EQ(pair.client.qp.report().cwnd, first_window);
    EXPECT_TRUE(succeeded(pair.client.execute(write(source.sge(), target.at()))));
    EXPECT_EQ(pair.client.counter(hca_tid_connections), 2U);
    EXPECT_EQ(pair.client.counter(hca_tid_write_requests), 2U);
}

}  // namespace
}  // namespace sim
