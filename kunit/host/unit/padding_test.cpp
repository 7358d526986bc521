// SPDX-License-Identifier: GPL-2.0
// What keeps packets in one train: filled messages, and ACKs that wait for a reply. Also runs of middle packets.
#include "kunit/host/unit/path_stage.h"

namespace sim {
namespace {

TEST(Filler, KeepsShortMessagesInOneTrainAndOnlyBetweenOurOwn)
{
    for (const int peer : {0, 1, 3}) {
        Pair pair{Scene{.tid = true, .server_tid = peer != 0, .state = HCA_INIT}};
        if (peer == 1)
            pair.to_server.filter = pair.to_client.filter = speak_first_version;
        connect(pair.client.qp, pair.server.qp);
        pair.run_until_idle();
        const Region &source = pair.client.expose(4096), &target = pair.server.expose(4096);
        const Region& copy = pair.client.expose(4096);
        const u64 before = pair.client.counter(hca_tx_batches);
        for (int i = 0; i < 8; ++i)
            pair.client.qp.post(write(source.sge(), target.at()).unsignalled());
        pair.run_until_idle();
        EXPECT_EQ(pair.client.counter(hca_tx_batches) - before, peer == 3 ? 1U : 16U);

        EXPECT_TRUE(succeeded(pair.client.execute(read(copy.sge(), target.at()))));
        EXPECT_TRUE(copy.bytes() == source.bytes());
        for (const u8 opcode : {kWriteMiddle, kWriteLast, kReadResponseMiddle})
            EXPECT_EQ(pair.world.sent(opcode).at(0).version, peer == 3 ? 1 : 0);
    }
}

class PingPong : public testing::Test {
protected:
    void volley(End& from, End& to, bool signalled = true)
    {
        to.receive((&to == &pair.server ? there : here).sge());
        Request request = send((&to == &pair.server ? here : there).sge());
        from.qp.post(signalled ? request : request.unsignalled());
        EXPECT_TRUE(succeeded(to.recv_cq.await()));
    }

    // Returns how many trains that took.
    u64 play(u32 rounds)
    {
        const u64 before = pair.server.counter(hca_tx_batches);
        for (; rounds != 0; --rounds) {
            volley(pair.client, pair.server);
            volley(pair.server, pair.client);
            EXPECT_EQ(pair.client.send_cq.poll().size(), 1U) << "the reply has overtaken the ACK";
            pair.server.send_cq.poll();
        }
        return pair.server.counter(hca_tx_batches) - before;
    }

    void play_unsignalled(u32 rounds)
    {
        for (; rounds != 0; --rounds) {
            volley(pair.client, pair.server, false);
            volley(pair.server, pair.client, false);
        }
    }

    u64 acks_sent() { return pair.world.sent(kAcknowledge).size(); }
    static u32 requests_in_flight(const End& end) { return end.qp.report().requests_in_flight; }

    Time time_unanswered_send()
    {
        const Time began = pair.world.now();
        volley(pair.client, pair.server);
        EXPECT_TRUE(succeeded(pair.client.send_cq.await()));
        return pair.world.now() - began;
    }

    Pair pair{Scene{.tid = true}};
    const Region &here = pair.client.expose(61), &there = pair.server.expose(61);
};

TEST_F(PingPong, AnAckSharesTheTrainOfTheReply)
{
    play(20);
    EXPECT_EQ(play(50), 50U);
    EXPECT_TRUE(here.bytes() == there.bytes());
    EXPECT_EQ(pair.client.counter(hca_retransmitted_packets) + pair.client.counter(hca_tx_probes), 0U);
}

TEST_F(PingPong, AReplyThatNeverComesDelaysOneAck)
{
    play(20);
    const Time first = time_unanswered_send();
    EXPECT_TRUE(first > 500 * kMicrosecond && first < kMillisecond) << first;
    EXPECT_LT(time_unanswered_send(), 100 * kMicrosecond);
    play(100);
    EXPECT_LT(time_unanswered_send(), 100 * kMicrosecond);
}

TEST_F(PingPong, UnsignalledRepliesShareLateAcks)
{
    play(20);
    const u64 acks = acks_sent();
    const Time began = pair.world.now();
    play_unsignalled(10);
    ASSERT_LT(pair.world.now() - began, 800 * kMicrosecond);
    EXPECT_LE(acks_sent() - acks, 1U);
    pair.world.run_for(kMillisecond);
    EXPECT_EQ(requests_in_flight(pair.client) + requests_in_flight(pair.server), 0U);
    pair.run_until_idle();
    for (const End* end : {&pair.client, &pair.server})
        EXPECT_EQ(end->counter(hca_retransmitted_packets) + end->counter(hca_tx_probes), 0U);
}

TEST_F(PingPong, UnsignalledRepliesLeaveMostOfTheSendQueueFree)
{
    play(20);
    for (int i = 0; i < 200; ++i) {
        play_unsignalled(1);
        ASSERT_LE(requests_in_flight(pair.client), 32U);
    }
}

TEST_F(PingPong, ASignalledRequestDoesNotWaitForALateAck)
{
    play(20);
    play_unsignalled(5);
    const Time began = pair.world.now();
    EXPECT_TRUE(succeeded(pair.client.execute(read(here.sge(), there.at()))));
    EXPECT_LT(pair.world.now() - began, 100 * kMicrosecond);
    EXPECT_EQ(requests_in_flight(pair.client), 0U);
}

TEST_F(PingPong, ALocalOperationWaitsForOneLateAck)
{
    const auto time_registration = [&] {
        play(20);
        play_unsignalled(5);
        Region& fast = *pair.client.host.create_fast_region(pair.client.pd, 1);
        const Time began = pair.world.now();
        EXPECT_TRUE(succeeded(pair.client.execute(fast.stage(pair.world.allocate(64), HCA_LOCAL_WRITE))));
        return pair.world.now() - began;
    };
    const Time first = time_registration();
    EXPECT_TRUE(first > 100 * kMicrosecond && first < kMillisecond) << first;
    EXPECT_LT(time_registration(), 100 * kMicrosecond);
}

TEST_F(PingPong, APeerOfVersion3IsAskedForEveryAck)
{
    pair.to_server.filter = pair.to_client.filter = [](Packet& packet) { return speak_version(3, packet); };
    for (End* end : {&pair.client, &pair.server})
        end->qp.move_to(HCA_RESET);
    connect(pair.client.qp, pair.server.qp);
    pair.run_until_idle();
    play_unsignalled(40);
    for (const Packet& packet : pair.world.sent(kSendOnly))
        ASSERT_TRUE(packet.ack_request);
}

TEST_F(PingPong, RequestsThatAwaitALateAckAreNotFlushed)
{
    play(20);
    play_unsignalled(5);
    ASSERT_GE(requests_in_flight(pair.client), 4U);
    kernel().during_pause = [&] { pair.world.run_for(50 * kMicrosecond); };
    EXPECT_EQ(pair.client.qp.move_to(HCA_ERR), 0);
    kernel().during_pause = nullptr;
    pair.run_until_idle();
    EXPECT_TRUE(pair.client.send_cq.poll().empty());
}

TEST_F(PingPong, AQpThatIsAboutToGoSendsItsLateAck)
{
    play(20);
    play_unsignalled(5);
    EXPECT_TRUE(hca_qp_hasten(pair.server.qp.handle));
    pair.server.qp.run();
    EXPECT_EQ(pair.server.qp.destroy(), 0);
    pair.run_until_idle();
    EXPECT_EQ(pair.client.qp.state(), HCA_RTS);
    EXPECT_EQ(requests_in_flight(pair.client), 0U);
}

TEST_F(PingPong, AQpThatIsAboutToGoSendsItsAck)
{
    play(20);
    volley(pair.client, pair.server);
    EXPECT_TRUE(hca_qp_hasten(pair.server.qp.handle));
    pair.server.qp.run();
    EXPECT_FALSE(hca_qp_hasten(pair.server.qp.handle));
    EXPECT_EQ(pair.server.qp.destroy(), 0);
    EXPECT_TRUE(succeeded(pair.client.send_cq.await()));
}

// The IPv4 ID wraps too, within 70,000 packets.
TEST(Middles, AreRightAcrossEveryCarry)
{
    for (const bool ipv6 : {false, true}) {
        Pair pair{Scene{.connection = {.ipv6 = ipv6, .mtu = 256}, .first_psn = kPsnMask - 3000}};
        pair.world.logging = pair.client.host.conditions.tracing = pair.server.host.conditions.tracing = false;
        const Region& source = pair.client.expose(kMiB + 1, kAllAccess, Layout::kScattered, 77);
        const Region &target = pair.server.expose(kMiB + 1), &copy = pair.client.expose(kMiB + 1);
        for (int i = 0; i < (ipv6 ? 1 : 17); ++i)
            EXPECT_TRUE(succeeded(pair.client.execute(write(source.sge(), target.at()))));
        EXPECT_TRUE(succeeded(pair.client.execute(read(copy.sge(), target.at()))));
        EXPECT_TRUE(copy.bytes() == source.bytes());
        EXPECT_EQ(pair.client.counter(hca_retransmitted_packets), 0U);
    }
}

TEST(Middles, CannotPassTheEndOfTheirMessageOrReceive)
{
    for (const bool writing : {false, true}) {
        Pair pair{0};
        pair.server.host.conditions.tracing = false;
        const Region& target = pair.server.expose(8 * kKiB);
        const Bytes beyond = target.bytes(3 * kKiB);
        pair.server.receive(target.sge(0, 3 * kKiB));
        std::vector<Frame> train;
        for (int i = 0; i < 6; ++i) {
            const u8 opcode = (writing ? kWriteFirst : kSendFirst) + (i != 0 ? 1 : 0);
            Packet packet = carrying(aimed(pair.server.qp.forge(opcode, i), target.at(), 3 * kKiB), Bytes(kKiB, 7));
            packet.ip.id = i;
            train.push_back(packet.frame());
        }
        pair.server.host.receive(std::span{train}.first(1));
        pair.server.host.receive(std::span{train}.subspan(1));
        pair.run_until_idle();
        EXPECT_EQ(pair.server.qp.state(), HCA_ERR);
        EXPECT_TRUE(target.bytes(0, 2 * kKiB) == Bytes(2 * kKiB, 7) && target.bytes(3 * kKiB) == beyond);
    }
}

}  // namespace
}  // namespace sim
