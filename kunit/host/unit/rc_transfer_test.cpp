// SPDX-License-Identifier: GPL-2.0
// RC on a perfect network: what each operation moves, what it puts on the wire and how it completes.
#include "kunit/host/unit/suite.h"

namespace sim {
namespace {

Bytes gathered(const Region& region, const Sges& sges)
{
    Bytes all;
    for (const hca_sge& sge : sges) {
        const Bytes part = region.bytes(sge.address - region.iova, sge.length);
        all.insert(all.end(), part.begin(), part.end());
    }
    return all;
}

void move_each_way(Pair& pair, u32 length)
{
    SCOPED_TRACE(length);
    Region& source = pair.client.expose(length + 1, kAllAccess, Layout::kScattered, 4093);
    Region& target = pair.server.expose(length + 1, kAllAccess, Layout::kScattered, 1);
    Region& copy = pair.client.expose(length + 1);
    Region& inbox = pair.server.expect(length + 1);
    const Bytes message = source.bytes(0, length);
    const Bytes beyond = {target.bytes(length)[0], copy.bytes(length)[0], inbox.bytes(length)[0]};

    EXPECT_TRUE(succeeded(pair.client.execute(write(source.sge(0, length), target.at()))));
    EXPECT_TRUE(succeeded(pair.client.execute(read(copy.sge(0, length), target.at()))));
    EXPECT_TRUE(succeeded(pair.client.execute(send(source.sge(0, length)))));

    EXPECT_EQ(pair.server.recv_cq.await().length, length);
    EXPECT_EQ(target.bytes(0, length), message);
    EXPECT_EQ(copy.bytes(0, length), message);
    EXPECT_EQ(inbox.bytes(0, length), message);
    EXPECT_EQ((Bytes{target.bytes(length)[0], copy.bytes(length)[0], inbox.bytes(length)[0]}), beyond);
}

TEST_P(EveryFormat, LengthsAroundEachPathMtuArriveWhole)
{
    for (const u32 mtu : {256, 512, 1024, 2048, 4096}) {
        Pair pair{scene({.ipv6 = mtu == 512 || mtu == 4096, .mtu = mtu})};
        for (const u32 length : {0U, 1U, 2U, 3U, 4U, mtu - 1, mtu, mtu + 1, 2 * mtu, 3 * mtu + 5, 70'001U})
            move_each_way(pair, length);
        for (const Packet& packet : pair.world.log)
            ASSERT_LE(packet.payload.size(), mtu);
        EXPECT_EQ(pair.client.counter(hca_retransmitted_packets), 0U);
    }
}

TEST_P(EveryFormat, SendCompletesAtBothEnds)
{
    Pair pair{format()};
    pair.server.expect(500, 0x1111'2222'3333'4444);

    const hca_wc sent = pair.client.execute(send(pair.client.expose(100).sge()).with_id(0x5555'6666'7777'8888));
    const hca_wc received = pair.server.recv_cq.await();

    EXPECT_TRUE(succeeded(sent));
    EXPECT_EQ(sent.wr_id, 0x5555'6666'7777'8888U);
    EXPECT_EQ(sent.opcode, HCA_WC_SEND);
    EXPECT_EQ(sent.qpn, pair.client.qp.number);
    EXPECT_TRUE(succeeded(received));
    EXPECT_EQ(received.wr_id, 0x1111'2222'3333'4444U);
    EXPECT_EQ(received.opcode, HCA_WC_RECEIVE);
    EXPECT_EQ(received.qpn, pair.server.qp.number);
    EXPECT_EQ(received.length, 100U);
    EXPECT_EQ(received.flags, 0);
}

TEST_P(EveryFormat, WriteIsSegmentedAsTheSpecificationSays)
{
    Pair pair{format()};
    Region& target = pair.server.expose(2500);

    EXPECT_EQ(pair.client.execute(write(pair.client.expose(2500).sge(), target.at())).opcode, HCA_WC_WRITE);

    const auto requests = pair.world.sent_by(pair.client.host);
    ASSERT_EQ(opcodes_of(requests), (Numbers{kWriteFirst, kWriteMiddle, kWriteLast}));
    EXPECT_EQ(psns_of(requests, pair.client.qp.first_psn), (Numbers{0, 1, 2}));
    EXPECT_EQ(requests[0].qpn, pair.server.qp.number);
    EXPECT_EQ(requests[0].pkey, 0xffff);
    EXPECT_EQ(requests[0].address, target.iova);
    EXPECT_EQ(requests[0].rkey, target.key);
    EXPECT_EQ(requests[0].length, 2500U);
    EXPECT_EQ(requests[1].payload.size(), 1024U);
    EXPECT_TRUE(requests[2].ack_request);

    const Packet ack = pair.world.log.back();
    EXPECT_EQ(ack.opcode, kAcknowledge);
    EXPECT_EQ(ack.psn, requests[2].psn);
    EXPECT_EQ(ack.msn, 1U);
    EXPECT_TRUE(pair.server.recv_cq.poll().empty());
}

TEST_P(EveryFormat, ReadTakesOnePsnForEachResponse)
{
    Pair pair{format()};
    Region& local = pair.client.expose(3500);
    Region& remote = pair.server.expose(3500);

    const hca_wc wc = pair.client.execute(read(local.sge(), remote.at()));
    pair.client.execute(read(local.sge(0, 10), remote.at()));

    EXPECT_EQ(wc.opcode, HCA_WC_READ);
    EXPECT_EQ(wc.length, 3500U);
    EXPECT_EQ(opcodes_of(pair.world.log),
              (Numbers{kReadRequest, kReadResponseFirst, kReadResponseMiddle, kReadResponseMiddle, kReadResponseLast,
                       kReadRequest, kReadResponseOnly}));
    EXPECT_EQ(psns_of(pair.world.log, pair.client.qp.first_psn), (Numbers{0, 0, 1, 2, 3, 4, 4}));
    EXPECT_EQ(pair.world.log.back().msn, 2U);
}

TEST_P(EveryFormat, WriteWithImmediateConsumesAReceiveAndLeavesItsMemoryAlone)
{
    Pair pair{format()};
    for (const u32 length : {0, 7, 1024, 3000}) {
        Region& source = pair.client.expose(3000);
        Region& target = pair.server.expose(3000);
        Region& inbox = pair.server.expect(16, length);
        const Bytes before = inbox.bytes();

        const hca_wc sent = pair.client.execute(write(source.sge(0, length), target.at()).with_immediate(0x0102'0304));
        const hca_wc wc = pair.server.recv_cq.await();

        EXPECT_EQ(sent.opcode, HCA_WC_WRITE);
        EXPECT_EQ(wc.wr_id, length);
        EXPECT_EQ(wc.opcode, HCA_WC_RECEIVE_WRITE_IMM);
        EXPECT_EQ(wc.flags, HCA_WC_IMMEDIATE);
        EXPECT_EQ(wc.length, length);
        EXPECT_EQ(immediate_of(wc), 0x0102'0304U);
        EXPECT_EQ(pair.world.sent_by(pair.client.host).back().immediate, 0x0102'0304U);
        EXPECT_EQ(target.bytes(0, length), source.bytes(0, length));
        EXPECT_EQ(inbox.bytes(), before);
    }
}

TEST_P(WithSendImmediate, SendCarriesItsImmediate)
{
    Pair pair{format()};
    for (const u32 length : {0, 1024, 2049}) {
        Region& source = pair.client.expose(3000);
        Region& inbox = pair.server.expect(3000);

        pair.client.execute(send(source.sge(0, length)).with_immediate(0xfeed'0000 + length));
        const hca_wc wc = pair.server.recv_cq.await();

        EXPECT_EQ(wc.opcode, HCA_WC_RECEIVE);
        EXPECT_EQ(wc.flags, HCA_WC_IMMEDIATE);
        EXPECT_EQ(wc.length, length);
        EXPECT_EQ(immediate_of(wc), 0xfeed'0000 + length);
        EXPECT_EQ(inbox.bytes(0, length), source.bytes(0, length));
    }
}

TEST_P(EveryFormat, ZeroLengthRequestsNeedNoKeyAndNoSge)
{
    Pair pair{format()};
    pair.server.receive({});

    EXPECT_TRUE(succeeded(pair.client.execute(write({}, {0x1234, 0xdead}))));
    EXPECT_TRUE(succeeded(pair.client.execute(read({}, {0x1234, 0xdead}))));
    EXPECT_TRUE(succeeded(pair.client.execute(send({}))));
    EXPECT_TRUE(succeeded(pair.server.recv_cq.await()));
}

TEST_P(EveryFormat, InlineDataOfEveryLengthIsCopiedDuringThePost)
{
    Scene inlining = scene({.mtu = 256});
    inlining.qp.caps.max_inline = limits().max_inline;
    Pair pair{inlining};
    Memory& source = pair.world.allocate(limits().max_inline, Layout::kContiguous);
    Region& target = pair.server.expose(source.size());
    Region& inbox = pair.server.expose(source.size());

    for (u32 length = 0; length <= source.size(); ++length) {
        const Bytes message = source.bytes(0, length);
        const Sges unkeyed = {{source.address(), length / 3, 0},
                              {source.address() + length / 3, length - length / 3, 0}};
        pair.server.receive(inbox.sge());
        pair.client.qp.post(write(unkeyed, target.at()).flagged(HCA_INLINE).unsignalled());
        pair.client.qp.post(send(unkeyed).flagged(HCA_INLINE));
        source.store(0, pair.world.random.bytes(source.size()));

        ASSERT_TRUE(succeeded(pair.client.send_cq.await()));
        ASSERT_EQ(pair.server.recv_cq.await().length, length);
        ASSERT_EQ(target.bytes(0, length), message);
        ASSERT_EQ(inbox.bytes(0, length), message);
    }
}

TEST_P(EveryFormat, TheMostSgesGatherAndScatter)
{
    Scene wide = scene();
    wide.qp.caps.max_send_sge = limits().max_send_sge;
    wide.qp.caps.max_recv_sge = limits().max_recv_sge;
    Pair pair{wide};
    // Backwards through memory, and every third one empty.
    const auto pieces = [](const Region& region, u32 count, u32 length) {
        Sges sges;
        for (u32 i = 0; i < count; ++i)
            sges.push_back(region.sge((count - i) * (length + 3), i % 3 == 1 ? 0 : length));
        return sges;
    };
    Region& source = pair.client.expose(64 * kKiB);
    Region& inbox = pair.server.expose(256 * kKiB);
    Region& copy = pair.client.expose(64 * kKiB);
    const Sges from = pieces(source, limits().max_send_sge, 701);
    const Sges into = pieces(inbox, limits().max_recv_sge, 7001);
    const Sges back = pieces(copy, limits().max_sge_rd, 1501);
    const Bytes message = gathered(source, from);

    pair.server.receive(into);
    EXPECT_TRUE(succeeded(pair.client.execute(send(from))));
    EXPECT_TRUE(succeeded(pair.client.execute(read(back, inbox.at()))));

    Bytes received = gathered(inbox, into);
    received.resize(pair.server.recv_cq.await().length);
    EXPECT_EQ(received, message);
    EXPECT_EQ(gathered(copy, back), inbox.bytes(0, gathered(copy, back).size()));
}

TEST_P(EveryFormat, OnlySignalledWorkCompletes)
{
    Pair pair{format()};
    Region& local = pair.client.expose(100);
    Region& remote = pair.server.expose(100);
    for (u64 wr_id = 0; wr_id < 300; ++wr_id) {
        Request request = wr_id % 3 == 0 ? read(local.sge(), remote.at()) : write(local.sge(), remote.at());
        pair.client.qp.post(wr_id % 10 == 9 ? request.with_id(wr_id) : request.unsignalled());
        if (wr_id % 10 == 9) {
            pair.run_until_idle();
            ASSERT_EQ(wr_ids_of(pair.client.send_cq.poll()), Numbers{wr_id});
        }
    }
}

TEST_P(EveryFormat, AQpThatSignalsAllIgnoresTheFlag)
{
    Pair pair{Scene{.format = format(), .qp = {.signal_all = true}}};
    const Request request = write(pair.client.expose(8).sge(), pair.server.expose(8).at()).unsignalled().with_id(5);

    EXPECT_EQ(pair.client.execute(request).wr_id, 5U);
}

TEST_P(EveryFormat, PsnsWrapInTheMiddleOfAMessage)
{
    for (const u32 before_wrap : {1, 3, 7, 13}) {
        Pair pair{Scene{.format = format(), .first_psn = kPsnMask + 1 - before_wrap}};
        move_each_way(pair, 5000);
        EXPECT_EQ(pair.world.log.back().psn, 14 - before_wrap);
    }
}

TEST_P(EveryFormat, OneAckAnswersManyMessages)
{
    Pair pair{format()};
    const Request request = write(pair.client.expose(64).sge(), pair.server.expose(64).at());
    for (int i = 0; i < 50; ++i)
        pair.client.qp.post(request);
    pair.run_until_idle();

    EXPECT_EQ(pair.client.send_cq.poll().size(), 50U);
    EXPECT_LE(pair.world.sent(kAcknowledge).size(), 5U);
    EXPECT_EQ(pair.world.log.back().msn, 50U);
}

TEST_P(EveryFormat, ReadSeesTheWriteBeforeIt)
{
    Pair pair{format()};
    Region& source = pair.client.expose(9000);
    Region& copy = pair.client.expose(9000);
    Region& target = pair.server.expose(9000);

    pair.client.qp.post(write(source.sge(), target.at()).unsignalled());
    pair.client.execute(read(copy.sge(), target.at()));

    EXPECT_EQ(copy.bytes(), source.bytes());
}

TEST_P(EveryFormat, FencedWorkWaitsForEarlierReads)
{
    Pair pair{format()};
    Region& buffer = pair.client.expose(5000);
    Region& origin = pair.server.expose(5000);
    Region& target = pair.server.expose(5000);
    Region& inbox = pair.server.expect(5000);

    pair.client.qp.post(read(buffer.sge(), origin.at()));
    pair.client.qp.post(send(buffer.sge()).flagged(HCA_FENCE));
    pair.client.qp.post(read(buffer.sge(), target.at()));
    pair.client.qp.post(write(buffer.sge(), origin.at()).flagged(HCA_FENCE));
    const Bytes first = origin.bytes();
    pair.run_until_idle();

    EXPECT_EQ(inbox.bytes(), first);
    EXPECT_EQ(origin.bytes(), target.bytes());
}

TEST_P(EveryFormat, ReadsInFlightKeepToTheDepth)
{
    for (const u8 depth : {1, 3, 16}) {
        Pair pair{scene({.max_rd_atomic = depth, .max_dest_rd_atomic = depth})};
        const Request request = read(pair.client.expose(10).sge(), pair.server.expose(10).at());
        pair.to_client.delay = kMillisecond;
        for (int i = 0; i < 40; ++i)
            pair.client.qp.post(request);

        pair.world.run_for(kMillisecond / 2);
        EXPECT_EQ(pair.world.sent(kReadRequest).size(), depth);
        pair.run_until_idle();
        EXPECT_EQ(statuses_of(pair.client.send_cq.poll()), Numbers(40, HCA_SUCCESS));
    }
}

TEST_P(EveryFormat, ALongReadWorksAtDepthOne)
{
    Pair pair{scene({.mtu = 4096, .max_rd_atomic = 1, .max_dest_rd_atomic = 1})};
    move_each_way(pair, kMiB + 3);
}

TEST_P(EveryFormat, TheWindowIsBoundedWhenNothingIsAcknowledged)
{
    Pair pair{scene({.mtu = 4096})};
    pair.world.logging = false;
    pair.to_server.down = true;
    pair.client.qp.post(write(pair.client.expose(256 * kMiB, kAllAccess, Layout::kAliased).sge(), {0, 1}));

    pair.world.run_for(10 * kMillisecond);

    EXPECT_GT(pair.to_server.offered, 8U);
    EXPECT_LE(pair.to_server.offered * 4096, 16 * kMiB);
}

TEST_P(EveryFormat, TwoQpsOfOneDeviceTalk)
{
    World world;
    Host& host = world.add_host({.format = format(), .batching = true});
    End one{host}, other{host};
    connect(one.qp, other.qp);
    Region& source = one.expose(5000);
    Region& inbox = other.expect(5000);

    EXPECT_TRUE(succeeded(one.execute(send(source.sge()))));
    EXPECT_EQ(inbox.bytes(), source.bytes());
}

TEST_P(EveryFormat, TalksToEveryOtherFormat)
{
    for (u32 other = 0; other < format_count(); ++other) {
        Pair pair{Scene{.format = format(), .server_format = other}};
        move_each_way(pair, 5000);
    }
}

TEST_P(EveryFormat, CountersAgreeWithTheWire)
{
    Pair pair{format()};
    move_each_way(pair, 5000);
    pair.run_until_idle();

    EXPECT_EQ(pair.client.counter(hca_tx_packets), pair.to_server.offered);
    EXPECT_EQ(pair.server.counter(hca_rx_packets), pair.to_server.offered);
    EXPECT_EQ(pair.client.qp.counter(hca_rx_packets), pair.to_client.offered);
    EXPECT_EQ(pair.client.counter(hca_tx_bytes), pair.server.counter(hca_rx_bytes));
    EXPECT_EQ(pair.server.counter(hca_rx_write_requests), 1U);
    EXPECT_EQ(pair.server.counter(hca_rx_read_requests), 1U);
    EXPECT_EQ(pair.server.counter(hca_rx_send_requests), 1U);
}

// The protocol is the same for every format, and this takes seconds.
TEST(LongestMessage, TwoGibibytesAreWritten)
{
    constexpr u32 kLength = 1U << 31;
    Pair pair{Scene{.connection = {.mtu = 4096}}};
    pair.world.logging = pair.world.inspecting = false;
    Region& source = pair.client.expose(kLength, kAllAccess, Layout::kAliased);
    Region& target = pair.server.expose(kLength, kAllAccess, Layout::kAliased);

    EXPECT_TRUE(succeeded(pair.client.execute(write(source.sge(), target.at()))));

    constexpr size_t kDistinctBytes = Memory::kAliasedPages * kPageBytes;
    EXPECT_EQ(target.bytes(kLength - kDistinctBytes), source.bytes(kLength - kDistinctBytes));
    EXPECT_EQ(pair.to_server.offered, kLength / 4096);
}

TEST_P(EveryFormat, AMessageAboveTwoGibibytesIsALengthError)
{
    Pair pair{format()};
    Region& source = pair.client.expose(size_t{1} << 30, kAllAccess, Layout::kAliased);

    const int error = pair.client.qp.try_post(send({source.sge(), source.sge(), source.sge(0, 1)}));

    EXPECT_TRUE(error == -EINVAL || pair.client.send_cq.await().status == HCA_LOCAL_LENGTH_ERROR);
    EXPECT_TRUE(pair.world.log.empty());
}

}  // namespace
}  // namespace sim
