// SPDX-License-Identifier: GPL-2.0
// Keys, PDs, rights and ranges are checked at both ends, and an error flushes what follows it in order.
#include "kunit/host/unit/suite.h"

namespace sim {
namespace {

constexpr u32 kLength = 3000;

// Ways for a reference to memory to be wrong.
enum Flaw { kKeyByte, kKeyIndex, kKeyZero, kOtherPd, kDeregistered, kNoRight, kBefore, kPastEnd, kWraps, kFlaws };

struct Flawed {
    Flawed(End& end, int flaw, u32 right)
        : region(end.expose(kLength, flaw != kNoRight           ? kAllAccess
                                     : right == HCA_LOCAL_WRITE ? u32{HCA_REMOTE_READ}
                                                                : kAllAccess & ~right)),
          before(region.bytes()), sge(region.sge())
    {
        if (flaw == kOtherPd)
            sge.key = end.host.register_memory(*end.host.create_pd(), *region.memory)->key;
        if (flaw == kDeregistered)
            require(region.destroy() == 0, "a region could not be destroyed");
        sge.key = flaw == kKeyZero ? 0 : sge.key ^ (flaw == kKeyByte ? 1 : flaw == kKeyIndex ? 0x8000'0000 : 0);
        sge.address = flaw == kWraps ? ~u64{0} - 100 : sge.address + (flaw == kPastEnd) - (flaw == kBefore);
    }

    Remote remote() const { return {sge.address, sge.key}; }

    Region& region;
    Bytes before;
    hca_sge sge;
};

// Posts `request`, unsignalled, between two good ones, and returns its status.
u8 status_amid_good_work(Pair& pair, Request request)
{
    pair.client.receive({}, 7);
    pair.client.qp.post(write({}, {}).with_id(1));
    pair.client.qp.post(request.unsignalled().with_id(2));
    pair.client.qp.post(write({}, {}).unsignalled().with_id(3));
    pair.run_until_idle();

    const auto completions = pair.client.send_cq.poll();
    EXPECT_EQ(wr_ids_of(completions), (Numbers{1, 2, 3}));
    if (completions.size() != 3)
        return Cq::kNoCompletion;
    EXPECT_TRUE(succeeded(completions[0]));
    EXPECT_EQ(completions[2].status, HCA_FLUSHED);
    EXPECT_EQ(statuses_of(pair.client.recv_cq.poll()), Numbers{HCA_FLUSHED});
    EXPECT_EQ(pair.client.qp.state(), HCA_ERR);
    return completions[1].status;
}

void expect_access_error(Pair& pair, const Request& request)
{
    EXPECT_EQ(status_amid_good_work(pair, request), HCA_REMOTE_ACCESS_ERROR);
    EXPECT_EQ(pair.server.qp.state(), HCA_ERR);
    EXPECT_EQ(pair.server.qp.events, Events{HCA_EVENT_QP_ACCESS_ERROR});
    EXPECT_EQ(pair.server.counter(hca_resp_remote_access_errors), 1U);
    EXPECT_EQ(pair.client.counter(hca_req_remote_access_errors), 1U);
}

TEST_P(EveryFormat, AFlawedWriteTargetIsAnAccessErrorAndStaysUntouched)
{
    for (int flaw = 0; flaw < kFlaws; ++flaw) {
        SCOPED_TRACE(flaw);
        Pair pair{format()};
        const Flawed target{pair.server, flaw, HCA_REMOTE_WRITE};
        expect_access_error(pair, write(pair.client.expose(kLength).sge(), target.remote()));
        EXPECT_EQ(target.region.bytes(), target.before);
    }
}

TEST_P(EveryFormat, AFlawedReadSourceIsAnAccessErrorAndGivesNothingAway)
{
    for (int flaw = 0; flaw < kFlaws; ++flaw) {
        SCOPED_TRACE(flaw);
        Pair pair{format()};
        const Flawed source{pair.server, flaw, HCA_REMOTE_READ};
        expect_access_error(pair, read(pair.client.expose(kLength).sge(), source.remote()));
        for (const Packet& packet : pair.world.sent_by(pair.server.host))
            EXPECT_EQ(packet.opcode, kAcknowledge);
    }
}

TEST_P(WithAtomics, AFlawedAtomicTargetIsAnAccessError)
{
    for (const int flaw : {kKeyByte, kKeyIndex, kOtherPd, kDeregistered, kNoRight}) {
        SCOPED_TRACE(flaw);
        Pair pair{format()};
        const Flawed target{pair.server, flaw, HCA_REMOTE_ATOMIC};
        expect_access_error(pair, fetch_add(pair.client.expose(8).sge(), target.remote(), 1));
        EXPECT_EQ(target.region.bytes(), target.before);
    }
}

TEST_P(EveryFormat, AFlawedGatherIsAProtectionErrorAndTheMessageNeverCompletes)
{
    for (int flaw = 0; flaw < kFlaws; ++flaw) {
        if (flaw == kNoRight)
            continue;  // Local reading needs none.
        SCOPED_TRACE(flaw);
        Pair pair{format()};
        const Flawed source{pair.client, flaw, 0};
        pair.server.expect(2 * kLength);

        const Request request = send({pair.client.expose(100).sge(), source.sge});
        EXPECT_EQ(status_amid_good_work(pair, request), HCA_LOCAL_PROTECTION_ERROR);
        EXPECT_TRUE(pair.server.recv_cq.poll().empty());
        EXPECT_EQ(pair.server.qp.state(), HCA_RTS);
    }
}

TEST_P(EveryFormat, AFlawedReadDestinationIsAProtectionError)
{
    for (int flaw = 0; flaw < kFlaws; ++flaw) {
        SCOPED_TRACE(flaw);
        Pair pair{format()};
        const Flawed local{pair.client, flaw, HCA_LOCAL_WRITE};

        const Request request = read(local.sge, pair.server.expose(kLength).at());
        EXPECT_EQ(status_amid_good_work(pair, request), HCA_LOCAL_PROTECTION_ERROR);
        EXPECT_TRUE(flaw == kPastEnd || local.region.bytes() == local.before);
    }
}

TEST_P(EveryFormat, AFlawedReceiveIsAProtectionErrorThereAndAnOperationErrorHere)
{
    for (int flaw = 0; flaw < kFlaws; ++flaw) {
        SCOPED_TRACE(flaw);
        Pair pair{format()};
        const Flawed inbox{pair.server, flaw, HCA_LOCAL_WRITE};
        pair.server.receive(inbox.sge, 1);
        pair.server.expect(kLength, 2);

        EXPECT_EQ(status_amid_good_work(pair, send(pair.client.expose(kLength).sge())), HCA_REMOTE_OPERATION_ERROR);
        const auto received = pair.server.recv_cq.poll();
        EXPECT_EQ(wr_ids_of(received), (Numbers{1, 2}));
        EXPECT_EQ(statuses_of(received), (Numbers{HCA_LOCAL_PROTECTION_ERROR, HCA_FLUSHED}));
        EXPECT_EQ(pair.server.qp.events, Events{});
        EXPECT_TRUE(flaw == kPastEnd || inbox.region.bytes() == inbox.before);
    }
}

TEST_P(EveryFormat, AReceiveThatIsTooSmallIsALengthErrorThereAndAnInvalidRequestHere)
{
    for (const u32 room : {0U, 1024U, kLength - 1}) {
        Pair pair{format()};
        Region& inbox = pair.server.expose(kLength);
        const Bytes beyond = inbox.bytes(room);
        pair.server.receive(inbox.sge(0, room));

        EXPECT_EQ(status_amid_good_work(pair, send(pair.client.expose(kLength).sge())), HCA_REMOTE_INVALID_REQUEST);
        EXPECT_EQ(statuses_of(pair.server.recv_cq.poll()), Numbers{HCA_LOCAL_LENGTH_ERROR});
        EXPECT_EQ(pair.server.qp.state(), HCA_ERR);
        EXPECT_EQ(inbox.bytes(room), beyond);
    }
}

TEST_P(EveryFormat, TheQpsOwnAccessFlagsAreEnforced)
{
    for (const u32 right : {HCA_REMOTE_WRITE, HCA_REMOTE_READ, HCA_REMOTE_ATOMIC}) {
        if (right == HCA_REMOTE_ATOMIC && !traits().atomics)
            continue;
        Pair pair{scene({.access = kRemoteAccess & ~right})};
        const hca_sge local = pair.client.expose(8).sge();
        Region& target = pair.server.expose_word(5);

        const hca_wc wc = pair.client.execute(right == HCA_REMOTE_WRITE  ? write(local, target.at())
                                              : right == HCA_REMOTE_READ ? read(local, target.at())
                                                                         : fetch_add(local, target.at(), 1));

        // The specification calls this an invalid request; much hardware says access error.
        EXPECT_TRUE(wc.status == HCA_REMOTE_INVALID_REQUEST || wc.status == HCA_REMOTE_ACCESS_ERROR) << +wc.status;
        EXPECT_EQ(target.word(), 5U);
    }
}

TEST_P(EveryFormat, AnEarlierReadFinishesBeforeALaterRequestFails)
{
    for (const bool local_fault : {false, true}) {
        Pair pair{format()};
        pair.server.host.conditions.send_budget = 1;
        Region& local = pair.client.expose(20'000);
        Region& remote = pair.server.expose(20'000);

        pair.client.qp.post(read(local.sge(), remote.at()));
        pair.client.qp.post(local_fault ? write(hca_sge{0, 8, 0}, remote.at()) : write(local.sge(0, 8), {0, 0}));
        pair.run_until_idle();

        const u64 failure = local_fault ? HCA_LOCAL_PROTECTION_ERROR : HCA_REMOTE_ACCESS_ERROR;
        EXPECT_EQ(statuses_of(pair.client.send_cq.poll()), (Numbers{HCA_SUCCESS, failure}));
        EXPECT_EQ(local.bytes(), remote.bytes());
    }
}

TEST_P(EveryFormat, EarlierWorkIsStillRetriedWhenALaterRequestHasALocalError)
{
    Pair pair{format()};
    pair.to_server.drop_next(kWriteOnly);

    EXPECT_EQ(status_amid_good_work(pair, send(hca_sge{0, 8, 0})), HCA_LOCAL_PROTECTION_ERROR);
}

TEST_P(EveryFormat, NothingRunsAfterAFailedRequest)
{
    Pair pair{format()};
    Region& source = pair.client.expose(8);
    Region& target = pair.server.expose_word(5);

    pair.client.qp.post(write(source.sge(), {0, 0}));
    pair.client.qp.post(write(source.sge(), target.at()));
    pair.run_until_idle();

    EXPECT_EQ(target.word(), 5U);
}

TEST_P(EveryFormat, ARegionRemovedInMidTransferIsNeverTouchedAgain)
{
    for (int turn = 0; turn < 4; ++turn) {
        const bool writing = turn % 2 == 0, remote_goes = turn < 2;
        SCOPED_TRACE(turn);
        Pair pair{format()};
        pair.to_server.bytes_per_second = pair.to_client.bytes_per_second = 1'000'000'000;
        pair.client.host.conditions.send_budget = pair.server.host.conditions.send_budget = 1;
        Region& local = pair.client.expose(200 * kKiB);
        Region& remote = pair.server.expose(200 * kKiB);
        pair.client.qp.post(writing ? write(local.sge(), remote.at()) : read(local.sge(), remote.at()));
        pair.world.run_for(18 * kMicrosecond);

        Region& victim = remote_goes ? remote : local;
        ASSERT_EQ(victim.destroy(), 0);
        const Bytes secret(200 * kKiB, 0x5e);
        victim.memory->store(0, secret);

        EXPECT_EQ(pair.client.send_cq.await().status,
                  remote_goes ? HCA_REMOTE_ACCESS_ERROR : HCA_LOCAL_PROTECTION_ERROR);
        pair.run_until_idle();
        EXPECT_EQ(victim.bytes(), secret);
        for (const Packet& packet : pair.world.log)
            ASSERT_NE(packet.payload, Bytes(1024, 0x5e));
    }
}

TEST_P(EveryFormat, AMaxRdAtomicOfZeroCountsAsOne)
{
    Pair pair{scene({.max_rd_atomic = 0, .max_dest_rd_atomic = 1})};

    EXPECT_TRUE(succeeded(pair.client.execute(read(pair.client.expose(8).sge(), pair.server.expose(8).at()))));
}

TEST_P(EveryFormat, AMaxDestRdAtomicOfZeroRefusesReadsOfAnySizeAndAtomics)
{
    for (const u32 bytes : {0U, 8U, kLength, kMiB}) {
        Pair pair{Scene{.format = format(), .tid = true, .tid_always = true, .connection = {.max_dest_rd_atomic = 0}}};
        const hca_sge local = pair.client.expose(kMiB).sge(0, bytes);
        const Remote remote = pair.server.expose(kMiB).at();
        EXPECT_TRUE(succeeded(pair.client.execute(write(local, remote))));

        const Request request = bytes == 8 && traits().atomics ? fetch_add(local, remote, 1) : read(local, remote);
        EXPECT_EQ(pair.client.execute(request).status, HCA_REMOTE_INVALID_REQUEST) << bytes;
        EXPECT_EQ(pair.server.qp.events, Events{HCA_EVENT_QP_REQUEST_ERROR});
    }
}

TEST_P(EveryFormat, TheInlineFlagMeansNothingOnReadsAndAtomics)
{
    Pair pair{format()};
    for (const u32 bytes : {8U, kLength}) {
        const Region& local = pair.client.expose(bytes);
        const Region& remote = pair.server.expose(bytes);
        EXPECT_TRUE(succeeded(pair.client.execute(read(local.sge(), remote.at()).flagged(HCA_INLINE))));
        EXPECT_EQ(local.bytes(), remote.bytes());
    }
    if (traits().atomics) {
        const Region& original = pair.client.expose_word(0);
        const Remote counter = pair.server.expose_word(5).at();
        EXPECT_TRUE(succeeded(pair.client.execute(fetch_add(original.sge(), counter, 1).flagged(HCA_INLINE))));
        EXPECT_EQ(original.word(), 5U);
    }
}

// The message's own receive has `status`, the next is flushed, and no event repeats the news.
void expect_receive_to_fail(Pair& pair, u64 status)
{
    pair.run_until_idle();
    EXPECT_EQ(statuses_of(pair.server.recv_cq.poll()), (Numbers{status, HCA_FLUSHED}));
    EXPECT_EQ(pair.server.qp.events, Events{});
}

TEST_P(EveryFormat, ASendThatInvalidatesABadKeyFailsItsReceive)
{
    for (const int flaw : {kKeyIndex, kKeyZero, kOtherPd, kDeregistered}) {
        Pair pair{format()};
        pair.server.expect(kLength);
        pair.server.expect(kLength);
        const u32 key = Flawed{pair.server, flaw, 0}.sge.key;
        EXPECT_EQ(status_amid_good_work(pair, send(pair.client.expose(kLength).sge()).invalidating(key)),
                  HCA_REMOTE_ACCESS_ERROR);
        expect_receive_to_fail(pair, HCA_REMOTE_INVALID_REQUEST);
    }
}

TEST_P(EveryFormat, AWriteWithImmediateToABadKeyFailsItsReceive)
{
    Pair pair{format()};
    pair.server.receive({});
    pair.server.receive({});
    EXPECT_EQ(status_amid_good_work(pair, write(pair.client.expose(8).sge(), {0, 0}).with_immediate(1)),
              HCA_REMOTE_ACCESS_ERROR);
    expect_receive_to_fail(pair, HCA_LOCAL_ACCESS_ERROR);
}

TEST_P(EveryFormat, ABadPacketInMidSendFailsItsReceive)
{
    Pair pair{format()};
    pair.server.expect(kLength);
    pair.server.expect(kLength);
    answers(pair.world, {carrying(pair.server.qp.forge(kSendFirst), Bytes(1024)),
                         carrying(pair.server.qp.forge(kSendFirst, 1), Bytes(1024))});
    expect_receive_to_fail(pair, HCA_REMOTE_INVALID_REQUEST);
}

TEST_P(EveryFormat, AKernelConsumerCannotPostWhatOnlyAProcessCan)
{
    Pair pair{format()};
    const Region& region = pair.client.expose_word(0);
    for (const Request& request :
         {bind_window(1, region.at(), 8, 0), flush({}, 8, 1, 0), atomic_write(region.sge(), {})})
        EXPECT_EQ(pair.client.qp.try_post(request), -EINVAL);
}

TEST_P(EveryFormat, AQpRefusesTheCqsOfAnotherKindOfOwner)
{
    Pair pair{of_processes()};
    End kernel{pair.client.host};
    EXPECT_EQ(kernel.host.create_qp(kernel.pd, pair.client.send_cq, kernel.recv_cq).error, -EINVAL);
    EXPECT_EQ(kernel.host.create_qp(pair.client.pd, pair.client.send_cq, kernel.recv_cq).error, -EINVAL);
}

TEST_P(EveryFormat, AChainStopsAtItsFirstBadRequestAndTheRestRuns)
{
    Pair pair{format()};
    Request unknown = write({}, {});
    unknown.work.operation = 77;
    const Request chain[] = {write({}, {}).with_id(1), write({}, {}).with_id(2), unknown, write({}, {}).with_id(4)};

    size_t accepted = 0;
    EXPECT_EQ(pair.client.qp.try_post_chain(chain, &accepted), -EINVAL);
    pair.run_until_idle();

    EXPECT_EQ(accepted, 2U);
    EXPECT_EQ(wr_ids_of(pair.client.send_cq.poll()), (Numbers{1, 2}));
    EXPECT_EQ(pair.client.qp.state(), HCA_RTS);
}

}  // namespace
}  // namespace sim
