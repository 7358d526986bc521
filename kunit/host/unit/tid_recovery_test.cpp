// SPDX-License-Identifier: GPL-2.0
// TID RDMA on a network that loses, repeats, delays and queues packets.
#include "kunit/host/unit/tid_stage.h"

namespace sim::tid {
namespace {

// The parameter says whether the transfer is a READ.
class Tid : public testing::TestWithParam<bool> {
protected:
    Pair pair{scene_with(0)};
    Transfer transfer{pair, GetParam()};
};

INSTANTIATE_TEST_SUITE_P(, Tid, testing::Bool(), [](const auto& reading) { return reading.param ? "read" : "write"; });

TEST_P(Tid, OnlyWhatWasLostIsSentAgain)
{
    for (const u32 skip : {3, 200, 400})
        transfer.data_link().drop_next(transfer.data_opcode(), skip);
    EXPECT_TRUE(transfer.works());
    EXPECT_EQ(transfer.sender().counter(hca_tid_retransmitted_packets), 3U);
    EXPECT_EQ(transfer.sender().counter(hca_tid_congestion_events), 0U);
    EXPECT_EQ(pair.client.counter(hca_local_ack_timeout_err), 0U);
}

TEST_P(Tid, ALostTailIsFoundByAProbe)
{
    bool lost = false;
    transfer.data_link().filter = [&](Packet& packet) {
        return Fate{.drop = packet.payload.size() == kDataOffset + 777 && !std::exchange(lost, true)};
    };
    EXPECT_TRUE(transfer.works());
    EXPECT_EQ(transfer.sender().counter(hca_tid_retransmitted_packets), 1U);
    EXPECT_EQ(pair.client.counter(hca_local_ack_timeout_err), 0U);
}

TEST_P(Tid, MildReorderingCausesNoResend)
{
    transfer.data_link().faults = {.reordering = 0.2, .reorder_delay = 100 * kMicrosecond};
    EXPECT_TRUE(transfer.works());
    EXPECT_EQ(transfer.sender().counter(hca_tid_retransmitted_packets), 0U);
}

TEST_P(Tid, TheSenderLearnsToWaitOutWorseReordering)
{
    transfer.data_link().faults = {.reordering = 0.1, .reorder_delay = 1500 * kMicrosecond};
    for (int i = 0; i < 3; ++i)
        EXPECT_TRUE(transfer.works());
    const u64 while_learning = transfer.sender().counter(hca_tid_retransmitted_packets);
    EXPECT_TRUE(transfer.works());
    EXPECT_GT(while_learning, 0U);
    EXPECT_EQ(transfer.sender().counter(hca_tid_retransmitted_packets), while_learning);
}

TEST_P(Tid, AnOutageIsFollowedByANewGenerationInMidSegment)
{
    transfer.post();
    transfer.run_until_placed(300);
    pair.to_server.down = pair.to_client.down = true;
    pair.world.run_for(25 * kMillisecond);
    const u64 placed = transfer.receiver().counter(hca_tid_rx_packets);
    const Packet before = pair.world.sent(transfer.data_opcode()).back();
    const u64 sent_before = transfer.sender().counter(hca_tid_tx_packets);
    pair.to_server.down = pair.to_client.down = false;

    EXPECT_TRUE(transfer.finishes());
    EXPECT_GE(pair.client.counter(hca_tid_resyncs), 1U);
    EXPECT_NE(kGeneration.of(pair.world.sent(transfer.data_opcode()).back()), kGeneration.of(before));
    EXPECT_LE(transfer.sender().counter(hca_tid_tx_packets) - sent_before, 513 - placed + (GetParam() ? 256 : 0));
}

TEST_P(Tid, APacketOfAnOldGenerationNeverLands)
{
    transfer.data_link().filter = [&](Packet& packet) { return Fate{.drop = packet.opcode == transfer.data_opcode()}; };
    transfer.post();
    ASSERT_TRUE(pair.world.run_until([&] { return pair.client.counter(hca_tid_resyncs) == 1; }));
    pair.world.run_for(kMoment);
    const Bytes untouched = transfer.destination().bytes(0, 1024);

    pair.world.inject(pair.world.sent(transfer.data_opcode()).front());
    pair.world.run_for(kMoment);
    EXPECT_EQ(transfer.destination().bytes(0, 1024), untouched);
    EXPECT_GE(transfer.receiver().counter(hca_tid_stale_packets), 1U);
}

TEST_P(Tid, ADeadPeerGetsExactlyTheRetryCountAndLosesItsGrants)
{
    transfer.post();
    transfer.run_until_placed(1);
    pair.to_server.down = pair.to_client.down = true;
    EXPECT_EQ(pair.client.send_cq.await().status, HCA_RETRY_EXCEEDED);
    EXPECT_EQ(pair.client.counter(hca_tid_resyncs), 7U);
    pair.run_until_idle();
    EXPECT_EQ(transfer.receiver().host.census().tid_flows, 0U);
}

TEST_P(Tid, APathThatCarriesOnlyShortPacketsRunsOutOfRetries)
{
    pair.world.logging = false;
    transfer.data_link().filter = [](Packet& packet) { return Fate{.drop = packet.payload.size() > 500}; };
    transfer.post();
    EXPECT_EQ(pair.client.send_cq.await().status, HCA_RETRY_EXCEEDED);
}

TEST(TidWrites, APeerThatAnswersMoreSlowlyThanTheTimeoutCatchesUp)
{
    Pair pair{scene_with(0, 0, {.timeout = 10})};
    pair.to_client.delay = 6 * kMillisecond;
    EXPECT_TRUE(Transfer(pair, false).works());
    EXPECT_GE(pair.client.counter(hca_tid_resyncs), 1U);
}

TEST_P(Tid, GrantsThatLapseAreMadeAgainAtNoCostInRetries)
{
    pair.client.qp.move_to(HCA_SQD);
    ASSERT_EQ(pair.client.qp.modify({.timeout = 0, .retry_cnt = 0}, HCA_ATTR_TIMEOUT | HCA_ATTR_RETRY_CNT), 0);
    pair.client.qp.move_to(HCA_RTS);
    transfer.post();
    transfer.run_until_placed(1);
    pair.to_server.down = pair.to_client.down = true;
    pair.world.run_for(1500 * kMillisecond);
    pair.to_server.down = pair.to_client.down = false;
    EXPECT_TRUE(transfer.finishes());
    EXPECT_GE(transfer.receiver().counter(hca_tid_grant_timeouts), 1U);
}

TEST_P(Tid, ItKeepsMostOfItsSpeedAtOnePercentLoss)
{
    pair.world.logging = false;
    pair.to_server.delay = pair.to_client.delay = kMillisecond;
    const Transfer large{pair, GetParam(), 8 * kMiB};
    const auto timed = [&] {
        const Time start = pair.world.now();
        large.post();
        EXPECT_TRUE(succeeded(pair.client.send_cq.await()));
        return pair.world.now() - start;
    };
    const Time clean = timed();
    pair.to_server.faults.loss = pair.to_client.faults.loss = 0.01;
    EXPECT_LT(timed(), 3 * clean);
    EXPECT_LT(large.sender().counter(hca_tid_retransmitted_packets), 8192U / 50);
}

TEST(TidPackets, EachKindMayBeLostRepeatedOrLate)
{
    const Fate fates[] = {{.drop = true}, {.duplicate = true, .delay = 3 * kMillisecond}, {.delay = 40 * kMillisecond}};
    for (const u8 opcode : {kWriteReq, kWriteResp, kWriteData, kWriteDataLast, kReadReq, kReadResp, kResync, kTidAck}) {
        for (const Fate& fate : fates) {
            SCOPED_TRACE(+opcode);
            Pair pair{scene_with(0, 0, {.mtu = 4096})};
            u32 struck = 0;
            pair.to_server.filter = pair.to_client.filter = [&](Packet& packet) {
                const bool outage = opcode == kResync && pair.client.counter(hca_tid_resyncs) == 0;
                return packet.opcode == opcode && struck++ % 3 == 0 && struck < 9 ? fate : Fate{.drop = outage};
            };
            EXPECT_TRUE(Transfer(pair, false).works());
            EXPECT_TRUE(Transfer(pair, true).works());
            EXPECT_NE(struck, 0U);
        }
    }
}

TEST(TidPackets, SegmentNumbersAndGenerationsWrap)
{
    Pair pair{Scene{.tid = true, .tid_always = true, .first_psn = kPsnMask, .state = HCA_RTR}};
    pair.world.random_for_core = [] { return ~0U; };
    connect(pair.client.qp, pair.server.qp);
    pair.run_until_idle();
    pair.world.random_for_core = nullptr;

    for (const bool reading : {false, true}) {
        pair.to_server.down = true;
        pair.world.after(20 * kMillisecond, [&] { pair.to_server.down = false; });
        EXPECT_TRUE(Transfer(pair, reading).works());
        const auto requests = pair.world.sent(reading ? kReadReq : kWriteReq);
        EXPECT_EQ((Numbers{kSegment.of(requests[0]), kGeneration.of(requests[0])}), (Numbers{0xffff'ffff, 0xffff}));
        EXPECT_EQ((Numbers{kSegment.of(requests.back()), kGeneration.of(requests.back())}), (Numbers{1, 0}));
    }
}

TEST(TidPackets, TwoSendersShareABottleneckWithoutFloodingIt)
{
    Pair pair{scene_with(0)};
    pair.world.logging = pair.world.inspecting = false;
    End late{pair.world.add_host({.batching = true, .tid = true, .tid_always = true})}, its_peer{pair.server.host};
    connect(late.qp, its_peer.qp);
    pair.to_server.bytes_per_second = 12'500'000;
    pair.to_server.queue_bytes = 100'000;
    pair.to_server.delay = kMillisecond;

    const auto flood = [](End& from, End& to) {
        const Request request = write(from.expose(8 * kMiB, kAllAccess, Layout::kAliased).sge(),
                                      to.expose(8 * kMiB, kAllAccess, Layout::kAliased).at());
        from.qp.post(request);
        from.qp.post(request);
    };
    flood(pair.client, pair.server);
    pair.world.run_for(100 * kMillisecond);
    const u64 head_start = pair.server.qp.counter(hca_tid_rx_packets);
    flood(late, its_peer);
    pair.world.run_for(kSecond);

    const u64 first = pair.server.qp.counter(hca_tid_rx_packets) - head_start;
    const u64 second = its_peer.qp.counter(hca_tid_rx_packets);
    EXPECT_GT(3 * std::min(first, second), first + second);
    EXPECT_GT(first + second, 10'000U);
    EXPECT_LT(pair.to_server.dropped, pair.to_server.offered / 10);
}

}  // namespace
}  // namespace sim::tid
