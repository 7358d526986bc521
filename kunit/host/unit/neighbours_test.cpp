// SPDX-License-Identifier: GPL-2.0
// QPs to one host share a congestion window. Those whose connections are broken must not cost the others any of it.
#include "kunit/host/unit/path_stage.h"

namespace sim {
namespace {

using enum Verb;

class Neighbours : public testing::TestWithParam<Verb> {
protected:
    // Connects to a QP that is not there, posts, and starts again whenever that has failed.
    struct Caller {
        Caller(Host& from, Host& to, Verb chosen, u8 timeout)
            : end(from), absent(to), verb(chosen), connection{.timeout = timeout},
              buffer(end.expose(kMiB, kAllAccess, Layout::kAliased))
        {
        }

        void pump()
        {
            if (end.qp.state() == HCA_RTS)
                return;
            EXPECT_EQ(end.qp.move_to(HCA_RESET), 0);
            end.send_cq.poll();
            end.qp.connect(absent.qp, connection);
            end.qp.post(verb == kRead ? read(buffer.sge(), buffer.at()) : write(buffer.sge(), buffer.at()));
        }

        End end, absent;
        Verb verb;
        Connection connection;
        const Region& buffer;
    };

    void add_callers(u8 timeout)
    {
        for (int i = 0; i < 64; ++i)
            callers.emplace_back(client, server, GetParam(), timeout);
    }

    double speed(Time duration)
    {
        constexpr Time kSlice = 5 * kMillisecond;
        double sum = 0;
        for (Time spent = 0; spent < duration; spent += kSlice) {
            for (Caller& caller : callers)
                caller.pump();
            sum += network.run_for(kSlice, 250 * kMicrosecond);
        }
        return sum * kSlice / duration;
    }

    Network network;
    Host &client = network.add_host(kMillisecond, 1600 * kMegabit),
         &server = network.add_host(kMillisecond, 1600 * kMegabit);
    std::deque<Caller> callers;
};
INSTANTIATE_TEST_SUITE_P(, Neighbours, testing::Values(kWrite, kRead));

TEST_P(Neighbours, AStreamKeepsItsSpeedBesideQpsThatAreNeverAnswered)
{
    network.add_flow(client, server, {GetParam()});
    const double alone = (speed(50 * kMillisecond), speed(50 * kMillisecond));
    for (const u8 timeout : {10, 14}) {
        callers.clear();
        add_callers(timeout);
        EXPECT_GE(speed(700 * kMillisecond), 0.8 * alone) << +timeout;
    }
}

TEST_P(Neighbours, ANewConnectionDoesNotWaitBehindThem)
{
    add_callers(14);
    speed(20 * kMillisecond);
    const Flow& fresh = network.add_flow(client, server, {GetParam(), 64 * kKiB, 1});
    speed((GetParam() == kRead ? 80 : 15) * kMillisecond);  // One READ can overdraw the window until it times out.
    EXPECT_NE(fresh.completed, 0U);
}

TEST_P(Neighbours, ConnectionsThatBreakTogetherShrinkNobodysWindow)
{
    network.add_flow(client, server, {GetParam()});
    std::deque<Flow> doomed;
    for (int i = 0; i < 16; ++i)
        doomed.emplace_back(client, server, Flow::Shape{GetParam(), 16 * kKiB, 4}).pump();
    speed(50 * kMillisecond);
    const u64 events = client.counter(hca_congestion_events);
    for (Flow& flow : doomed) {
        EXPECT_EQ(flow.server.qp.move_to(HCA_RESET), 0);
        flow.pump();
    }
    speed(kSecond);
    EXPECT_EQ(doomed.back().client.qp.state(), HCA_ERR);
    EXPECT_EQ(client.counter(hca_congestion_events), events);
}

TEST(Congestion, IsForgottenWhenItHasPassed)
{
    Pair pair{Scene{.tid = true}};
    const Region &local = pair.client.expose(256 * kKiB), &remote = pair.server.expose(256 * kKiB);
    const auto requests_of_a_read = [&] {
        pair.world.log.clear();
        EXPECT_TRUE(succeeded(pair.client.execute(read(local.sge(), remote.at()))));
        return pair.world.sent(kReadRequest).size();
    };
    EXPECT_EQ(requests_of_a_read(), 1U);
    pair.to_client.filter = [](Packet& packet) { return packet.ip.traffic_class |= 3, Fate{}; };
    requests_of_a_read();
    pair.to_client.filter = nullptr;
    EXPECT_GT(requests_of_a_read(), 1U);
    pair.world.run_for(5 * kSecond);
    EXPECT_EQ(requests_of_a_read(), 1U);
}

}  // namespace
}  // namespace sim
