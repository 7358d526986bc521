// SPDX-License-Identifier: GPL-2.0
// RC on a network that loses, repeats and delays packets, and with a receiver that is not ready.
#include "kunit/host/unit/suite.h"

namespace sim {
namespace {

constexpr Time ack_timeout(u32 code)
{
    return Time{4096} << code;
}

// A WRITE, READ and SEND of several packets each and of one each, so that every common opcode occurs.
struct Medley {
    explicit Medley(Pair& stage) : pair(stage)
    {
        for (const u32 length : {4000, 100}) {
            Region& source = pair.client.expose(length);
            Region& target = pair.server.expose(length);
            Region& copy = pair.client.expose(length);
            pair.server.receive({}, 2 * length);
            copies.insert(copies.end(), {{&source, &target}, {&source, &copy}});
            copies.emplace_back(&source, &pair.server.expect(length, length));
            pair.client.qp.post(write(source.sge(), target.at()).with_immediate(1).with_id(length));
            pair.client.qp.post(read(copy.sge(), target.at()).with_id(length + 1));
            pair.client.qp.post(send(source.sge()).with_id(length + 2));
        }
    }

    void expect_done_exactly_once()
    {
        pair.run_until_idle();
        const auto sent = pair.client.send_cq.poll();
        EXPECT_EQ(wr_ids_of(sent), (Numbers{4000, 4001, 4002, 100, 101, 102}));
        EXPECT_EQ(statuses_of(sent), Numbers(6, HCA_SUCCESS));
        EXPECT_EQ(wr_ids_of(pair.server.recv_cq.poll()), (Numbers{8000, 4000, 200, 100}));
        for (const auto& [original, copy] : copies)
            EXPECT_EQ(copy->bytes(), original->bytes());
    }

    Pair& pair;
    std::vector<std::pair<Region*, Region*>> copies;
};

void befall_each_packet_in_turn(u32 format, Fate fate)
{
    for (u32 victim = 0, seen = 1; victim < seen; ++victim) {
        SCOPED_TRACE(victim);
        Pair pair{Scene{.format = format, .first_psn = kPsnMask - 5}};
        seen = 0;
        pair.to_server.filter = pair.to_client.filter = [&](Packet&) { return seen++ == victim ? fate : Fate{}; };
        Medley{pair}.expect_done_exactly_once();
        ASSERT_GT(seen, 16U);
    }
}

TEST_P(EveryFormat, AnyOnePacketMayBeLost)
{
    befall_each_packet_in_turn(format(), {.drop = true});
}

TEST_P(EveryFormat, AnyOnePacketMayBeRepeated)
{
    befall_each_packet_in_turn(format(), {.duplicate = true});
    befall_each_packet_in_turn(format(), {.duplicate = true, .delay = 7 * kMicrosecond});
}

TEST_P(EveryFormat, AnyOnePacketMayBeLate)
{
    befall_each_packet_in_turn(format(), {.delay = 3 * kMicrosecond});
    befall_each_packet_in_turn(format(), {.delay = 17 * kMillisecond});
}

TEST_P(EveryFormat, AnyOnePacketMayBeCorrupted)
{
    befall_each_packet_in_turn(format(), {.corrupt = true});
}

TEST_P(EveryFormat, AGapGetsOneNakAndTheRetryResumesInMidMessage)
{
    Pair pair{format()};
    Region& source = pair.client.expose(8 * kKiB);
    Region& target = pair.server.expose(8 * kKiB);
    pair.to_server.drop_next(kWriteMiddle, 2);

    EXPECT_TRUE(succeeded(pair.client.execute(write(source.sge(), target.at()))));

    const u32 first = pair.client.qp.first_psn;
    EXPECT_EQ(psns_of(pair.world.sent_by(pair.client.host), first), (Numbers{0, 1, 2, 3, 4, 5, 6, 7, 3, 4, 5, 6, 7}));
    auto naks = pair.world.sent(kAcknowledge);
    std::erase_if(naks, [](const Packet& packet) { return !packet.is_nak(); });
    ASSERT_EQ(psns_of(naks, first), Numbers{3});
    EXPECT_EQ(naks[0].syndrome, kNakSequence);
    EXPECT_EQ(target.bytes(), source.bytes());
    EXPECT_EQ(pair.client.counter(hca_local_ack_timeout_err), 0U);
    EXPECT_EQ(pair.client.counter(hca_packet_seq_err), 1U);
    EXPECT_EQ(pair.client.counter(hca_retransmitted_packets), 5U);
}

TEST_P(EveryFormat, APartlyAnsweredReadAsksOnlyForTheRest)
{
    Pair pair{format()};
    Region& local = pair.client.expose(6000);
    Region& remote = pair.server.expose(6000);
    pair.to_client.drop_next(kReadResponseMiddle, 1);

    EXPECT_TRUE(succeeded(pair.client.execute(read(local.sge(), remote.at()))));

    const auto requests = pair.world.sent(kReadRequest);
    ASSERT_EQ(psns_of(requests, pair.client.qp.first_psn), (Numbers{0, 2}));
    EXPECT_EQ(requests[1].address, remote.iova + 2048);
    EXPECT_EQ(requests[1].length, 6000U - 2048);
    EXPECT_EQ(local.bytes(), remote.bytes());
    EXPECT_EQ(pair.client.counter(hca_local_ack_timeout_err), 0U);
}

TEST_P(EveryFormat, ALostAckDoesNotDeliverTheSendTwice)
{
    Pair pair{format()};
    pair.server.expect(100, 1);
    pair.server.expect(100, 2);
    pair.to_client.drop_next(kAcknowledge);

    EXPECT_TRUE(succeeded(pair.client.execute(send(pair.client.expose(100).sge()))));

    EXPECT_EQ(wr_ids_of(pair.server.recv_cq.poll()), Numbers{1});
    EXPECT_EQ(pair.client.counter(hca_local_ack_timeout_err), 1U);
    EXPECT_EQ(pair.server.counter(hca_duplicate_request), 1U);
}

TEST_P(EveryFormat, ADeadPeerGetsExactlyTheRetryCount)
{
    for (const u8 retries : {0, 1, 7}) {
        Pair pair{scene({.timeout = 14, .retry_cnt = retries})};
        pair.to_server.down = true;
        pair.client.qp.post(send({}).unsignalled());

        EXPECT_EQ(pair.client.send_cq.await().status, HCA_RETRY_EXCEEDED);

        // The specification allows a timer to take up to four times its value.
        const auto& tries = pair.world.log;
        ASSERT_EQ(tries.size(), retries + 1U);
        for (size_t i = 1; i < tries.size(); ++i)
            EXPECT_GE(tries[i].sent_at - tries[i - 1].sent_at, ack_timeout(14));
        EXPECT_LE(pair.world.now() - tries[0].sent_at, 4 * ack_timeout(14) * tries.size());
        EXPECT_EQ(pair.client.qp.state(), HCA_ERR);
        EXPECT_EQ(pair.client.counter(hca_req_transport_retries_exceeded), 1U);
        EXPECT_NE(pair.client.qp.report().failure, nullptr);
    }
}

TEST_P(EveryFormat, TimeoutZeroWaitsForEver)
{
    Pair pair{scene({.timeout = 0})};
    pair.to_server.down = true;
    pair.client.qp.post(send({}));

    pair.world.run_for(3600 * kSecond);

    EXPECT_EQ(pair.world.log.size(), 1U);
    EXPECT_EQ(pair.client.qp.state(), HCA_RTS);
}

TEST_P(EveryFormat, ATinyTimeoutIsStretchedToWhatSoftwareCanMeet)
{
    Pair pair{scene({.timeout = 1, .retry_cnt = 0})};
    pair.to_server.delay = 3 * kMillisecond;

    EXPECT_TRUE(succeeded(pair.client.execute(write({}, {}))));
}

TEST_P(EveryFormat, ProgressRestoresTheRetryCount)
{
    Pair pair{scene({.retry_cnt = 1})};
    for (int i = 0; i < 10; ++i) {
        pair.to_server.drop_next(kWriteOnly);
        ASSERT_TRUE(succeeded(pair.client.execute(write({}, {}))));
    }
}

TEST_P(EveryFormat, NewPostsDoNotPutOffTheTimeout)
{
    Pair pair{scene({.retry_cnt = 0})};
    pair.to_server.down = true;
    for (int i = 0; i < 40 && pair.client.qp.state() == HCA_RTS; ++i) {
        pair.client.qp.post(write({}, {}));
        pair.world.run_for(ack_timeout(12) / 8);
    }

    EXPECT_EQ(pair.client.qp.state(), HCA_ERR);
}

TEST_P(EveryFormat, AnOutageShorterThanTheBudgetIsSurvived)
{
    Pair pair{format()};
    pair.to_server.down = pair.to_client.down = true;
    Medley medley{pair};

    pair.world.run_for(6 * ack_timeout(12));
    pair.to_server.down = pair.to_client.down = false;

    medley.expect_done_exactly_once();
}

TEST_P(EveryFormat, ASlowLinkCausesNoTimeoutWhileItMakesProgress)
{
    Pair pair{scene({.timeout = 14, .retry_cnt = 0})};
    pair.to_server.bytes_per_second = pair.to_client.bytes_per_second = 5'000'000;
    pair.to_server.queue_bytes = pair.to_client.queue_bytes = 64 * kMiB;
    Region& local = pair.client.expose(2 * kMiB);
    Region& remote = pair.server.expose(2 * kMiB);

    EXPECT_TRUE(succeeded(pair.client.execute(write(local.sge(), remote.at()))));
    EXPECT_TRUE(succeeded(pair.client.execute(read(local.sge(), remote.at()))));
}

TEST_P(EveryFormat, RnrWaitsAsLongAsTheResponderAsks)
{
    const std::pair<u8, Time> kTimers[] = {{1, 10}, {5, 60}, {12, 640}, {21, 15'360}, {31, 491'520}, {0, 655'360}};
    for (const auto& [code, microseconds] : kTimers) {
        Pair pair{scene({.retry_cnt = 0, .min_rnr_timer = code})};
        pair.client.qp.post(send({}));
        pair.world.run_until([&] { return pair.world.log.size() == 2; });
        pair.server.receive({});

        EXPECT_TRUE(succeeded(pair.client.send_cq.await()));

        const auto& log = pair.world.log;
        ASSERT_EQ(opcodes_of(log), (Numbers{kSendOnly, kAcknowledge, kSendOnly, kAcknowledge}));
        EXPECT_EQ(log[1].syndrome, kRnrNak + code);
        const Time waited = log[2].sent_at - log[1].sent_at - pair.to_client.delay;
        EXPECT_GE(waited, microseconds * kMicrosecond);
        EXPECT_LE(waited, 2 * microseconds * kMicrosecond + 100 * kMicrosecond);
    }
}

TEST_P(EveryFormat, RnrHasABudgetOfItsOwn)
{
    for (const u8 retries : {0, 1, 6}) {
        Pair pair{scene({.retry_cnt = 0, .rnr_retry = retries})};

        EXPECT_EQ(pair.client.execute(send({})).status, HCA_RNR_RETRY_EXCEEDED);

        EXPECT_EQ(pair.world.sent(kSendOnly).size(), retries + 1U);
        EXPECT_EQ(pair.server.counter(hca_out_of_buffer), retries + 1U);
        EXPECT_EQ(pair.server.qp.state(), HCA_RTS);
    }
}

TEST_P(EveryFormat, ProgressRestoresTheRnrBudget)
{
    Pair pair{scene({.rnr_retry = 1, .min_rnr_timer = 14})};
    for (int i = 0; i < 10; ++i) {
        pair.client.qp.post(send({}));
        pair.world.run_for(100 * kMicrosecond);
        pair.server.receive({});
        ASSERT_TRUE(succeeded(pair.client.send_cq.await()));
    }
}

TEST_P(EveryFormat, RnrRetrySevenIsEndlessAndCheap)
{
    Pair pair{format()};
    Region& source = pair.client.expose(200 * kKiB);
    pair.world.logging = false;
    pair.client.qp.post(send(source.sge()));

    pair.world.run_for(2 * kSecond);
    EXPECT_GT(pair.server.counter(hca_tx_rnr_naks), 8U);
    EXPECT_LT(pair.to_server.offered, 10'000U);

    Region& inbox = pair.server.expect(200 * kKiB);
    const Time ready = pair.world.now();
    EXPECT_TRUE(succeeded(pair.client.send_cq.await()));
    EXPECT_LT(pair.world.now() - ready, 100 * kMillisecond);
    EXPECT_EQ(inbox.bytes(), source.bytes());
}

TEST_P(EveryFormat, RnrAtTheEndOfAWriteWithImmediateIsRetried)
{
    Pair pair{format()};
    Region& source = pair.client.expose(5000);
    Region& target = pair.server.expose(5000);
    pair.client.qp.post(write({}, {}).with_id(1));
    pair.client.qp.post(write(source.sge(), target.at()).with_immediate(9).with_id(2));
    pair.client.qp.post(write({}, {}).with_id(3));

    pair.world.run_for(kMoment);
    EXPECT_EQ(wr_ids_of(pair.client.send_cq.poll()), Numbers{1});
    pair.server.receive({});
    pair.run_until_idle();

    EXPECT_EQ(wr_ids_of(pair.client.send_cq.poll()), (Numbers{2, 3}));
    EXPECT_EQ(pair.server.recv_cq.await().length, 5000U);
    EXPECT_EQ(target.bytes(), source.bytes());
}

TEST_P(EveryFormat, ALostRnrNakIsMadeGoodByTheTimeout)
{
    Pair pair{format()};
    pair.to_client.drop_next(kAcknowledge);
    pair.client.qp.post(send({}));
    pair.world.run_for(kMoment);
    pair.server.receive({});

    EXPECT_TRUE(succeeded(pair.client.send_cq.await()));
}

TEST_P(EveryFormat, TheStackMayBeBusyOrDropTrains)
{
    for (u64 seed = 1; seed <= 8; ++seed) {
        Pair pair{Scene{.format = format(), .seed = seed}};
        pair.client.host.conditions = pair.server.host.conditions = {.busy = 0.6, .local_drop = seed % 2 * 0.1};
        Medley{pair}.expect_done_exactly_once();
    }
}

TEST_P(EveryFormat, ABusyStackCostsNoRetriesAndLittleCpu)
{
    Pair pair{scene({.retry_cnt = 0})};
    pair.client.host.conditions.busy = 1;
    Medley medley{pair};

    pair.world.run_for(10 * kMillisecond);
    EXPECT_LT(pair.client.qp.runs, 1000U);
    EXPECT_GT(pair.client.counter(hca_tx_stalls), 0U);
    pair.client.host.conditions.busy = 0;

    medley.expect_done_exactly_once();
}

TEST_P(EveryFormat, TheSmallestBudgetsRoomsAndPiecesStillMakeProgress)
{
    Pair pair{format()};
    pair.client.host.conditions = pair.server.host.conditions = {
        .send_budget = 1, .receive_budget = 1, .room = 1, .piece_bytes = 1, .scalar = true, .tracing = false};
    Medley{pair}.expect_done_exactly_once();

    EXPECT_EQ(pair.client.counter(hca_retransmitted_packets), 0U);
}

TEST_P(EveryFormat, ALostRouteIsCountedAndSurvived)
{
    Pair pair{format()};
    pair.client.host.conditions.no_route = true;
    Medley medley{pair};

    pair.world.run_for(3 * ack_timeout(12));
    pair.client.host.conditions.no_route = false;

    medley.expect_done_exactly_once();
    EXPECT_GT(pair.client.counter(hca_tx_drop_no_route), 0U);
}

TEST_P(EveryFormat, ALoweredMtuFailsTheQpWithACounterThatSaysWhy)
{
    Pair pair{format()};
    pair.client.host.conditions.netdev_mtu = 1000;

    const hca_wc wc = pair.client.execute(write(pair.client.expose(5000).sge(), pair.server.expose(5000).at()));

    EXPECT_FALSE(succeeded(wc));
    EXPECT_GT(pair.client.counter(hca_tx_drop_mtu), 0U);
}

}  // namespace
}  // namespace sim
