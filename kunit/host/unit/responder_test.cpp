// SPDX-License-Identifier: GPL-2.0
// The RC responder, faced with hand-made requests: past, future, malformed and from strangers.
#include "kunit/host/unit/suite.h"

namespace sim {
namespace {

// A server whose peer is the test.
struct Responder : Pair {
    explicit Responder(const Scene& scene) : Pair(scene), target(server.expose(8 * kKiB)), before(target.bytes())
    {
        to_client.down = true;
    }

    Packet request(u8 opcode, int psn, u32 payload_bytes = 0, u32 length = 0)
    {
        return carrying(aimed(server.qp.forge(opcode, psn), target.at(), length), world.random.bytes(payload_bytes));
    }
    Packet small_write(int psn) { return request(kWriteOnly, psn, 16, 16); }
    Numbers psns(const std::vector<Packet>& packets) const { return psns_of(packets, client.qp.first_psn); }

    Region& target;
    const Bytes before;
};

TEST_P(EveryFormat, ADuplicateWriteIsAcknowledgedButNotExecuted)
{
    Responder peer{scene()};
    const Packet second = peer.small_write(1);
    answers(peer.world, {peer.small_write(0), second});

    const auto replies = answers(peer.world, {peer.small_write(0)});

    ASSERT_EQ(opcodes_of(replies), Numbers{kAcknowledge});
    EXPECT_FALSE(replies[0].is_nak());
    EXPECT_EQ(replies[0].msn, 2U);
    EXPECT_EQ(peer.target.bytes(0, 16), second.payload);
}

TEST_P(EveryFormat, EachGapGetsOneNakThatNamesTheExpectedPsn)
{
    Responder peer{scene()};

    const auto first = answers(peer.world, {peer.small_write(2)});
    EXPECT_TRUE(answers(peer.world, {peer.small_write(3), peer.small_write(4)}).empty());
    EXPECT_EQ(peer.target.bytes(), peer.before);
    answers(peer.world, {peer.small_write(0)});
    const auto second = answers(peer.world, {peer.small_write(5)});

    ASSERT_EQ(peer.psns(first), Numbers{0});
    ASSERT_EQ(peer.psns(second), Numbers{1});
    EXPECT_EQ(first[0].syndrome, kNakSequence);
    EXPECT_EQ(second[0].syndrome, kNakSequence);
}

TEST_P(EveryFormat, HalfThePsnSpaceIsThePast)
{
    Responder peer{scene()};

    for (const Packet& reply : answers(peer.world, {peer.small_write(-(1 << 23))}))
        EXPECT_FALSE(reply.is_nak());
    const auto replies = answers(peer.world, {peer.small_write((1 << 23) - 1)});

    ASSERT_EQ(replies.size(), 1U);
    EXPECT_EQ(replies[0].syndrome, kNakSequence);
    EXPECT_EQ(peer.target.bytes(), peer.before);
}

TEST_P(EveryFormat, AnAckRequestInMidMessageIsHonoured)
{
    Responder peer{scene()};

    const auto replies = answers(peer.world, {peer.request(kWriteFirst, 0, 1024, 4096)});

    ASSERT_EQ(peer.psns(replies), Numbers{0});
    EXPECT_EQ(replies[0].msn, 0U);
}

TEST_P(EveryFormat, AnAckNeverOvertakesAReadResponse)
{
    Responder peer{scene()};
    peer.server.host.conditions.send_budget = 1;

    const auto replies = answers(peer.world, {peer.request(kReadRequest, 0, 0, 4096), peer.request(kWriteOnly, 4)});

    EXPECT_EQ(peer.psns(replies), (Numbers{0, 1, 2, 3, 4}));
}

TEST_P(EveryFormat, ADuplicateReadIsExecutedAgainFromWhereItAsks)
{
    Responder peer{scene()};
    answers(peer.world, {peer.request(kReadRequest, 0, 0, 4000), peer.request(kWriteOnly, 4)});

    const auto replies = answers(peer.world, {aimed(peer.request(kReadRequest, 2), peer.target.at(2048), 1952)});

    ASSERT_EQ(opcodes_of(replies), (Numbers{kReadResponseFirst, kReadResponseLast}));
    EXPECT_EQ(peer.psns(replies), (Numbers{2, 3}));
    EXPECT_EQ(replies[0].payload, peer.target.bytes(2048, 1024));
    EXPECT_EQ(replies[1].payload, peer.target.bytes(3072, 928));
    EXPECT_EQ(peer.psns(answers(peer.world, {peer.small_write(5)})), Numbers{5});
}

TEST_P(EveryFormat, ADuplicateReadMayAskForAnyPartOrInPieces)
{
    Responder peer{scene()};
    answers(peer.world, {peer.request(kReadRequest, 0, 0, 8 * kKiB)});
    const auto part = [&](u32 first, u32 packets) {
        return aimed(peer.request(kReadRequest, first), peer.target.at(size_t{first} * kKiB), packets * kKiB);
    };

    const auto replies = answers(peer.world, {part(2, 2), part(4, 1), part(5, 3)});

    ASSERT_EQ(opcodes_of(replies), (Numbers{kReadResponseFirst, kReadResponseLast, kReadResponseOnly,
                                            kReadResponseFirst, kReadResponseMiddle, kReadResponseLast}));
    EXPECT_EQ(peer.psns(replies), (Numbers{2, 3, 4, 5, 6, 7}));
    for (size_t i = 0; i < replies.size(); ++i)
        EXPECT_EQ(replies[i].payload, peer.target.bytes((2 + i) * kKiB, kKiB));
    EXPECT_TRUE(answers(peer.world, {part(7, 2)}).empty());
}

TEST_P(EveryFormat, ADuplicateReadCannotReachWhatItsKeyDoesNot)
{
    Responder peer{scene()};
    Region& secret = peer.server.expose(100, HCA_LOCAL_WRITE);
    answers(peer.world, {peer.request(kReadRequest, 0, 0, 100)});

    for (const Packet& reply : answers(peer.world, {aimed(peer.request(kReadRequest, 0), secret.at(), 100)}))
        EXPECT_NE(reply.payload, secret.bytes());
    EXPECT_EQ(peer.server.counter(hca_duplicate_request), 1U);
}

TEST_P(WithAtomics, ADuplicateAtomicWithNoSavedResultIsNotExecuted)
{
    Responder peer{scene()};
    answers(peer.world, {peer.request(kWriteOnly, 0)});
    Packet atomic = peer.request(kFetchAdd, 0);
    atomic.swap_add = 1;

    for (const Packet& reply : answers(peer.world, {atomic}))
        EXPECT_NE(reply.opcode, kAtomicAcknowledge);
    EXPECT_EQ(peer.target.bytes(), peer.before);
}

TEST_P(EveryFormat, ReadsBeyondTheResponderDepthAreAnInvalidRequest)
{
    Responder peer{scene({.max_dest_rd_atomic = 2})};
    peer.server.host.conditions.busy = 1;
    std::vector<Packet> reads;
    for (int psn = 0; psn < 40; ++psn)
        reads.push_back(peer.request(kReadRequest, psn, 0, 8));
    answers(peer.world, reads);

    peer.server.host.conditions.busy = 0;
    peer.run_until_idle();

    ASSERT_FALSE(peer.world.log.empty());
    EXPECT_EQ(peer.world.log.back().syndrome, kNakInvalidRequest);
}

struct Step {
    u8 opcode;
    u32 payload_bytes, length;
};

// In each of these, the last packet breaks a rule.
const std::vector<Step> kInvalidRequests[] = {
    {{kSendMiddle, 1024}},
    {{kSendLast, 8}},
    {{kWriteMiddle, 1024}},
    {{kWriteLast, 8}},
    {{kSendFirst, 1024}, {kSendFirst, 1024}},
    {{kSendFirst, 1024}, {kSendOnly, 8}},
    {{kSendFirst, 1024}, {kWriteLast, 8}},
    {{kSendFirst, 1024}, {kReadRequest, 0, 8}},
    {{kWriteFirst, 1024, 2048}, {kSendLast, 1024}},
    {{kWriteFirst, 1024, 2048}, {kWriteOnly, 8, 8}},
    {{kSendFirst, 1020}},
    {{kSendFirst, 1024}, {kSendMiddle, 512}},
    {{kSendOnly, 1028}},
    {{kWriteOnly, 1028, 1028}},
    {{kWriteOnly, 16, 8}},
    {{kWriteOnly, 8, 16}},
    {{kWriteOnly, 8, 0}},
    {{kWriteFirst, 1024, 1000}},
    {{kWriteFirst, 1024, 1500}, {kWriteMiddle, 1024}},
    {{kWriteFirst, 1024, 1500}, {kWriteLast, 480}},
    {{kWriteFirst, 1024, 1500}, {kWriteLast, 472}},
};

TEST_P(EveryFormat, ARequestWithABadSequenceOrLengthIsInvalid)
{
    for (const std::vector<Step>& steps : kInvalidRequests) {
        SCOPED_TRACE(&steps - kInvalidRequests);
        Responder peer{scene()};
        peer.server.expect(8 * kKiB);
        std::vector<Packet> replies;
        u64 psn = 0;
        for (const Step& step : steps)
            replies = answers(peer.world, {peer.request(step.opcode, psn++, step.payload_bytes, step.length)});

        ASSERT_EQ(peer.psns(replies), Numbers{psn - 1});
        EXPECT_EQ(replies[0].syndrome, kNakInvalidRequest);
        EXPECT_EQ(peer.server.qp.state(), HCA_ERR);
        EXPECT_EQ(peer.target.bytes(steps[0].length), Bytes(peer.before.begin() + steps[0].length, peer.before.end()));
        const auto received = peer.server.recv_cq.poll();
        ASSERT_EQ(received.size(), 1U);
        EXPECT_FALSE(succeeded(received[0]));
        EXPECT_EQ(peer.server.qp.events.size(), received[0].status == HCA_FLUSHED ? 1U : 0U);
    }
}

// SE marks a request as a further part of one READ, which takes no slot of its own.
TEST_P(EveryFormat, EndlessPartsOfOneReadAreAnInvalidRequest)
{
    Responder peer{scene({.max_dest_rd_atomic = 2})};
    peer.server.host.conditions.busy = 1;
    std::vector<Packet> parts;
    for (int psn = 0; psn < 40; ++psn)
        parts.emplace_back(peer.request(kReadRequest, psn, 0, 8)).solicited = psn != 0;
    answers(peer.world, parts);

    peer.server.host.conditions.busy = 0;
    peer.run_until_idle();

    ASSERT_FALSE(peer.world.log.empty());
    EXPECT_EQ(peer.world.log.back().syndrome, kNakInvalidRequest);
    EXPECT_EQ(peer.psns(peer.world.log).back(), peer.world.log.size() - 1) << "an accepted part got no response";
}

TEST_P(EveryFormat, ARequestAboveTwoGibibytesIsRefused)
{
    for (const u8 opcode : {kReadRequest, kWriteFirst}) {
        Responder peer{scene()};
        Region& huge = peer.server.expose(size_t{3} << 30, kAllAccess, Layout::kAliased);
        const Packet request = peer.request(opcode, 0, opcode == kWriteFirst ? 1024 : 0);
        peer.world.inject(aimed(request, huge.at(), (1U << 31) + 1));

        ASSERT_TRUE(peer.world.run_until([&] { return !peer.world.log.empty(); }));
        EXPECT_EQ(peer.world.log[0].syndrome, kNakInvalidRequest);
    }
}

void expect_silent_drop(Responder& peer, const Frame& frame, hca_counter counter)
{
    const u64 counted = peer.server.counter(counter);
    peer.world.inject(frame);

    EXPECT_TRUE(answers(peer.world, {}).empty());
    EXPECT_EQ(peer.server.counter(counter), counted + 1);
    EXPECT_EQ(peer.target.bytes(), peer.before);
    EXPECT_EQ(peer.server.qp.state(), HCA_RTS);
}

TEST_P(EveryFormat, APacketFromAStrangerIsDropped)
{
    for (const bool ipv6 : {false, true}) {
        Responder peer{scene({.ipv6 = ipv6})};
        Packet packet = peer.small_write(0);
        packet.ip.source[15] = 99;
        expect_silent_drop(peer, packet.frame(), hca_rx_drop_wrong_peer);

        packet.ip = {.source = peer.client.host.address(!ipv6), .destination = peer.server.host.address(!ipv6)};
        expect_silent_drop(peer, packet.frame(), hca_rx_drop_wrong_peer);
    }
}

TEST_P(EveryFormat, AWrongPartitionOrVersionIsDropped)
{
    Responder peer{scene()};
    Packet packet = peer.small_write(0);
    packet.pkey = 0x8001;
    expect_silent_drop(peer, packet.frame(), hca_rx_drop_pkey);

    packet = peer.small_write(0);
    packet.version = 1;
    expect_silent_drop(peer, packet.frame(), hca_rx_drop_malformed);
}

TEST_P(EveryFormat, APacketOfAnotherTransportIsDropped)
{
    Responder peer{scene()};
    peer.server.receive(peer.target.sge());

    for (const u8 opcode : {kUc + kWriteOnly, kUc + kSendOnly, kUd + kSendOnly, 0x40 + kSendOnly, 0xa0 + kSendOnly})
        EXPECT_TRUE(answers(peer.world, {peer.request(opcode, 0, 16, 16)}).empty());

    EXPECT_EQ(peer.target.bytes(), peer.before);
    EXPECT_EQ(peer.server.qp.state(), HCA_RTS);
}

TEST_P(EveryFormat, ACorruptPacketWritesNothing)
{
    Responder peer{scene()};
    const Frame good = peer.small_write(0).frame();
    for (size_t at = kBthBytes; at < good.bytes.size(); ++at) {
        Frame frame = good;
        frame.bytes[at] ^= 0x10;
        expect_silent_drop(peer, frame, hca_rx_icrc_errors);
    }

    Frame frame = good;
    ++frame.ip.source_port;
    expect_silent_drop(peer, frame, hca_rx_icrc_errors);
}

TEST_P(EveryFormat, APacketTooShortForItsHeadersIsDropped)
{
    Responder peer{scene()};
    for (size_t length = 1; length < kBthBytes + 16 + kIcrcBytes; ++length) {
        Frame frame = peer.small_write(0).frame();
        frame.bytes.resize(length);
        frame.repair_icrc();
        expect_silent_drop(peer, frame, hca_rx_drop_malformed);
    }

    Frame padded_past_its_start = peer.request(kWriteOnly, 0).frame();
    padded_past_its_start.bytes[1] |= 0x30;
    padded_past_its_start.repair_icrc();
    expect_silent_drop(peer, padded_past_its_start, hca_rx_drop_malformed);
}

TEST_P(EveryFormat, ACongestionNotificationIsCountedAndNothingMore)
{
    Responder peer{scene()};
    Packet notification = carrying(peer.server.qp.forge(kCongestionNotification), Bytes(16));
    notification.congestion = 0x40;
    notification.psn = 0;

    expect_silent_drop(peer, notification.frame(), hca_rp_cnp_ignored);
}

TEST_P(EveryFormat, WhatHardwareAndRoutersSetIsAccepted)
{
    for (const bool ipv6 : {false, true}) {
        Responder peer{scene({.ipv6 = ipv6})};
        Packet packet = peer.small_write(0);
        packet.migrated = true;
        packet.pkey = 0x7fff;
        packet.ip.dont_fragment = ipv6;
        Frame frame = packet.frame();
        frame.ip.traffic_class = 0x6b;
        frame.ip.hop_limit = 3;
        frame.ip.flow_label = 0x12345;
        frame.bytes[4] = 0xc0;
        peer.world.inject(frame);

        const auto replies = answers(peer.world, {});
        ASSERT_EQ(opcodes_of(replies), (Numbers{kCongestionNotification, kAcknowledge}));
        EXPECT_TRUE(!replies[0].migrated && replies[1].migrated) << "a ConnectX sets MigReq in all but CNPs";
        EXPECT_EQ(peer.target.bytes(0, 16), packet.payload);
        EXPECT_EQ(peer.server.counter(hca_np_ecn_marked_roce_packets), 1U);
    }
}

}  // namespace
}  // namespace sim
