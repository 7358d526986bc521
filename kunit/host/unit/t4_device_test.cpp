// SPDX-License-Identifier: GPL-2.0
// What the cxgb4 provider finds in its rings, and what becomes of garbage in them. The peer is of the rxe format.
#include "kunit/host/sim/t4_provider.h"
#include "kunit/host/unit/suite.h"

namespace sim::t4 {
namespace {

constexpr QpOptions kSmall = {
    .caps = {.max_send_wr = 6, .max_recv_wr = 6, .max_send_sge = 17, .max_recv_sge = 4, .max_inline = 280}};

// The parameter is the size of a CQE.
class T4Device : public testing::TestWithParam<u32> {
protected:
    T4Device() { connect(qp.qp, peer.qp); }

    std::vector<RawCqe> settle()
    {
        world.run_until_idle();
        return cq.poll();
    }

    RawCqe only_cqe()
    {
        const auto found = settle();
        EXPECT_EQ(found.size(), 1U);
        return found.empty() ? RawCqe{} : found[0];
    }

    Numbers errors()
    {
        Numbers found;
        for (const RawCqe& cqe : settle())
            found.push_back(cqe.error());
        return found;
    }

    Request small_write() const { return write(local.sge(0, 8), remote.at()); }

    void expect_another_qp_works()
    {
        End other_peer{peer.host};
        MappedQp other = provider.create_qp(cq, cq);
        connect(other.qp, other_peer.qp);
        other.post(write(local.sge(0, 8), other_peer.expose(8).at()));
        EXPECT_EQ(errors(), Numbers{abi::kNoError});
    }

    void expect_left_to_provider()
    {
        EXPECT_EQ(errors(), Numbers{});
        EXPECT_EQ(qp.qp.state(), HCA_ERR);
        EXPECT_EQ(qp.qp.events, Events{HCA_EVENT_QP_FATAL});
        EXPECT_EQ(qp.receives.status().failed, 1);
        EXPECT_EQ(cq.status().failed, 1);
        expect_another_qp_works();
    }

    World world;
    Provider provider{world.add_host({.format = format_named("t4"), .batching = true})};
    End peer{world.add_host({.format = format_named("rxe"), .batching = true})};
    MappedCq cq = provider.create_cq(16, GetParam());
    MappedQp qp = provider.create_qp(cq, cq, kSmall);
    Region& local = provider.expose(8192);
    Region& remote = peer.expose(8192);
};

INSTANTIATE_TEST_SUITE_P(CqeBytes, T4Device, testing::Values(abi::kShortCqeBytes, abi::kLongCqeBytes));

TEST_P(T4Device, NumbersFitTheProvidersTables)
{
    const u64 key = provider.opening.replied<abi::ContextReply>().status_key;
    const auto status = softhca::load_unaligned<abi::DeviceStatus>(provider.process.map(key).data());
    EXPECT_EQ(provider.process.rings[key]->flags, ENV_RING_READ_ONLY);
    EXPECT_EQ(status.doorbells_off, 1);
    EXPECT_EQ(status.first_qpn + status.qpn_count, softhca::kQpnEnd);
    EXPECT_GT(status.first_cq + status.cq_count, provider.host.limits().max_cq);
    EXPECT_EQ(cq.cqe_bytes, GetParam());
    for (int i = 0; i < 100; ++i)
        EXPECT_LT(provider.expose(1).key >> 8, provider.host.limits().max_mr);
}

TEST_P(T4Device, AProcessGetsOnlyRcQps)
{
    for (const hca_qp_type type : {HCA_QP_UD, HCA_QP_UC, HCA_QP_GSI}) {
        Call call;
        EXPECT_EQ(provider.host.create_qp(provider.pd, cq.cq, cq.cq, {.type = type}, &call).error, -EOPNOTSUPP);
    }
}

TEST_P(T4Device, WqesOfEveryLengthWrapAndGenerationsAlternate)
{
    for (u32 i = 0; i < 3 * cq.entries; ++i) {
        const u32 length = i % 2 == 0 ? 1 + i * 7 % 280 : 1 + i % 17;
        Sges bytes;
        for (u32 offset = 0; offset < length && i % 2 != 0; ++offset)
            bytes.push_back(local.sge(i + offset, 1));
        qp.post(i % 2 == 0 ? write(local.sge(i, length), remote.at()).flagged(HCA_INLINE) : write(bytes, remote.at()));

        const RawCqe cqe = only_cqe();
        ASSERT_EQ(cqe.header, qp.qp.number << 12 | 0x10);
        ASSERT_EQ(cqe.send.index, i % qp.sends.entries);
        ASSERT_EQ(remote.bytes(0, length), local.bytes(i, length));
    }
}

TEST_P(T4Device, ReceivesCountTheirMsnsFromOne)
{
    for (u32 msn = 1; msn <= 20; ++msn) {
        qp.receive({local.sge(0, 1), local.sge(1, 1), local.sge(2, 1), local.sge(3, 100)});
        peer.qp.post(send(remote.sge(msn, msn)).flagged(HCA_SOLICITED));
        const RawCqe cqe = only_cqe();
        EXPECT_EQ(cqe.header, qp.qp.number << 12 | abi::kSend);
        EXPECT_EQ(cqe.msn, msn);
        EXPECT_EQ(cqe.length, msn);
        EXPECT_EQ(local.bytes(0, msn), remote.bytes(msn, msn));
    }
}

TEST_P(T4Device, AWriteDeliversItsImmediateInWireOrder)
{
    qp.receive({});
    peer.qp.post(write(remote.sge(0, 30), local.at()).with_immediate(0x0102'0304));
    const RawCqe cqe = only_cqe();
    EXPECT_EQ(cqe.opcode(), abi::kWriteImmediate);
    EXPECT_EQ(cqe.length, 30U);
    EXPECT_EQ(softhca::load_unaligned<softhca::Be32>(&cqe.immediate), 0x0102'0304U);
}

TEST_P(T4Device, EveryReadShowsAsAResponseAndOtherUnsignalledWorkDoesNot)
{
    qp.post(small_write().unsignalled());
    qp.post(read(local.sge(100, 3000), remote.at(100)).unsignalled());
    const RawCqe cqe = only_cqe();
    EXPECT_EQ(cqe.header, qp.qp.number << 12 | abi::kReadResponse);
    EXPECT_NE(cqe.key, abi::kUnsolicitedKey);
    EXPECT_EQ(local.bytes(100, 3000), remote.bytes(100, 3000));
}

TEST_P(T4Device, AFailedReadNamesItsRequest)
{
    qp.post(small_write().unsignalled());
    qp.post(read(local.sge(0, 8), {remote.iova, next_key(remote.key)}));
    const RawCqe cqe = only_cqe();
    EXPECT_TRUE(cqe.from_send_queue());
    EXPECT_EQ(cqe.opcode(), abi::kRead);
    EXPECT_EQ(cqe.error(), abi::kBadKey);
    EXPECT_EQ(cqe.send.index, 1);
}

TEST_P(T4Device, APeerIsRefusedWhatT4CannotExpress)
{
    const Bytes before = local.bytes();
    for (const Request& request :
         {send(remote.sge(0, 8)).with_immediate(1), fetch_add(remote.sge(0, 8), local.at(), 1)}) {
        End asker{peer.host};
        MappedQp asked = provider.create_qp(cq, cq);
        connect(asked.qp, asker.qp);
        asked.receive(local.sge());
        Request own = request;
        own.sges = asker.expose(8).sge();
        EXPECT_EQ(asker.execute(own).status, HCA_REMOTE_INVALID_REQUEST);
        EXPECT_EQ(errors(), Numbers{abi::kFlushed});
    }
    EXPECT_EQ(local.bytes(), before);
}

TEST_P(T4Device, AnArmIsGoodForOneEvent)
{
    const auto events_after_a_write = [&] {
        qp.post(small_write());
        only_cqe();
        return cq.cq.notifications;
    };
    EXPECT_EQ(events_after_a_write(), 0U);
    cq.store_arm_word(abi::kArmRequest);
    EXPECT_EQ(events_after_a_write(), 1U);
    EXPECT_EQ(events_after_a_write(), 1U);

    // Credits that came after an arm look the same as these.
    cq.store_arm_word(abi::kArmKindMask | 4);
    EXPECT_EQ(events_after_a_write(), 2U);

    cq.store_arm_word(abi::kArmRequest | abi::kArmSolicitedOnly);
    EXPECT_EQ(events_after_a_write(), 2U);
    qp.receive(local.sge());
    peer.execute(send(remote.sge(0, 1)).flagged(HCA_SOLICITED));
    EXPECT_EQ(cq.cq.notifications, 3U);
}

TEST_P(T4Device, AFlushIsOneCqeForEachRequestAndRaisesNoFlag)
{
    peer.host.link.down = true;
    qp.post(small_write().unsignalled());
    qp.post(read(local.sge(0, 8), remote.at()));
    qp.receive(local.sge());
    ASSERT_EQ(qp.qp.move_to(HCA_ERR), 0);
    EXPECT_EQ(errors(), Numbers(3, abi::kFlushed));

    qp.receive(local.sge());
    EXPECT_FALSE(only_cqe().from_send_queue());
    qp.post(small_write());
    EXPECT_EQ(only_cqe().send.index, 2);
    EXPECT_EQ(qp.receives.status().failed + cq.status().failed, 0);
}

TEST_P(T4Device, AResetRewindsWhatTheProviderRewinds)
{
    qp.post(small_write());
    qp.receive(local.sge());
    qp.receive(local.sge());
    peer.execute(send({}));
    EXPECT_EQ(settle().size(), 2U);

    ASSERT_EQ(qp.qp.move_to(HCA_RESET), 0);
    ASSERT_EQ(peer.qp.move_to(HCA_RESET), 0);
    qp.sends.slot = qp.sends.index = qp.receives.index = 0;
    connect(qp.qp, peer.qp);

    qp.receive(local.sge(500, 8));
    peer.execute(send(remote.sge(8, 8)));
    EXPECT_EQ(only_cqe().msn, 2U);
    EXPECT_EQ(local.bytes(500, 8), remote.bytes(8, 8));
    qp.post(small_write());
    EXPECT_EQ(only_cqe().send.index, 0);
}

TEST_P(T4Device, AFullCqOverflowsWithoutTouchingTheLastEntryConsumed)
{
    for (u32 i = 0; i <= cq.cq.entries; ++i) {
        EXPECT_EQ(cq.cq.events, Events{});
        qp.post(small_write());
        world.run_until_idle();
    }
    EXPECT_EQ(cq.cq.events, Events{HCA_EVENT_CQ_ERROR});
    EXPECT_EQ(cq.poll().size(), cq.entries - 1);
}

TEST_P(T4Device, AConsumerIndexOutOfRangeFailsTheCq)
{
    for (u32 i = 0; i < cq.entries; ++i) {
        qp.post(small_write());
        settle();
        cq.status().consumer = 0xffff;
    }
    EXPECT_EQ(cq.cq.events, Events{HCA_EVENT_CQ_ERROR});
}

TEST_P(T4Device, SrqReceivesNameTheirEntry)
{
    MappedSrq srq = provider.create_srq(3);
    MappedQp sharer = provider.create_qp(cq, cq, {.srq = &srq.srq});
    End sender{peer.host};
    connect(sharer.qp, sender.qp);

    for (u32 i = 0; i < 10; ++i) {
        srq.receive(local.sge());
        sender.execute(send({}));
        const RawCqe cqe = only_cqe();
        EXPECT_EQ(cqe.srq_entry - srq.reply.first_entry, i % 4);
        EXPECT_EQ(cqe.msn, i + 1);
    }

    srq.queue.status().next_slot = 0xffff;
    sender.qp.post(send({}));
    EXPECT_EQ(errors(), Numbers{});
    EXPECT_EQ(sharer.qp.state(), HCA_ERR);
    EXPECT_EQ(qp.qp.state(), HCA_RTS);
}

TEST_P(T4Device, TheFlagsNameTheSrqEntryThatALostQpHeld)
{
    MappedSrq srq = provider.create_srq(3);
    MappedQp sharer = provider.create_qp(cq, cq, {.srq = &srq.srq});
    End sender{peer.host};
    connect(sharer.qp, sender.qp);
    srq.receive(local.sge());
    provider.host.link.filter = [seen = 0](Packet&) mutable { return Fate{.drop = ++seen > 1}; };
    sender.execute(send(sender.expose(3000).sge()));

    EXPECT_EQ(sharer.ring_sends(1000), -EINVAL);
    EXPECT_EQ(errors(), Numbers{});
    EXPECT_EQ(sharer.sends.status().held_srq_entry, srq.reply.first_entry);
    EXPECT_EQ(sharer.sends.status().failed, 1);
}

TEST_P(T4Device, AMalformedWqeFailsAsItsOwnRequest)
{
    struct Damage {
        Request request;
        size_t offset;
        u8 value;
    };
    const Damage damages[] = {
        {small_write(), offsetof(abi::WqeHeader, opcode), 0x77},
        {small_write(), offsetof(abi::WqeHeader, opcode), abi::kFastRegisterWqe},
        {small_write(), offsetof(abi::WqeHeader, opcode), abi::kInvalidateWqe},
        {small_write(), offsetof(abi::WqeHeader, units), 2},
        {small_write(), 32 + offsetof(abi::DataHeader, kind), 0x82},
        {small_write(), 32 + offsetof(abi::DataHeader, sge_count), 0xff},
        {small_write(), 32 + offsetof(abi::DataHeader, sge_count) + 1, 2},
        {small_write().flagged(HCA_INLINE), 32 + offsetof(abi::DataHeader, inline_bytes) + 3, 9},
        {send({}), offsetof(abi::SendWqe, variant) + 3, abi::kTerminate},
        {read(local.sge(0, 8), remote.at()), offsetof(abi::WqeHeader, units), 2},
        {read(local.sge(0, 8), remote.at()), offsetof(abi::WqeHeader, flags), abi::kReadInvalidates},
    };
    for (const Damage& damage : damages) {
        MappedQp victim = provider.create_qp(cq, cq);
        connect(victim.qp, End{peer.host}.qp);
        Wqe wqe = wqe_for(damage.request);
        wqe.bytes[damage.offset] = damage.value;
        victim.post(wqe);
        EXPECT_EQ(errors(), Numbers{abi::kBadOpcode}) << "damage " << &damage - damages;
    }
    EXPECT_EQ(cq.status().failed, 0);
    expect_another_qp_works();
}

TEST_P(T4Device, AMalformedReceiveFailsWhenAMessageTakesIt)
{
    Wqe wqe = receive_wqe(local.sge());
    wqe.bytes[sizeof(abi::WqeHeader) + offsetof(abi::DataHeader, sge_count) + 1] = 5;
    qp.ring_receives(qp.receives.put(wqe));
    EXPECT_NE(peer.execute(send(remote.sge(0, 8))).status, HCA_SUCCESS);
    EXPECT_EQ(errors(), Numbers{abi::kBadOpcode});
}

TEST_P(T4Device, ADoorbellForEmptySlotsLeavesTheFlushToTheProvider)
{
    qp.receive(local.sge());
    qp.ring_sends(3);
    expect_left_to_provider();
}

TEST_P(T4Device, SoDoesADoorbellForMoreThanTheRing)
{
    EXPECT_EQ(qp.ring_receives(qp.receives.slots + 1), -EINVAL);
    expect_left_to_provider();
}

TEST_P(T4Device, SoDoesADoorbellForPartOfAWqe)
{
    qp.ring_sends(qp.sends.put(wqe_for(write(local.sge(0, 200), remote.at()).flagged(HCA_INLINE))) - 1);
    expect_left_to_provider();
}

TEST_P(T4Device, SoDoesAWqeThatIsTooLong)
{
    Wqe wqe = wqe_for(small_write());
    wqe.bytes[offsetof(abi::WqeHeader, units)] = 21;
    qp.ring_sends(qp.sends.put(wqe) + 1);
    expect_left_to_provider();
}

TEST_P(T4Device, SoDoesAWqeWithAnotherIndex)
{
    qp.sends.index = 3;
    qp.post(small_write());
    expect_left_to_provider();
}

}  // namespace
}  // namespace sim::t4
