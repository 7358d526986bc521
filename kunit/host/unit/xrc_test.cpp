// SPDX-License-Identifier: GPL-2.0
// XRC: one connection, and for each request the SRQ, the CQ and the PD that it names.
#include "kunit/host/unit/mlx5_stage.h"

namespace sim::mlx5 {
namespace {

constexpr u64 kDomain = 77;

Request via(const OwnSrq& srq, Request request)
{
    request.work.srq = srq.number();
    return request;
}

class Xrc : public Stage {
protected:
    Xrc() { connect(*initiator.qp, target); }

    Provider neighbour{server.host};
    OwnCq neighbour_cq{neighbour, {}};
    OwnSrq srq{server, &server_cq, kDomain}, neighbour_srq{neighbour, &neighbour_cq, kDomain};
    OwnQp initiator{client, client_cq, client_cq, {.type = HCA_QP_XRC_INITIATOR}};
    Qp& target = *server.host.create_qp(server.pd, *server_cq.cq, *server_cq.cq,
                                        {.type = HCA_QP_XRC_TARGET, .xrc_domain = kDomain});
    Region &source = client.expose(300'000), &region = server.expose(300'000), &neighbours = neighbour.expose(300'000);
};

TEST_F(Xrc, PacketsAreTheSpecifications)
{
    world.run_for(kSecond);
    world.log.clear();
    srq.receive(region.sge());
    initiator.post(via(srq, send(source.sge(0, 2500))));
    const mlx5_cqe64 cqe = poll(server_cq).at(0);
    EXPECT_EQ(be32toh(cqe.srqn_uidx), Provider::kUserIndex + 1);
    EXPECT_EQ(be32toh(cqe.sop_drop_qpn), target.number);
    EXPECT_EQ(opcodes_of(world.log), (Numbers{0xa0, 0xa1, 0xa2, 0xb1}));
    for (const Packet& packet : world.sent_by(client.host))
        EXPECT_EQ(packet.srq, srq.number());
}

TEST_F(Xrc, EveryVerbReachesEachProcessOverABadLink)
{
    server.host.link.faults = client.host.link.faults = {.loss = 0.03, .duplication = 0.02, .reordering = 0.05};
    for (u32 round = 0; round < 12; ++round) {
        const u32 bytes = round == 0 ? 290'000 : world.random.between(1, 30'000);
        Region &copy = client.expose(bytes), &original = client.expose(8);
        Region &inbox = server.expose(bytes), &neighbours_inbox = neighbour.expose(bytes);
        const u64 word = neighbours.word(299'000);
        initiator.place(initiator.encode(via(srq, write(source.sge(round, bytes), region.at()))));
        initiator.place(initiator.encode(via(srq, read(copy.sge(), region.at()))));
        initiator.place(initiator.encode(via(neighbour_srq, fetch_add(original.sge(), neighbours.at(299'000), 3))));
        initiator.place(initiator.encode(via(neighbour_srq, send(source.sge(1, bytes)))));
        initiator.post(via(srq, send(source.sge(2, bytes))));
        neighbour_srq.receive(neighbours_inbox.sge());
        world.run_for(5 * kMillisecond);
        srq.receive(inbox.sge());

        ASSERT_EQ(statuses(client_cq), Numbers(5, HCA_SUCCESS));
        EXPECT_EQ(statuses(server_cq), Numbers{HCA_SUCCESS});
        EXPECT_EQ(statuses(neighbour_cq), Numbers{HCA_SUCCESS});
        EXPECT_TRUE(copy.bytes() == source.bytes(round, bytes) && inbox.bytes() == source.bytes(2, bytes));
        EXPECT_TRUE(neighbours_inbox.bytes() == source.bytes(1, bytes));
        EXPECT_TRUE(original.word() == word && neighbours.word(299'000) == word + 3);
    }
    EXPECT_GT(server.host.counter(hca_tx_sacks), 0U);
}

TEST_F(Xrc, AKeyWorksOnlyThroughAnSrqOfItsPd)
{
    initiator.post(via(srq, write(source.sge(0, 8), neighbours.at())));
    EXPECT_EQ(statuses(client_cq), Numbers{HCA_REMOTE_ACCESS_ERROR});
    EXPECT_EQ(target.events, Events{HCA_EVENT_QP_ACCESS_ERROR});
}

TEST_F(Xrc, AnSrqOfAnotherDomainOrOfNoneIsRefused)
{
    OwnSrq foreign{server, &server_cq, kDomain + 1}, basic{server};
    for (const u32 number : {foreign.number(), basic.number(), 0U, 0xff'ffffU}) {
        OwnQp from{client, client_cq, client_cq, {.type = HCA_QP_XRC_INITIATOR}};
        connect(*from.qp, *server.host.create_qp(server.pd, *server_cq.cq, *server_cq.cq,
                                                 {.type = HCA_QP_XRC_TARGET, .xrc_domain = kDomain}));
        Request request = write(source.sge(0, 8), region.at());
        request.work.srq = number;
        from.post(request);
        EXPECT_EQ(statuses(client_cq), Numbers{HCA_REMOTE_INVALID_REQUEST});
    }
}

TEST_F(Xrc, AnInitiatorHasNoReceivesWhateverItsProviderAsks)
{
    EXPECT_EQ(initiator.qp->caps.max_recv_wr, 0U);
    initiator.receive(source.sge());
    EXPECT_EQ(initiator.qp->move_to(HCA_ERR), 0);
    EXPECT_EQ(statuses(client_cq), Numbers{});
}

TEST_F(Xrc, TheInitiatorHearsThatAnSrqHasGoneWheneverItGoes)
{
    for (const u64 packets : {0, 1, 100, 200}) {
        OwnSrq doomed{server, &server_cq, kDomain};
        OwnQp from{client, client_cq, client_cq, {.type = HCA_QP_XRC_INITIATOR}};
        Qp& to = *server.host.create_qp(server.pd, *server_cq.cq, *server_cq.cq,
                                        {.type = HCA_QP_XRC_TARGET, .xrc_domain = kDomain});
        connect(*from.qp, to);
        server.host.link.bytes_per_second = 100'000'000;
        doomed.receive(region.sge());
        from.post(via(doomed, send(source.sge())));
        ASSERT_TRUE(world.run_until([&] { return to.counter(hca_rx_packets) >= packets; }));
        EXPECT_EQ(doomed.srq->destroy(), 0);
        EXPECT_EQ(statuses(client_cq), Numbers{HCA_REMOTE_INVALID_REQUEST}) << packets;
    }
}

class XrcInMidMessage : public Xrc {
protected:
    XrcInMidMessage()
    {
        srq.receive(region.sge());
        inject(kSendFirst, 0, srq);
    }

    std::vector<Packet> inject(u8 opcode, int psn_offset, const OwnSrq& to)
    {
        Packet packet = carrying(target.forge(opcode, psn_offset), Bytes(1024));
        packet.opcode |= kXrc;
        packet.srq = to.number();
        return answers(world, {packet});
    }
};

TEST_F(XrcInMidMessage, ThePeerMayNotChangeItsSrq)
{
    inject(kSendLast, 1, neighbour_srq);
    EXPECT_EQ(statuses(server_cq), Numbers{HCA_REMOTE_INVALID_REQUEST});
    EXPECT_EQ(statuses(neighbour_cq), Numbers{});
}

TEST_F(XrcInMidMessage, TheSrqAndItsCqMayGo)
{
    EXPECT_EQ(srq.srq->destroy() + server_cq.cq->destroy(), 0);
    target.run();
    EXPECT_EQ(inject(kSendLast, 1, neighbour_srq).at(0).syndrome, kNakInvalidRequest);
    EXPECT_EQ(target.events, Events{HCA_EVENT_QP_REQUEST_ERROR});
    EXPECT_EQ(statuses(neighbour_cq), Numbers{});
}

TEST_F(XrcInMidMessage, TheTargetMayGoAfterItsSrq)
{
    EXPECT_EQ(srq.srq->destroy(), 0);
    EXPECT_EQ(target.destroy(), 0);
}

TEST_F(XrcInMidMessage, AFailureFlushesTheReceive)
{
    EXPECT_EQ(target.move_to(HCA_ERR), 0);
    EXPECT_EQ(statuses(server_cq), Numbers{HCA_FLUSHED});
}

TEST_F(Xrc, PacketsOfTheWrongServiceOrDirectionAreDropped)
{
    Packet to_initiator = initiator.qp->forge(kReadRequest);
    to_initiator.opcode |= kXrc;
    answers(world, {target.forge(kSendOnly), to_initiator});
    EXPECT_EQ(target.counter(hca_rx_drop_unexpected), 1U);
    EXPECT_EQ(initiator.qp->counter(hca_rx_drop_unexpected), 1U);
}

TEST_P(EveryFormat, AKernelConsumerHasNoXrc)
{
    Pair pair{format()};
    End& end = pair.client;
    EXPECT_EQ(end.host.create_qp(end.pd, end.send_cq, end.recv_cq, {.type = HCA_QP_XRC_INITIATOR}).error, -EOPNOTSUPP);
}

}  // namespace
}  // namespace sim::mlx5
