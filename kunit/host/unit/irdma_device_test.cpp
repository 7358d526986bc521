// SPDX-License-Identifier: GPL-2.0
// What the irdma provider finds in its rings, and what becomes of garbage in them. The peer is of the rxe format.
#include <set>

#include "kunit/host/unit/irdma_stage.h"

namespace sim::irdma {
namespace {

class IrdmaDevice : public Stage {};

TEST_F(IrdmaDevice, PresentsAnE810WithNoOptionalFeatures)
{
    const auto reply = provider.opening.replied<abi::ContextReply>();
    EXPECT_EQ(reply.hardware_revision, 2);
    EXPECT_EQ(reply.features, 0U);
    EXPECT_EQ(reply.chunk_quanta, 8);
    EXPECT_EQ(qp.reply.capabilities, 7U);
    EXPECT_EQ(qp.reply.send_entries * 8, qp.sends.ring.quanta());
    EXPECT_EQ(qp.qp.caps.max_send_wr, (512U - 258) / 8);
    EXPECT_EQ(qp.qp.caps.max_send_sge, 13U);

    Call old_provider{.reply_room = 16};
    EXPECT_EQ(provider.host.open(old_provider).error, -EINVAL);
}

TEST_F(IrdmaDevice, WqesOfEverySizeCrossChunksAndLaps)
{
    for (u32 round = 0; round < 600; ++round) {
        Sges sges;
        for (u32 part = world.random.between(1, 13); part != 0; --part)
            sges.push_back(local.sge(sges.size() * 7, 7));
        const size_t bytes = sges.size() * 7;
        qp.post(write(sges, remote.at(round)).with_id(round));
        ASSERT_EQ(settled_wr_ids(), Numbers{round});
        ASSERT_EQ(remote.bytes(round, bytes), local.bytes(0, bytes));
    }
    EXPECT_GT(qp.sends.head, 4 * qp.sends.ring.quanta());
}

TEST_F(IrdmaDevice, AnImmediateTakesASecondSlotEvenAcrossTheWrap)
{
    for (u32 round = 0; round < 3 * cq.slots; ++round) {
        qp.receive(local.sge(0, 8), round);
        const bool extended = round % 3 != 0;
        peer.execute(extended ? write(remote.sge(0, 8), local.at()).with_immediate(round) : send(remote.sge(0, 8)));
        const Polled polled = only();
        ASSERT_EQ(polled.wr_id, round);
        ASSERT_EQ(abi::cqe::kOpcode.of(polled.header()), extended ? 0x0bU : 0x04U);
        ASSERT_EQ(polled.words[4], extended ? round : 0);
        ASSERT_EQ(abi::extension::kHasImmediate.set_in(polled.words[7]), extended);
    }
}

TEST_F(IrdmaDevice, ArmingFiresOnceAndHeedsSolicitation)
{
    const auto deliver = [&](const Request& request) {
        qp.receive(local.sge());
        peer.execute(request);
        only();
        return cq.cq.notifications;
    };
    EXPECT_EQ(deliver(send(remote.sge(0, 8))), 0U);
    cq.arm(true);
    EXPECT_EQ(deliver(send(remote.sge(0, 8))), 0U);
    EXPECT_EQ(deliver(send(remote.sge(0, 8)).flagged(HCA_SOLICITED)), 1U);
    EXPECT_EQ(deliver(send(remote.sge(0, 8)).flagged(HCA_SOLICITED)), 1U);
    cq.arm(false);
    EXPECT_EQ(deliver(send(remote.sge(0, 8))), 2U);

    cq.arm(true);
    qp.post(bad_write());
    only();
    EXPECT_EQ(cq.cq.notifications, 3U);
}

TEST_F(IrdmaDevice, TheFailingRequestIsBlamedAndNotAnUnsignalledOneBeforeIt)
{
    qp.post(small_write().with_id(1).unsignalled());
    qp.post(write(Sges(13, local.sge(0, 1)), remote.at()).with_id(2).unsignalled());
    qp.post(bad_write().with_id(3).unsignalled());
    qp.post(small_write().with_id(4).unsignalled());
    const auto polled = settle();
    EXPECT_EQ(wr_ids(polled), (Numbers{3, 4}));
    EXPECT_EQ(minors(polled), (Numbers{abi::kRemoteAccessError, abi::kFlushed}));
    EXPECT_EQ(cq.consumed, 1U);
}

TEST_F(IrdmaDevice, AnEmptyQueueGetsNoFlushEntry)
{
    qp.qp.move_to(HCA_ERR);
    EXPECT_EQ(settled_wr_ids(), Numbers{});
    EXPECT_EQ(cq.consumed, 0U);
}

// Whether or not the device has seen a late post by the time that the provider replays over it.
TEST_F(IrdmaDevice, LatePostsCompleteOnceAndNoEntryFindsItsQueueEmpty)
{
    qp.qp.move_to(HCA_ERR);
    std::multiset<u64> posted, reported;
    const auto collect = [&](size_t most) {
        for (const Polled& polled : cq.poll(most))
            reported.insert(polled.wr_id);
    };
    for (u32 step = 0; step < 3000; ++step) {
        const u32 choice = world.random.below(4);
        if (choice == 0 && qp.sends.posted.size() < 20) {
            qp.post(write(Sges(world.random.between(1, 13), local.sge(0, 1)), remote.at()).with_id(step));
            posted.insert(step);
        } else if (choice == 1 && qp.receives.posted.size() < 7) {
            qp.receive(local.sge(), step);
            posted.insert(step);
        } else if (choice == 2) {
            collect(world.random.between(1, 4));
        }
        if (step % 4 == 0)
            run();
    }
    run();
    collect(100);
    EXPECT_EQ(reported, posted);
    EXPECT_EQ(cq.idle_entries, 0U);
}

TEST_F(IrdmaDevice, AReceivePostedAfterAWholeLapOfReplayIsStillFlushed)
{
    qp.receive(local.sge());
    qp.receive(local.sge());
    qp.qp.move_to(HCA_ERR);
    run();
    for (u32 lap = qp.reply.receive_entries + 3; lap != 0; --lap) {
        ASSERT_EQ(cq.poll(1).size(), 1U);
        qp.receive(local.sge());
    }
    EXPECT_EQ(cq.poll().size(), 2U);
    qp.receive(local.sge(), 77);
    EXPECT_EQ(settled_wr_ids(), Numbers{77});
}

TEST_F(IrdmaDevice, ResetKeepsPositionsAndWithdrawsTheFlushEntry)
{
    qp.post(bad_write().with_id(1));
    run();
    qp.post(small_write().with_id(2));
    ASSERT_EQ(qp.qp.move_to(HCA_RESET), 0);
    ASSERT_EQ(peer.qp.move_to(HCA_RESET), 0);
    connect(qp.qp, peer.qp);

    qp.post(bad_write().with_id(3));
    EXPECT_EQ(settled_wr_ids(), Numbers{3});
}

TEST_F(IrdmaDevice, ADatagramThatFitsGetsTheReceiveThatOneWasTooLongFor)
{
    End sender{peer.host, {.type = HCA_QP_UD}};
    OwnQp& datagrams = provider.create_qp(cq, cq, {.type = HCA_QP_UD});
    connect(datagrams.qp, sender.qp);
    Ah& ah = *peer.host.create_ah(sender.pd, peer.host.av_to(provider.host.address()));
    datagrams.receive(local.sge(0, 140), 2);
    for (const u32 bytes : {101, 100})
        sender.execute(send(sender.expose(bytes).sge()).to(ah.number(), datagrams.qp.number, kQkey));

    const Polled polled = only();
    EXPECT_EQ(polled.wr_id, 2U);
    EXPECT_EQ(polled.words[0], 140U);
    EXPECT_EQ(polled.words[2], u64{datagrams.qp.number} << 32 | sender.qp.number);
    EXPECT_TRUE(abi::cqe::kIpv4.set_in(polled.header()));
}

TEST_F(IrdmaDevice, MalformedSendsFailTheirQpOnly)
{
    using namespace abi::wqe;
    const u64 headers[] = {
        kOpcode(0x3f),
        kOpcode(abi::kNop),
        kOpcode(abi::kSend) | kMoreFragments(15),
        kOpcode(abi::kSend) | kIsInline(1) | kInlineBytes(102),
        kOpcode(abi::kSend) | kIsInline(1) | kInlineBytes(255),
        kOpcode(abi::kRead) | kIsInline(1) | kInlineBytes(8),
        kOpcode(abi::kRead) | kHasImmediate(1),
        kOpcode(abi::kSendInvalidate) | kHasImmediate(1),
        kOpcode(abi::kFastRegister),
        kOpcode(abi::kFastRegister) | kPageSize(3),
    };
    for (const u64 header : headers) {
        OwnQp& victim = connected_qp();
        victim.post({0, 0, 0, header}, 1);
        if (kOpcode.of(header) == abi::kNop)
            victim.post(small_write());
        EXPECT_EQ(only().minor(), abi::kOperationError) << std::hex << header;
        EXPECT_EQ(victim.qp.state(), HCA_ERR);
    }
    expect_still_working();
}

TEST_F(IrdmaDevice, MoreFragmentsThanTheQpTakesAreRefused)
{
    OwnQp& narrow = connected_qp({.caps = {.max_send_wr = 4, .max_recv_wr = 4, .max_send_sge = 2, .max_recv_sge = 2}});
    narrow.post(write(Sges(3, local.sge(0, 1)), remote.at()));
    EXPECT_EQ(only().minor(), abi::kOperationError);

    qp.receive(local.sge());
    qp.receives.header(0) |= abi::wqe::kMoreFragments(15);
    peer.qp.post(send(remote.sge(0, 8)));
    EXPECT_EQ(only().minor(), abi::kOperationError);
}

TEST_F(IrdmaDevice, RandomRingsComeToRest)
{
    for (u32 round = 0; round < 30; ++round) {
        OwnCq& own_cq = provider.create_cq(4);
        OwnQp& victim = provider.create_qp(own_cq, own_cq);
        connect(victim.qp, End{peer.host}.qp);
        world.random.fill({victim.buffer.region.memory->data(), victim.buffer.region.memory->size()});
        victim.sends.header(0) |= abi::kValid(1);
        provider.doorbell = world.random.next();
        run();
        EXPECT_EQ(victim.qp.state(), HCA_ERR);
        const u64 runs = victim.qp.runs;
        EXPECT_FALSE(provider.process.scan());
        EXPECT_EQ(victim.qp.runs, runs);
        victim.qp.destroy();
    }
    expect_still_working();
}

TEST_F(IrdmaDevice, AFullCqOrASenselessConsumerIndexOverflows)
{
    for (const u64 consumer : {u64{0}, u64{4}, ~u64{0}}) {
        OwnCq& small = provider.create_cq(1);
        OwnQp& victim = provider.create_qp(small, small);
        End other{peer.host};
        connect(victim.qp, other.qp);
        small.shadow(abi::kConsumerOffset) = consumer;
        for (u32 count = consumer == 0 ? 4 : 1; count != 0; --count)
            victim.post(write({}, {}));
        run();
        EXPECT_EQ(small.cq.events, Events{HCA_EVENT_CQ_ERROR});
        EXPECT_EQ(small.poll().size(), consumer == 0 ? 3U : 0U);
    }
    expect_still_working();
}

TEST_F(IrdmaDevice, DeregisteringItsRingsFailsAQpOnly)
{
    OwnQp& victim = connected_qp();
    victim.receive(local.sge(), 5);
    ASSERT_EQ(victim.buffer.region.destroy(), 0);
    EXPECT_EQ(settled_wr_ids(), Numbers{5});
    EXPECT_EQ(victim.qp.events, Events{HCA_EVENT_QP_FATAL});
    expect_still_working();
}

TEST_F(IrdmaDevice, DeregisteringItsRingFailsACq)
{
    ASSERT_EQ(cq.buffer.region.destroy(), 0);
    EXPECT_EQ(cq.cq.events, Events{HCA_EVENT_CQ_ERROR});
    qp.post(small_write());
    EXPECT_EQ(settled_wr_ids(), Numbers{});
    EXPECT_EQ(qp.qp.state(), HCA_ERR);
}

TEST_F(IrdmaDevice, TheKeyOfAQueueRegionOpensNothing)
{
    qp.post(write(qp.buffer.region.sge(0, 8), remote.at()));
    EXPECT_EQ(only().minor(), abi::kProtectionError);
}

TEST_F(IrdmaDevice, RegionsMustHoldWhatTheyClaim)
{
    Memory& memory = world.allocate(2 * abi::kPageBytes, Layout::kContiguous);
    EXPECT_EQ(provider.try_register(memory, {.use = abi::kCqRing, .cq_pages = 2}).error, -EINVAL);
    EXPECT_EQ(provider.try_register(memory, {.use = abi::kCqRing}).error, -EINVAL);
    EXPECT_EQ(provider.try_register(memory, {.use = abi::kQpRings, .receive_pages = 1, .send_pages = 0xffff}).error,
              -EINVAL);
    EXPECT_EQ(provider.try_register(memory, {.use = 3, .cq_pages = 1}).error, -EINVAL);
    Memory& unaligned = world.allocate(2 * abi::kPageBytes, Layout::kContiguous, 4);
    EXPECT_EQ(provider.try_register(unaligned, {.use = abi::kCqRing, .cq_pages = 1}).error, -EINVAL);

    u32 accepted = 0;
    while (accepted < 5000 && provider.try_register(memory, {.use = abi::kCqRing, .cq_pages = 1}).error == 0)
        ++accepted;
    EXPECT_EQ(accepted, 1024U);
}

TEST_F(IrdmaDevice, CqsMustFitTheirRegions)
{
    const auto create = [&](u32 slots, u64 ring_error, u64 shadow_error) {
        const u64 ring = provider.register_buffer({.use = abi::kCqRing, .cq_pages = 1}).region.iova;
        Call call = Call::with(abi::CqRequest{ring + ring_error, ring + abi::kPageBytes + shadow_error});
        return provider.host.create_cq(slots, &provider.process, &call).error;
    };
    EXPECT_EQ(create(128, 0, 0), 0);
    EXPECT_EQ(create(129, 0, 0), -EINVAL);
    EXPECT_EQ(create(3, 0, 0), -EINVAL);
    EXPECT_EQ(create(128, 32, 0), -EINVAL);
    EXPECT_EQ(create(128, 0, 8), -EINVAL);
}

TEST_F(IrdmaDevice, QpsMustFitTheirRegions)
{
    const auto create = [&](u64 rings, const hca_qp_caps& caps, hca_qp_type type = HCA_QP_RC) {
        Call call = Call::with(abi::QpRequest{rings, 1});
        return provider.host.create_qp(provider.pd, cq.cq, cq.cq, {.type = type, .caps = caps}, &call).error;
    };
    const auto fresh = [&] {
        return provider.register_buffer({.use = abi::kQpRings, .receive_pages = 1, .send_pages = 4}).region.iova;
    };
    EXPECT_EQ(create(fresh(), {256, 128, 1, 1, 0}), 0);
    const hca_qp_caps refused[] = {{512, 128, 1, 1, 0}, {256, 256, 1, 1, 0},  {255, 128, 1, 1, 0},
                                   {128, 128, 1, 1, 0}, {256, 4, 1, 1, 0},    {256, 1, 1, 13, 0},
                                   {64, 128, 14, 1, 0}, {64, 128, 8, 1, 102}, {1U << 31, 128, 1, 1, 0}};
    for (const hca_qp_caps& caps : refused)
        EXPECT_EQ(create(fresh(), caps), -EINVAL);
    EXPECT_EQ(create(qp.buffer.region.iova, {256, 128, 1, 1, 0}), -EINVAL);
    EXPECT_EQ(create(provider.register_buffer({.use = abi::kCqRing, .cq_pages = 5}).region.iova, {256, 128, 1, 1, 0}),
              -EINVAL);
    EXPECT_EQ(create(fresh(), {256, 128, 1, 1, 0}, HCA_QP_UC), -EOPNOTSUPP);
}

TEST_F(IrdmaDevice, AQpThatFailsToBeCreatedLeavesNothing)
{
    for (u32 step = 0;; ++step) {
        const auto before = kernel().borrowed.rings;
        Region& rings = provider.register_buffer({.use = abi::kQpRings, .receive_pages = 1, .send_pages = 4}).region;
        Call call = Call::with(abi::QpRequest{rings.iova, 1});
        kernel().fail_step(step);
        const int error = provider.host.create_qp(provider.pd, cq.cq, cq.cq, {.caps = {256, 8, 1, 1, 0}}, &call).error;
        ASSERT_EQ(error != 0, kernel().step_failed());
        if (error == 0)
            break;
        rings.destroy();
        EXPECT_EQ(kernel().borrowed.rings, before);
        expect_still_working();
    }
}

}  // namespace
}  // namespace sim::irdma
