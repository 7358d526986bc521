// SPDX-License-Identifier: GPL-2.0
// The RC requester, faced with hand-made responses: stale, premature, negative and malformed.
#include "kunit/host/unit/suite.h"

namespace sim {
namespace {

// A client whose peer is the test.
struct Requester : Pair {
    explicit Requester(const Scene& scene) : Pair(scene), local(client.expose(4 * kKiB)) { to_server.down = true; }

    // They are with_id with their positions, and sent.
    void post(std::vector<Request> requests)
    {
        u64 wr_id = 0;
        for (Request& request : requests)
            client.qp.post(request.with_id(wr_id++));
        answers(world, {});
    }
    void post_writes(size_t count) { post(std::vector<Request>(count, write(local.sge(0, 8), {}))); }

    Packet ack(int psn, u8 syndrome = kAck) const
    {
        Packet packet = client.qp.forge(kAcknowledge, psn);
        packet.syndrome = syndrome;
        return packet;
    }
    Packet response(u8 opcode, int psn, u32 bytes)
    {
        return carrying(client.qp.forge(opcode, psn), world.random.bytes(bytes));
    }
    Numbers resent_after(const std::vector<Packet>& packets)
    {
        return psns_of(answers(world, packets), client.qp.first_psn);
    }
    Numbers completed() { return wr_ids_of(client.send_cq.poll()); }

    Region& local;
};

TEST_P(EveryFormat, NothingCompletesBeforeItsLastPacketIsAcknowledged)
{
    Requester peer{scene()};
    peer.post({write(peer.local.sge(0, 8), {}), write(peer.local.sge(), {})});
    EXPECT_EQ(peer.completed(), Numbers{});

    answers(peer.world, {peer.ack(3)});
    EXPECT_EQ(peer.completed(), Numbers{0});
    answers(peer.world, {peer.ack(4)});
    EXPECT_EQ(peer.completed(), Numbers{1});
}

TEST_P(EveryFormat, AcksMayCarryCreditCounts)
{
    Requester peer{scene()};
    peer.post_writes(3);

    answers(peer.world, {peer.ack(0, 0), peer.ack(1, 5), peer.ack(2, 0x1e)});

    EXPECT_EQ(statuses_of(peer.client.send_cq.poll()), Numbers(3, HCA_SUCCESS));
}

TEST_P(EveryFormat, ResponsesOutsideTheWindowAreIgnored)
{
    for (const u8 syndrome : {kAck, kRnrNak, kNakSequence, kNakRemoteAccess}) {
        Requester peer{scene()};
        peer.post_writes(3);
        answers(peer.world, {peer.ack(0)});

        for (const int psn : {-1000, -1, 0, 4, 1 << 22})
            EXPECT_EQ(peer.resent_after({peer.ack(psn, syndrome)}), Numbers{}) << +syndrome << " at " << psn;

        EXPECT_EQ(peer.completed(), Numbers{0});
        EXPECT_EQ(peer.client.qp.state(), HCA_RTS);
    }
}

TEST_P(EveryFormat, ResponsesToAnIdleQpAreIgnored)
{
    Requester peer{scene()};

    EXPECT_EQ(peer.resent_after({peer.ack(0), peer.ack(0, kNakRemoteAccess), peer.ack(0, kRnrNak),
                                 peer.response(kReadResponseOnly, 0, 8), peer.response(kAtomicAcknowledge, 0, 0)}),
              Numbers{});

    EXPECT_EQ(peer.completed(), Numbers{});
    EXPECT_EQ(peer.client.qp.state(), HCA_RTS);
}

TEST_P(EveryFormat, ASequenceNakAcknowledgesWhatCameBefore)
{
    Requester peer{scene()};
    peer.post_writes(4);

    EXPECT_EQ(peer.resent_after({peer.ack(2, kNakSequence)}), (Numbers{2, 3}));
    EXPECT_EQ(peer.completed(), (Numbers{0, 1}));
}

TEST_P(EveryFormat, SequenceNaksWithoutProgressEndInRetryExceeded)
{
    Requester peer{scene({.retry_cnt = 2})};
    peer.post_writes(2);
    peer.to_server.filter = [&](Packet&) {
        peer.world.inject(peer.ack(0, kNakSequence));
        return Fate{};
    };
    peer.world.inject(peer.ack(0, kNakSequence));

    EXPECT_EQ(peer.client.send_cq.await().status, HCA_RETRY_EXCEEDED);
    EXPECT_LE(peer.world.log.size(), 4U);
}

TEST_P(EveryFormat, EachFatalNakHasItsStatus)
{
    const std::pair<u8, u64> kNaks[] = {{kNakInvalidRequest, HCA_REMOTE_INVALID_REQUEST},
                                        {kNakRemoteAccess, HCA_REMOTE_ACCESS_ERROR},
                                        {kNakRemoteOperation, HCA_REMOTE_OPERATION_ERROR}};
    for (const auto& [syndrome, status] : kNaks) {
        Requester peer{scene()};
        peer.post_writes(3);

        answers(peer.world, {peer.ack(1, syndrome)});

        EXPECT_EQ(statuses_of(peer.client.send_cq.poll()), (Numbers{HCA_SUCCESS, status, HCA_FLUSHED}));
    }
}

TEST_P(EveryFormat, AReservedSyndromeCompletesNothingSuccessfully)
{
    for (const u8 syndrome : {0x40, 0x5f, 0x64, 0x7f}) {
        Requester peer{scene()};
        peer.post_writes(1);

        answers(peer.world, {peer.ack(0, syndrome)});

        EXPECT_FALSE(succeeded(peer.client.send_cq.await())) << +syndrome;
    }
}

TEST_P(EveryFormat, ALaterAckDoesNotCompleteAnUnansweredReadButHasItAskedAgain)
{
    Requester peer{scene()};
    peer.post({write({}, {}), read(peer.local.sge(0, 8), {}), write({}, {})});

    EXPECT_EQ(peer.resent_after({peer.ack(2)}), (Numbers{1, 2}));
    EXPECT_EQ(peer.completed(), Numbers{0});
    EXPECT_EQ(peer.client.counter(hca_implied_nak_seq_err), 1U);
}

TEST_P(EveryFormat, AnAckWithAReadsOwnPsnDoesNotCompleteIt)
{
    Requester peer{scene()};
    peer.post({read(peer.local.sge(0, 8), {})});

    answers(peer.world, {peer.ack(0)});

    EXPECT_FALSE(succeeded(peer.client.send_cq.await()));
}

TEST_P(EveryFormat, ALaterNakDoesNotCompleteAnUnansweredRead)
{
    for (const u8 syndrome : {kRnrNak, kNakSequence, kNakRemoteAccess}) {
        Requester peer{scene()};
        peer.post({read(peer.local.sge(0, 8), {}), send({})});

        answers(peer.world, {peer.ack(1, syndrome)});

        EXPECT_FALSE(succeeded(peer.client.send_cq.await())) << +syndrome;
    }
}

TEST_P(EveryFormat, AReadResponseAcknowledgesEarlierWork)
{
    Requester peer{scene()};
    peer.post({write({}, {}), send({}), read(peer.local.sge(0, 8), {})});

    answers(peer.world, {peer.response(kReadResponseOnly, 2, 8)});

    EXPECT_EQ(peer.completed(), (Numbers{0, 1, 2}));
}

TEST_P(EveryFormat, ARepeatedReadResponseIsNotPlacedAgain)
{
    Requester peer{scene()};
    peer.post({read(peer.local.sge(0, 2048), {})});
    const Packet first = peer.response(kReadResponseFirst, 0, 1024);

    answers(peer.world, {first, peer.response(kReadResponseFirst, 0, 1024), peer.response(kReadResponseLast, 1, 1024)});
    answers(peer.world, {peer.response(kReadResponseFirst, 0, 1024)});

    EXPECT_EQ(peer.completed(), Numbers{0});
    EXPECT_EQ(peer.local.bytes(0, 1024), first.payload);
}

TEST_P(EveryFormat, AResponseOfTheWrongLengthOrKindNeverSucceedsOrOverruns)
{
    const std::pair<u8, u32> kResponses[] = {{kReadResponseOnly, 96},     {kReadResponseOnly, 104},
                                             {kReadResponseOnly, 0},      {kReadResponseFirst, 1024},
                                             {kReadResponseMiddle, 1024}, {kAtomicAcknowledge, 0}};
    for (const auto& [opcode, bytes] : kResponses) {
        Requester peer{scene()};
        const Bytes beyond = peer.local.bytes(100);
        peer.post({read(peer.local.sge(0, 100), {})});

        answers(peer.world, {peer.response(opcode, 0, bytes)});

        EXPECT_FALSE(succeeded(peer.client.send_cq.await())) << +opcode << " of " << bytes;
        EXPECT_EQ(peer.local.bytes(100), beyond);
    }
}

TEST_P(EveryFormat, AReadResponseCannotWriteIntoTheSourceOfAWrite)
{
    for (const u8 opcode : {kReadResponseOnly, kAtomicAcknowledge}) {
        Requester peer{scene()};
        const Bytes before = peer.local.bytes();
        peer.post_writes(1);

        answers(peer.world, {peer.response(opcode, 0, opcode == kReadResponseOnly ? 8 : 0)});

        EXPECT_FALSE(succeeded(peer.client.send_cq.await()));
        EXPECT_EQ(peer.local.bytes(), before);
    }
}

TEST_P(EveryFormat, AnAckThatArrivesAfterTheTimeoutStillCounts)
{
    Requester peer{scene()};
    peer.client.host.conditions.send_budget = 1;
    peer.post({write(peer.local.sge(), {}), write(peer.local.sge(), {})});
    peer.world.run_until([&] { return !peer.world.log.empty(); });
    peer.client.host.conditions.busy = 1;

    answers(peer.world, {peer.ack(7)});

    EXPECT_EQ(peer.completed(), (Numbers{0, 1}));
}

}  // namespace
}  // namespace sim
