// SPDX-License-Identifier: GPL-2.0
// UD and UC, which acknowledge nothing.
#include "kunit/host/unit/suite.h"

namespace sim {
namespace {

TEST_P(EveryFormat, ADatagramArrivesBehindItsIpHeader)
{
    for (const bool ipv6 : {false, true}) {
        Pair pair{scene(HCA_QP_UD)};
        const Region& source = pair.client.expose(101);
        const Region& inbox = pair.server.expect(kGrhBytes + 101);
        EXPECT_TRUE(succeeded(
            pair.client.execute(pair.client.addressed(send(source.sge()).with_immediate(5), pair.server, ipv6))));

        const hca_wc wc = pair.server.recv_cq.await();
        EXPECT_EQ((Numbers{wc.length, wc.source_qpn, wc.ip_version, immediate_of(wc)}),
                  (Numbers{kGrhBytes + 101, pair.client.qp.number, ipv6 ? 6U : 4U, 5}));
        const Packet packet = pair.world.log.at(0);
        const Bytes header = packet.ip.ip_header(packet.frame().bytes.size());
        EXPECT_EQ(inbox.bytes(kGrhBytes - header.size(), header.size()), header);
        EXPECT_EQ(inbox.bytes(kGrhBytes), source.bytes());
    }
}

TEST_P(EveryFormat, ADatagramNeedsTheQkeyWhichAControlledOneTakesFromItsQp)
{
    Pair pair{scene(HCA_QP_UD)};
    pair.server.expect(kGrhBytes);
    Request request = pair.client.addressed(send({}), pair.server);
    for (const u32 qkey : {kQkey + 1, 0x8000'0001}) {
        request.work.datagram.qkey = qkey;
        EXPECT_TRUE(succeeded(pair.client.execute(request)));
    }
    pair.run_until_idle();
    EXPECT_EQ(pair.server.counter(hca_rx_drop_qkey), 1U);
    EXPECT_EQ(pair.server.recv_cq.poll().size(), 1U);
}

TEST_P(EveryFormat, ADatagramAboveTheMtuCompletesAndEmitsNothing)
{
    Pair pair{scene(HCA_QP_UD)};
    hca_device_set_mtu(pair.client.host.device, 512);
    EXPECT_TRUE(
        succeeded(pair.client.execute(pair.client.addressed(send(pair.client.expose(513).sge()), pair.server))));
    pair.run_until_idle();
    EXPECT_TRUE(pair.world.log.empty());
}

TEST_P(EveryFormat, ADatagramThatIsTooLongIsDroppedAndCostsNoReceive)
{
    Pair pair{scene(HCA_QP_UD)};
    const Region &source = pair.client.expose(9), &inbox = pair.server.expect(kGrhBytes + 8, 1);
    for (const u32 bytes : {9, 8, 8})
        pair.client.qp.post(pair.client.addressed(send(source.sge(0, bytes)), pair.server));
    pair.run_until_idle();
    EXPECT_EQ(statuses_of(pair.server.recv_cq.poll()), Numbers{HCA_SUCCESS});
    EXPECT_EQ(inbox.bytes(kGrhBytes), source.bytes(0, 8));
    EXPECT_EQ(pair.server.counter(hca_resp_local_length_error), 1U);
    EXPECT_EQ(pair.server.counter(hca_out_of_buffer), 1U);
}

TEST_P(EveryFormat, AnotherPdsAddressHandleStopsOnlyTheSendQueue)
{
    Pair pair{scene(HCA_QP_UD)};
    End stranger{pair.client.host, {.type = HCA_QP_UD}};
    const Request good = pair.client.addressed(send({}), pair.server);
    pair.client.qp.post(stranger.addressed(send({}), pair.server));
    pair.client.qp.post(good);
    pair.run_until_idle();
    EXPECT_EQ(statuses_of(pair.client.send_cq.poll()), (Numbers{HCA_LOCAL_OPERATION_ERROR, HCA_FLUSHED}));
    EXPECT_EQ(pair.client.qp.state(), HCA_SQE);

    pair.client.expect(kGrhBytes);
    pair.server.qp.post(pair.server.addressed(send({}), pair.client));
    EXPECT_TRUE(succeeded(pair.client.recv_cq.await()));
    ASSERT_EQ(pair.client.qp.move_to(HCA_RTS), 0);
    EXPECT_TRUE(succeeded(pair.client.execute(good)));
}

TEST_P(EveryFormat, ThereIsOneQp1AndItHasTheWellKnownQkey)
{
    Pair pair{scene(HCA_QP_GSI)};
    EXPECT_EQ(pair.client.qp.number, 1U);
    EXPECT_NE(pair.client.host.create_qp(pair.client.pd, pair.client.send_cq, pair.client.recv_cq, {.type = HCA_QP_GSI})
                  .error,
              0);
    pair.server.expect(kGrhBytes + 256);
    Request request = pair.client.addressed(send(pair.client.expose(256).sge()), pair.server);
    request.work.datagram.qkey = 0x8001'0000;
    pair.client.qp.post(request);
    EXPECT_EQ(pair.server.recv_cq.await().source_qpn, 1U);
}

TEST_P(WithUc, ALostPacketCostsItsMessageAndNoReceive)
{
    Pair pair{scene(HCA_QP_UC)};
    const Region& inbox = pair.server.expect(5000, 1);
    const Region& second = pair.client.expose(5000);
    pair.to_server.drop_next(kUc | kSendMiddle);
    pair.client.qp.post(send(pair.client.expose(5000).sge()));
    pair.client.qp.post(send(second.sge()));
    pair.run_until_idle();
    EXPECT_EQ(statuses_of(pair.client.send_cq.poll()), Numbers(2, HCA_SUCCESS));
    EXPECT_EQ(wr_ids_of(pair.server.recv_cq.poll()), Numbers{1});
    EXPECT_EQ(inbox.bytes(), second.bytes());
    EXPECT_TRUE(pair.world.sent_by(pair.server.host).empty());
}

TEST_P(WithUc, ABadWriteIsDroppedAndTheQpGoesOn)
{
    Pair pair{scene(HCA_QP_UC)};
    const Region& source = pair.client.expose(3000);
    const Region& target = pair.server.expose(3000);
    pair.client.qp.post(write(source.sge(), target.at(1)));
    pair.client.qp.post(write(source.sge(), target.at()));
    pair.run_until_idle();
    EXPECT_EQ(pair.server.counter(hca_resp_remote_access_errors), 1U);
    EXPECT_EQ(target.bytes(), source.bytes());
}

}  // namespace
}  // namespace sim
