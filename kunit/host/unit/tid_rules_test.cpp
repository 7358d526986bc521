// SPDX-License-Identifier: GPL-2.0
// TID RDMA's negotiation, ordering, flows and protection.
#include "kunit/host/unit/tid_stage.h"

namespace sim::tid {
namespace {

constexpr u8 kMad = kUd | kSendOnly;

u64 tid_packets(const World& world)
{
    return std::ranges::count_if(world.log, &Packet::is_proprietary);
}

TEST_P(EveryFormat, OnlyLargeReadsAndPlainWritesUseTid)
{
    Pair pair{scene_with(format())};
    pair.server.receive({});
    const Transfer large{pair, false, kSegmentBytes};
    EXPECT_TRUE(succeeded(pair.client.execute(write(large.local.sge(), large.remote.at()).with_immediate(1))));
    for (const bool reading : {false, true})
        EXPECT_TRUE(Transfer(pair, reading, kSegmentBytes - 1).works());
    EXPECT_EQ(tid_packets(pair.world), 0U);

    for (const bool reading : {false, true})
        EXPECT_TRUE(Transfer(pair, reading, kSegmentBytes).works());
    EXPECT_EQ(pair.client.counter(hca_tid_write_requests) + pair.client.counter(hca_tid_read_requests), 2U);
    EXPECT_EQ(pair.client.counter(hca_tid_tx_packets), 256U);
}

TEST(TidNegotiation, ASilentPeerIsAskedThriceAndThenOnceASecondAtMost)
{
    Pair pair{Scene{.tid = true, .server_tid = false}};
    EXPECT_EQ(pair.client.counter(hca_tx_packets), 3U);
    EXPECT_STREQ(pair.client.qp.report().tid, "unanswered");
    pair.world.run_for(kSecond);
    const Transfer transfer{pair, false};
    transfer.post();
    transfer.post();
    pair.run_until_idle();
    EXPECT_EQ(statuses_of(pair.client.send_cq.poll()), Numbers(2, HCA_SUCCESS));
    EXPECT_EQ(pair.world.sent(kMad).size(), 1U);
    EXPECT_EQ(tid_packets(pair.world), 0U);
}

TEST(TidNegotiation, AnEchoThatSaysUnsupportedEndsIt)
{
    Pair pair{Scene{.tid = true, .server_tid = false, .state = HCA_RTR}};
    connect(pair.client.qp, pair.server.qp);
    pair.world.run_for(kMoment);
    Packet echo = pair.world.sent(kMad).at(0);
    std::swap(echo.ip.source, echo.ip.destination);
    echo.payload[3] = 0x81;
    echo.payload[5] = 0x0c;
    pair.world.inject(echo);
    pair.run_until_idle();
    EXPECT_STREQ(pair.client.qp.report().tid, "refused");
    EXPECT_EQ(pair.world.sent(kMad).size(), 1U);
}

TEST(TidNegotiation, AnOfferForAnotherConnectionIsRefused)
{
    for (const Field field : {Field{50, 2}, Field{60, 4}}) {
        Pair pair{Scene{.tid = true, .tid_always = true, .state = HCA_RTR}};
        pair.to_server.filter = [&](Packet& packet) {
            if (packet.opcode == kMad && packet.payload[3] == 1)
                field.add(packet, 1);
            return Fate{};
        };
        connect(pair.client.qp, pair.server.qp);
        pair.run_until_idle();
        EXPECT_STREQ(pair.client.qp.report().tid, "refused");
        EXPECT_TRUE(Transfer(pair, false).works());
        EXPECT_EQ(tid_packets(pair.world), 0U);
    }
}

TEST(TidNegotiation, UnknownFeaturesAreLeftOutOfTheAnswer)
{
    Pair pair{Scene{.tid = true, .state = HCA_RTR}};
    pair.to_server.filter = [&](Packet& packet) {
        if (packet.opcode == kMad && packet.payload[3] == 1)
            Field{48, 2}.add(packet, 0x500);
        return Fate{};
    };
    connect(pair.client.qp, pair.server.qp);
    pair.run_until_idle();
    EXPECT_STREQ(pair.client.qp.report().tid, "agreed");
    for (const Packet& packet : pair.world.sent(kMad))
        EXPECT_EQ((Field{48, 2}.of(packet)), 0xfU);
}

TEST(TidNegotiation, AnOfferWithAnotherAttributeIsForeign)
{
    Pair pair{Scene{.tid = true, .state = HCA_RTR}};
    pair.to_server.filter = pair.to_client.filter = [](Packet& packet) {
        if (packet.opcode == kMad)
            Field{16, 2}.add(packet, 0x0e);
        return Fate{};
    };
    connect(pair.client.qp, pair.server.qp);
    pair.run_until_idle();
    EXPECT_STREQ(pair.client.qp.report().tid, "unanswered");
    EXPECT_EQ(pair.server.counter(hca_rx_drop_no_qp), 3U);
}

TEST(TidNegotiation, ASackThatOvertakesALostAnswerCostsNoOtherFeature)
{
    Pair pair{Scene{.tid = true, .tid_always = true, .state = HCA_RTR}};
    bool answer_lost = false;
    pair.to_client.filter = [&](Packet& packet) {
        return Fate{.drop = packet.opcode == kMad && packet.payload[3] == 0x81 && !std::exchange(answer_lost, true)};
    };
    connect(pair.client.qp, pair.server.qp);
    pair.to_server.drop_next(kWriteMiddle);
    EXPECT_TRUE(Transfer(pair, false, 9000).works());
    EXPECT_EQ(pair.client.counter(hca_retransmitted_packets), 1U);
    EXPECT_TRUE(Transfer(pair, false).works());
    EXPECT_EQ(pair.client.counter(hca_tid_write_requests), 1U);
}

TEST(TidNegotiation, APeerThatConnectsLateStartsItAgain)
{
    Pair pair{Scene{.tid = true, .state = HCA_INIT}};
    pair.client.qp.connect(pair.server.qp);
    pair.run_until_idle();
    pair.server.qp.connect(pair.client.qp);
    pair.run_until_idle();
    EXPECT_STREQ(pair.client.qp.report().tid, "agreed");
}

TEST(TidOrder, TheLastByteAndALaterSendWaitForAllTheData)
{
    Pair pair{scene_with(0)};
    const Transfer transfer{pair, false};
    const size_t last = transfer.remote.memory->size() - 8;
    const Time repaired = pair.world.now() + 5 * kMillisecond;
    pair.to_server.filter = [&](Packet& packet) {
        return Fate{.drop = packet.opcode == kWriteData && kIndex.of(packet) == 9 && pair.world.now() < repaired};
    };
    pair.server.receive({});
    transfer.post();
    pair.client.qp.post(send({}));

    ASSERT_TRUE(pair.world.run_until([&] {
        return transfer.remote.word(last) == transfer.local.word(last) ||
               pair.server.counter(hca_rx_send_requests) != 0;
    }));
    EXPECT_TRUE(transfer.remote.bytes() == transfer.local.bytes());
}

TEST(TidOrder, OverlappingWritesLandInOrderThroughOneKeyOrTwo)
{
    for (const bool same_key : {true, false}) {
        Pair pair{scene_with(0)};
        const Transfer first{pair, false, kSegmentBytes};
        const Region& later = pair.client.expose(kSegmentBytes);
        const Region& alias =
            *pair.server.host.register_memory(pair.server.pd, *first.remote.memory, kAllAccess, {}, 0);
        pair.to_server.drop_next(kWriteData, 200);
        first.post();
        pair.client.qp.post(write(later.sge(), same_key ? first.remote.at() : alias.at()));
        pair.run_until_idle();
        EXPECT_TRUE(first.remote.bytes() == later.bytes());
    }
}

TEST(TidFlows, QpsTakeTurnsAtAnEmptyPoolAndSpendNoRetries)
{
    Pair pair{scene_with(0, 1, {.mtu = 4096})};
    End other{pair.client.host}, its_peer{pair.server.host};
    connect(other.qp, its_peer.qp, {.mtu = 4096, .timeout = 10, .retry_cnt = 0});
    pair.run_until_idle();
    const Time resumed = pair.world.now() + 12 * kMillisecond;
    pair.to_server.filter = [&](Packet& packet) {
        return Fate{.drop = packet.opcode == kWriteData && pair.world.now() < resumed};
    };
    const Transfer transfer{pair, false, 4 * kSegmentBytes};
    transfer.post();
    other.qp.post(write(other.expose(kSegmentBytes).sge(), its_peer.expose(kSegmentBytes).at()));
    pair.world.after_each_event = [&] { EXPECT_LE(pair.server.host.census().tid_flows, 1U); };

    pair.world.run_for(kMoment);
    EXPECT_STREQ(other.qp.report().waiting_for, "a TID flow at the peer");
    EXPECT_TRUE(succeeded(other.send_cq.await()));
    EXPECT_TRUE(pair.client.send_cq.poll().empty());
    EXPECT_TRUE(transfer.finishes());
    pair.world.after_each_event = nullptr;
}

TEST_P(EveryFormat, AFlushAResetAndADestroyGiveBackEveryFlow)
{
    const std::function<int(Qp&)> endings[] = {[](Qp& qp) { return qp.move_to(HCA_ERR); },
                                               [](Qp& qp) { return qp.move_to(HCA_RESET); }, &Qp::destroy};
    for (const auto& end : endings) {
        for (const bool reading : {false, true}) {
            Pair pair{scene_with(format(), 2)};
            const Transfer transfer{pair, reading};
            transfer.post();
            transfer.run_until_placed(1);
            ASSERT_EQ(transfer.receiver().host.census().tid_flows, 2U);
            ASSERT_EQ(end(transfer.receiver().qp), 0);
            pair.world.run_for(kMoment);
            EXPECT_EQ(transfer.receiver().host.census().tid_flows, 0U);
        }
    }
}

TEST_P(EveryFormat, ABadTidRangeFailsItsOwnRequestBeforeAnyByteMoves)
{
    for (const bool reading : {false, true}) {
        Pair pair{scene_with(format())};
        const Transfer good{pair, reading};
        Transfer overhanging{pair, reading}, later{pair, reading};
        const Bytes before = overhanging.destination().bytes();
        ++overhanging.remote.iova;
        good.post();
        overhanging.post();
        later.post();
        pair.run_until_idle();

        EXPECT_EQ(statuses_of(pair.client.send_cq.poll()),
                  (Numbers{HCA_SUCCESS, HCA_REMOTE_ACCESS_ERROR, HCA_FLUSHED}));
        EXPECT_TRUE(overhanging.destination().bytes() == before);
        EXPECT_NE(later.local.word(), later.remote.word());
        EXPECT_EQ(pair.server.qp.events, Events{HCA_EVENT_QP_ACCESS_ERROR});
    }
}

TEST_P(EveryFormat, ARegionRemovedUnderTidIsNeverTouchedAgain)
{
    for (const bool reading : {false, true}) {
        for (const bool remote : {false, true}) {
            Pair pair{scene_with(format())};
            const Transfer transfer{pair, reading};
            transfer.post();
            transfer.run_until_placed(1);
            Region& removed = remote ? transfer.remote : transfer.local;
            ASSERT_EQ(removed.destroy(), 0);
            const Bytes then = removed.bytes();
            EXPECT_EQ(pair.client.send_cq.await().status,
                      remote ? HCA_REMOTE_ACCESS_ERROR : HCA_LOCAL_PROTECTION_ERROR);
            pair.run_until_idle();
            EXPECT_TRUE(removed.bytes() == then);
            EXPECT_EQ(transfer.receiver().host.census().tid_flows, 0U);
        }
    }
}

TEST(TidProtection, AGrantDoesNotOutliveItsRegistration)
{
    Pair pair{scene_with(0)};
    const Transfer transfer{pair, false};
    transfer.post();
    transfer.run_until_placed(1);
    Memory& other = pair.world.allocate(transfer.remote.memory->size());
    const Bytes before = other.bytes();
    const hca_mr_spec spec{other.address(), other.size(), transfer.remote.iova, kAllAccess};
    ASSERT_EQ(hca_mr_reregister(transfer.remote.handle, HCA_NEW_PAGES, nullptr, &spec), 0);
    EXPECT_EQ(pair.client.send_cq.await().status, HCA_REMOTE_ACCESS_ERROR);
    EXPECT_TRUE(other.bytes() == before);
}

TEST(TidProtection, ForgedDataWritesNothing)
{
    Pair pair{scene_with(0)};
    const Transfer transfer{pair, false};
    pair.to_server.filter = [](Packet& packet) { return Fate{.drop = packet.opcode != kWriteReq}; };
    transfer.post();
    pair.world.run_for(kMoment);
    const Packet genuine = pair.world.sent(kWriteData).at(0);
    const Bytes before = transfer.remote.bytes();

    std::vector<Packet> forged(9, genuine);
    kGeneration.add(forged[0], 1);
    kSegment.add(forged[1], 3);
    kSegment.add(forged[2], ~u64{0});
    kIndex.add(forged[3], 256);
    kSegment.add(forged[4], 2);  // Its only packet is shorter.
    kFlags.add(forged[5], 2);
    forged[6].payload.pop_back();
    forged[7].payload.resize(9);
    forged[8].ip.source = ipv4(192, 0, 2, 99);
    answers(pair.world, forged);
    EXPECT_TRUE(transfer.remote.bytes() == before);
    EXPECT_EQ(pair.server.counter(hca_tid_rx_packets), 0U);

    answers(pair.world, {genuine});
    EXPECT_EQ(transfer.remote.bytes(0, 1024), transfer.local.bytes(0, 1024));
}

TEST(TidProtection, AReportCannotCompleteWhatWasNeverSent)
{
    Pair pair{scene_with(0)};
    pair.to_server.filter = [](Packet& packet) { return Fate{.drop = packet.opcode != kWriteReq}; };
    Transfer(pair, false).post();
    pair.world.run_for(kMoment);
    Packet report = pair.world.sent(kWriteResp).at(0);
    kSegment.add(report, 3);
    answers(pair.world, {report});
    EXPECT_TRUE(pair.client.send_cq.poll().empty());
}

TEST(TidProtection, AnOldRequestIsNotExecutedAgain)
{
    Pair pair{scene_with(0)};
    const Transfer transfer{pair, false};
    EXPECT_TRUE(transfer.works());
    const std::vector<Packet> recording = pair.world.sent_by(pair.client.host);
    transfer.remote.memory->set_word(0, 0);
    answers(pair.world, recording);
    EXPECT_EQ(transfer.remote.word(), 0U);
    EXPECT_EQ(pair.server.host.census().tid_flows, 0U);
}

}  // namespace
}  // namespace sim::tid
