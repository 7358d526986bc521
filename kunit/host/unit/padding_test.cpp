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
            limit_features(pair, kSelectiveRepeat | kTidRdma | kJoinedReads);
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
    void volley(End& from, End& to)
    {
        to.receive((&to == &pair.server ? there : here).sge());
        from.qp.post(send((&to == &pair.server ? here : there).sge()));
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
