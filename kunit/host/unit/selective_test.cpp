// SPDX-License-Identifier: GPL-2.0
// Selective repeat, packet by packet: what is sent again, what keeps its order, and what a bad peer can cost.
#include <algorithm>

#include "kunit/host/unit/path_stage.h"
#include "kunit/host/unit/tid_stage.h"

namespace sim {
namespace {

using tid::Transfer;

constexpr u32 kMtu = 1024;

Scene selective(u32 format = 0, const Connection& connection = {.timeout = 14})
{
    return {.format = format, .tid = true, .connection = connection};
}

u64 resent(const Pair& pair)
{
    return pair.client.counter(hca_retransmitted_packets) + pair.server.counter(hca_repaired_responses);
}

u64 timeouts(const Pair& pair)
{
    return pair.client.counter(hca_local_ack_timeout_err);
}

void reconnect_server(Pair& pair, const Connection& connection = {.timeout = 14})
{
    pair.client.qp.first_psn = pair.client.qp.query().sq_psn;
    pair.server.qp.first_psn = pair.client.qp.query().rq_psn;
    ASSERT_EQ(pair.server.qp.move_to(HCA_RESET), 0);
    pair.server.qp.connect(pair.client.qp, connection);
    pair.run_until_idle();
}

TEST_P(EveryFormat, ACleanLinkCarriesOnlyStandardPackets)
{
    Pair pair{selective(format())};
    pair.to_server.delay = pair.to_client.delay = kMillisecond;
    const Transfer writing{pair, false};
    const Kernel::Borrowed before = kernel().borrowed;
    EXPECT_TRUE(writing.works());
    EXPECT_EQ(kernel().borrowed, before);
    EXPECT_TRUE(Transfer(pair, true).works());
    EXPECT_EQ(std::ranges::count_if(pair.world.log, &Packet::is_proprietary), 0);
}

TEST_P(EveryFormat, OnlyTheLostPacketIsSentAgain)
{
    for (const u8 opcode : {kWriteFirst, kWriteMiddle, kWriteLast, kReadRequest, kReadResponseFirst,
                            kReadResponseMiddle, kReadResponseLast}) {
        for (const u32 transfers : {1, 3}) {
            SCOPED_TRACE(std::to_string(opcode) + " of " + std::to_string(transfers));
            Pair pair{selective(format())};
            const Transfer transfer{pair, opcode >= kReadRequest, 20 * kMtu};
            (opcode > kReadRequest ? pair.to_client : pair.to_server).drop_next(opcode);
            for (u32 i = 0; i < transfers; ++i)
                transfer.post();
            for (u32 i = 0; i < transfers; ++i)
                EXPECT_TRUE(transfer.finishes());
            EXPECT_EQ(resent(pair), 1U);
            EXPECT_EQ(timeouts(pair), 0U);
        }
    }
}

TEST(SelectiveRepeat, ALostRepairProbeSackOrAckNeedsNoTimeout)
{
    for (const bool reading : {false, true}) {
        const u8 middle = reading ? kReadResponseMiddle : kWriteMiddle;
        for (const u8 also : {middle, u8{kProbe}, u8{kSack}, u8{kAcknowledge}}) {
            Pair pair{selective()};
            const Transfer transfer{pair, reading, 5 * kMtu};
            transfer.data_link().drop_next(middle);
            for (Link* link : {&pair.to_server, &pair.to_client})
                link->drop_next(also, also == middle ? 3 : 0);
            EXPECT_TRUE(transfer.works());
            EXPECT_LE(resent(pair), 2U);
            EXPECT_EQ(timeouts(pair), 0U);
        }
    }
}

TEST(SelectiveRepeat, ShortReadsBehindAGapDoNotDrawASackEach)
{
    constexpr u32 kReads = 12;
    Pair pair{selective()};
    pair.to_server.delay = pair.to_client.delay = kMillisecond;
    const Transfer transfer{pair, true, 4 * kMtu};
    pair.to_server.drop_next(kReadRequest);
    for (u32 i = 0; i < kReads; ++i) {
        transfer.post();
        pair.world.run_for(kMillisecond / 20);
    }
    for (u32 i = 0; i < kReads; ++i)
        EXPECT_TRUE(transfer.finishes());
    EXPECT_GT(pair.server.counter(hca_rx_held_packets), kReads / 2);
    EXPECT_LT(pair.server.counter(hca_tx_sacks), kReads);
    EXPECT_EQ(resent(pair), 1U);
    EXPECT_EQ(timeouts(pair), 0U);
}

TEST(SelectiveRepeat, AProbeWaitsForARunThatMaySendData)
{
    Pair pair{selective()};
    const Transfer transfer{pair, false, kMtu};
    pair.to_server.drop_next(kWriteOnly);
    const u64 sent = pair.client.counter(hca_tx_packets);
    transfer.post();
    ASSERT_TRUE(pair.world.run_until([&] { return pair.client.counter(hca_tx_packets) > sent; }));

    const u32 budget = std::exchange(pair.client.host.conditions.send_budget, 0);
    pair.world.run_for(30 * kMillisecond);
    EXPECT_EQ(pair.client.counter(hca_tx_probes), 0U);

    pair.client.host.conditions.send_budget = budget;
    pair.world.run_for(kMillisecond);
    EXPECT_GT(pair.client.counter(hca_tx_probes), 0U);
    EXPECT_TRUE(transfer.finishes());
    EXPECT_EQ(timeouts(pair), 0U);
}

TEST(SelectiveRepeat, NoAcknowledgementOvertakesResponses)
{
    for (const bool with_gap : {false, true}) {
        Pair pair{selective()};
        const Region &here = pair.client.expose(kMtu), &there = pair.server.expose(kMtu);
        EXPECT_TRUE(succeeded(pair.client.execute(read(here.sge(), there.at()))));
        const u64 sent = pair.server.counter(hca_tx_packets);
        pair.server.host.conditions.would_overtake = true;
        if (with_gap)
            pair.to_server.drop_next(kWriteOnly);
        pair.client.qp.post(write(here.sge(), there.at()).unsignalled());
        pair.client.qp.post(write(here.sge(), there.at()));
        pair.world.run_for(10 * kMillisecond);
        EXPECT_EQ(pair.server.counter(hca_tx_packets), sent);

        // Responses that are older than that have arrived, or never will.
        EXPECT_TRUE(succeeded(pair.client.send_cq.await()));
        EXPECT_EQ(timeouts(pair), 0U);
    }
}

TEST_P(WithAtomics, ALostAtomicOrItsAnswerIsRepairedAndRunsOnce)
{
    for (const u8 opcode : {kFetchAdd, kAtomicAcknowledge}) {
        Pair pair{selective(format())};
        const Region& counter = pair.server.expose_word(0);
        const Region& originals = pair.client.expose(4 * sizeof(u64));
        (opcode == kFetchAdd ? pair.to_server : pair.to_client).drop_next(opcode, 1);
        for (u32 i = 0; i < 4; ++i)
            pair.client.qp.post(fetch_add(originals.sge(8 * i, 8), counter.at(), 1));
        pair.run_until_idle();
        for (u32 i = 0; i < 4; ++i)
            EXPECT_EQ(originals.word(8 * i), i);
        EXPECT_EQ(counter.word(), 4U);
        EXPECT_EQ(resent(pair), 1U);
    }
}

TEST(SelectiveRepeat, NothingBeyondAGapTakesEffect)
{
    Pair pair{selective()};
    const Transfer data{pair, false, 8 * kMtu}, flag{pair, false, 8};
    const Bytes untouched = flag.remote.bytes();
    bool blocked = true;
    pair.to_server.filter = [&](Packet& packet) { return Fate{.drop = blocked && packet.opcode == kWriteLast}; };
    pair.server.receive({});
    data.post();
    flag.post();
    pair.client.qp.post(send({}));
    pair.world.run_for(5 * kMoment);
    EXPECT_EQ(pair.server.counter(hca_rx_held_packets), 2U);
    EXPECT_EQ(flag.remote.bytes(), untouched);
    EXPECT_TRUE(pair.server.recv_cq.poll().empty());

    blocked = false;
    EXPECT_TRUE(data.finishes());
    EXPECT_TRUE(flag.finishes());
    EXPECT_EQ(pair.server.recv_cq.poll().size(), 1U);
}

// A reader that fetches data and then its version must never see new data under an old version.
TEST(SelectiveRepeat, ALaterReadNeverReturnsOlderDataThanAnEarlierOne)
{
    Pair pair{selective()};
    const Region& shared = pair.server.expose_word(1);
    const Region &first = pair.client.expose_word(0), &second = pair.client.expose_word(0);
    pair.to_client.drop_next(kReadResponseOnly);
    pair.client.qp.post(read(first.sge(), shared.at()));
    pair.client.qp.post(read(second.sge(), shared.at()));
    ASSERT_TRUE(pair.world.run_until([&] { return pair.world.sent(kReadResponseOnly).size() == 2; }));
    shared.memory->set_word(0, 2);
    pair.run_until_idle();
    EXPECT_EQ(statuses_of(pair.client.send_cq.poll()), Numbers(2, HCA_SUCCESS));
    EXPECT_EQ((Numbers{first.word(), second.word()}), (Numbers{2, 2}));
    EXPECT_EQ(timeouts(pair), 0U);
}

TEST(SelectiveRepeat, AnErrorInAHeldRequestIsReportedInItsTurn)
{
    Pair pair{selective()};
    const Transfer good{pair, false, 3 * kMtu};
    pair.to_server.drop_next(kWriteMiddle);
    good.post();
    pair.client.qp.post(write(good.local.sge(), {good.remote.iova, next_key(good.remote.key)}));
    good.post();
    pair.world.run_for(kMoment);
    EXPECT_EQ(statuses_of(pair.client.send_cq.poll()), (Numbers{HCA_SUCCESS, HCA_REMOTE_ACCESS_ERROR, HCA_FLUSHED}));
    EXPECT_EQ(pair.server.host.census().held_bytes, 0U);
}

TEST(SelectiveRepeat, AQpWithNoRetriesFailsAtItsFirstLoss)
{
    for (const bool reading : {false, true}) {
        Pair pair{selective(0, {.timeout = 14, .retry_cnt = 0})};
        const Transfer transfer{pair, reading, 4 * kMtu};
        transfer.data_link().drop_next(reading ? kReadResponseMiddle : kWriteMiddle);
        transfer.post();
        pair.world.run_for(kMoment);
        EXPECT_EQ(statuses_of(pair.client.send_cq.poll()), Numbers{HCA_RETRY_EXCEEDED});
    }
}

TEST(SelectiveRepeat, ADeadPeerOrAPacketThatNeverPassesFailsWithinTheBudget)
{
    constexpr Time kBudget = 8 * (Time{4096} << 14);
    for (const bool dead : {false, true}) {
        Pair pair{selective()};
        pair.to_server.filter = [&](Packet& packet) { return Fate{.drop = dead || packet.opcode == kWriteFirst}; };
        const Time start = pair.world.now();
        Transfer(pair, false, 4 * kMtu).post();
        EXPECT_EQ(pair.client.send_cq.await().status, HCA_RETRY_EXCEEDED);
        EXPECT_NEAR(pair.world.now() - start, kBudget, kMoment);
    }
}

TEST(SelectiveRepeat, AnEndThatWasResetCarriesOnWithPlainRc)
{
    for (const bool tid_always : {false, true}) {
        for (const bool reading : {false, true}) {
            Pair pair{Scene{.tid = true, .tid_always = tid_always, .connection = {.timeout = 14}}};
            EXPECT_TRUE(Transfer(pair, reading).works());
            reconnect_server(pair);
            (reading ? pair.to_client : pair.to_server).drop_next(reading ? kReadResponseMiddle : kWriteMiddle, 5);
            EXPECT_TRUE(Transfer(pair, reading).works());

            const Region &from = pair.server.expose(9 * kMtu), &to = pair.client.expose(9 * kMtu);
            pair.to_client.drop_next(kWriteMiddle);
            EXPECT_TRUE(succeeded(pair.server.execute(write(from.sge(), to.at()))));
            EXPECT_EQ(from.bytes(), to.bytes());
            EXPECT_EQ(timeouts(pair) + pair.server.counter(hca_local_ack_timeout_err), 0U);
            EXPECT_NE(pair.client.counter(hca_extension_fallbacks), 0U);
        }
    }
}

TEST(SelectiveRepeat, APeerWithoutItGetsGoBackNAndNoNewPacket)
{
    Pair pair{Scene{.tid = true, .state = HCA_RTR}};
    limit_features(pair, kTidRdma | kPadding | kJoinedReads);
    connect(pair.client.qp, pair.server.qp);
    pair.run_until_idle();
    pair.to_server.drop_next(kWriteMiddle, 7);
    EXPECT_TRUE(Transfer(pair, false).works());
    EXPECT_EQ(pair.server.counter(hca_tx_seq_naks), 1U);
    EXPECT_EQ(std::ranges::count_if(pair.world.log, &Packet::is_proprietary), 0);
}

TEST(HeldPackets, ThoseThatSpendARunsBudgetLeaveNoArrivalBehind)
{
    Pair pair{Scene{.tid = true}};
    pair.to_client.down = true;
    pair.server.host.conditions.receive_budget = 1;
    const auto arrive = [&](int psn) {
        const Frame frame = pair.server.qp.forge(kWriteOnly, psn).frame();
        pair.server.host.receive({&frame, 1});
    };
    for (const int psn : {1, 0}) {
        arrive(psn);
        pair.server.qp.run();
    }
    arrive(2);
    pair.world.run_for(kMoment);
    EXPECT_EQ(pair.server.counter(hca_rx_write_requests), 3U);
}

TEST(HeldPackets, AHostilePeerGetsNoMoreThanItsShareAndNotForLong)
{
    constexpr u32 kSpan = 4096, kQpBytes = kSpan * (4096 + 128) + 4096;
    Network network;
    Host& victim = network.add_host(kMicrosecond, 0);
    Host& hostile = network.add_host(kMicrosecond, 0);
    for (int i = 0; i < 3; ++i)
        network.add_flow(hostile, victim, {}, {.mtu = 4096});
    Flow& honest = network.add_flow(network.add_host(kMicrosecond, 0), victim, {});
    network.world.run_until_idle();
    const size_t before = kernel().borrowed.bytes;

    for (u32 nth = 0; nth < 3; ++nth) {
        for (u32 ahead = 1; ahead < kSpan + 100; ++ahead)
            network.world.inject(carrying(network.flows[nth].server.qp.forge(kWriteMiddle, ahead), Bytes(4096)));
        network.world.run_for(kMoment);
        EXPECT_LE(victim.census().held_bytes, std::min((nth + 1) * kQpBytes, 32 * kMiB));
        EXPECT_LE(kernel().borrowed.bytes - before, victim.census().held_bytes);
    }
    EXPECT_GE(victim.census().held_bytes, 31 * kMiB);

    const u64 refused = victim.counter(hca_rx_drop_hold_full);
    victim.link.drop_next(kWriteMiddle);
    honest.pump();
    network.world.run_for(10 * kMoment);
    EXPECT_EQ(honest.client.counter(hca_retransmitted_packets), 1U);
    EXPECT_EQ(victim.counter(hca_rx_drop_hold_full), refused);
    network.world.run_for(kSecond);
    EXPECT_EQ(victim.census().held_bytes, 0U);
}

TEST(OwnQueue, TimeSpentThereIsNoReasonToRetryOrToAnswerAgain)
{
    for (const bool reading : {false, true}) {
        Pair pair{Scene{.connection = {.timeout = 10}}};
        const Transfer transfer{pair, reading, 2 * kMtu};
        transfer.data_link().bytes_per_second = 50'000;
        transfer.data_link().queue_is_local = true;
        EXPECT_TRUE(transfer.works());
        EXPECT_EQ(pair.world.sent(reading ? kReadResponseFirst : kWriteFirst).size(), 1U);
    }
}

TEST_P(WithUc, ACnpSlowsAUcSenderForAWhile)
{
    Pair pair{scene(HCA_QP_UC)};
    pair.world.logging = false;
    pair.to_server.bytes_per_second = 100 * kMegabit;
    pair.to_server.marking_bytes = 16 * kKiB;
    const Transfer transfer{pair, false, 4 * kMtu};
    u64 posted = 0, completed = 0;
    for (u64 tick = 0; tick < 2000; ++tick) {
        for (; posted <= tick && posted - completed < 16; ++posted)
            transfer.post();
        pair.world.run_for(100 * kMicrosecond);
        completed += pair.client.send_cq.poll().size();
    }
    EXPECT_NE(pair.client.counter(hca_rp_cnp_handled), 0U);
    EXPECT_EQ(pair.to_server.dropped, 0U) << "three times the link's rate was offered";
    EXPECT_GE(completed * 4 * kMtu, 100 * kMegabit / 5 / 2);
}

}  // namespace
}  // namespace sim
