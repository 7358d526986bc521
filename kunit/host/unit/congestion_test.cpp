// SPDX-License-Identifier: GPL-2.0
// How much of a path RC keeps under loss, reordering, queues and crowds. Time is virtual, so the link is the only
// limit. With SOFTHCA_SIM_FIGURES set, each test prints what it measured.
#include "kunit/host/unit/path_stage.h"

namespace sim {
namespace {

using enum Verb;

double figure(const std::string& what, double value)
{
    if (number_from_environment("SOFTHCA_SIM_FIGURES", 0) != 0)
        std::printf("%10.3f  %s\n", value, what.c_str());
    return value;
}

std::string name_of(Flow::Shape shape)
{
    return std::array{"SEND ", "WRITE ", "READ ", "mix "}[static_cast<int>(shape.verb)] + std::to_string(shape.bytes);
}

struct Outcome {
    double speed;
    double packets_per_needed;
    u64 timeouts;
};

Outcome stream(Flow::Shape shape, Time delay, const Faults& faults,
               hca_device_config config = {.batching = true, .tid = true})
{
    Network network;
    Host& client = network.add_host(delay, 800 * kMegabit, config);
    Host& server = network.add_host(delay, 800 * kMegabit, config);
    network.add_flow(client, server, shape);
    network.world.run_until_idle();
    client.link.faults = server.link.faults = faults;
    const double speed = (network.run_for(100 * kMillisecond), network.run_for(200 * kMillisecond));
    const Host& sender = shape.verb == kRead ? server : client;
    const double repairs = sender.counter(hca_retransmitted_packets) + sender.counter(hca_repaired_responses);
    const double sent = sender.counter(hca_tx_packets);
    const double control = sender.counter(hca_tx_probes) + sender.counter(hca_tx_sacks);
    return {speed, sent / (sent - repairs - control), client.counter(hca_local_ack_timeout_err)};
}

class Streams : public testing::TestWithParam<Flow::Shape> {};
INSTANTIATE_TEST_SUITE_P(, Streams,
                         testing::Values(Flow::Shape{kSend, 4 * kKiB, 512}, Flow::Shape{kWrite, 4 * kKiB, 512},
                                         Flow::Shape{kRead, 4 * kKiB, 128}, Flow::Shape{kSend, 64 * kKiB, 64},
                                         Flow::Shape{kRead, 64 * kKiB, 64}, Flow::Shape{kWrite, kMiB, 8},
                                         Flow::Shape{kRead, kMiB, 8}, Flow::Shape{kWriteThenSend, 256 * kKiB, 32}));

TEST_P(Streams, KeepMostOfTheirSpeedUnderLossAndReordering)
{
    for (const Time delay : {20 * kMicrosecond, kMillisecond}) {
        const std::string name = name_of(GetParam()) + (delay == kMillisecond ? ", 1 ms, " : ", near, ");
        SCOPED_TRACE(name);
        const double clean = stream(GetParam(), delay, {}).speed;
        const Outcome lossy = stream(GetParam(), delay, {.loss = 0.01});
        EXPECT_GE(figure(name + "1% loss", lossy.speed / clean), delay == kMillisecond ? 0.6 : 0.8);
        EXPECT_LE(figure(name + "packets", lossy.packets_per_needed), 1.1);
        EXPECT_EQ(lossy.timeouts, 0U);
        EXPECT_GE(figure(name + "5% loss", stream(GetParam(), delay, {.loss = 0.05}).speed / clean), 0.5);
        const Faults reordering{.reordering = 0.1, .reorder_delay = kMillisecond};
        EXPECT_GE(figure(name + "reordering", stream(GetParam(), delay, reordering).speed / clean), 0.5);
    }
}

TEST(CleanPath, ExtensionsCostNothing)
{
    for (const Flow::Shape shape : {Flow::Shape{kWriteThenSend, 256 * kKiB, 32}, Flow::Shape{kWrite, 256 * kKiB, 16}}) {
        const double plain = stream(shape, kMillisecond, {}, {.batching = true}).speed;
        EXPECT_GE(figure(name_of(shape), stream(shape, kMillisecond, {}).speed / plain), 0.99);
    }
}

TEST(CleanPath, TheWindowFollowsThePath)
{
    for (const Verb verb : {kWrite, kRead}) {
        Network network;
        constexpr u64 kRate = 16'000 * kMegabit;
        Host& client = network.add_host(kMillisecond, kRate);
        network.add_flow(client, network.add_host(kMillisecond, kRate), {verb, 256 * kKiB, 64},
                         {.mtu = 4096, .timeout = 14, .max_rd_atomic = 128, .max_dest_rd_atomic = 128});
        network.run_for(30 * kMillisecond);
        EXPECT_GE(figure("of 16 Gbit/s", network.run_for(20 * kMillisecond) / kRate), 0.9);
    }
}

TEST(Crowd, ManyQpsShareASlowLinkAndNoneDies)
{
    for (const Verb verb : {kWrite, kRead}) {
        for (const bool local : {true, false}) {
            for (const bool extensions : {true, false}) {
                Network network;
                Host& client =
                    network.add_host(20 * kMicrosecond, 50 * kMegabit, {.batching = true, .tid = extensions});
                Host& server =
                    network.add_host(20 * kMicrosecond, 50 * kMegabit, {.batching = true, .tid = extensions});
                client.link.queue_is_local = server.link.queue_is_local = local;
                for (int i = 0; i < 128; ++i)
                    network.add_flow(client, server, {verb, 64 * kKiB, 4});
                network.run_for(2 * kSecond, 10 * kMillisecond);
                EXPECT_GE(figure("of the link", network.run_for(4 * kSecond, 10 * kMillisecond) / (50 * kMegabit)),
                          0.85);
                EXPECT_EQ(client.counter(hca_retransmitted_packets), 0U);
                for (const Flow& flow : network.flows)
                    EXPECT_NE(flow.bytes, 0U);
            }
        }
    }
}

// The first window alone takes longer than a timeout to drain, in a queue that the sender cannot see.
TEST(Crowd, AFarSlowerLinkCostsNoQp)
{
    for (const Verb verb : {kWrite, kRead}) {
        Network network;
        Host& client = network.add_host(20 * kMicrosecond, 10 * kMegabit);
        Host& server = network.add_host(20 * kMicrosecond, 10 * kMegabit);
        for (int i = 0; i < 64; ++i)
            network.add_flow(client, server, {verb, 16 * kKiB, 4});
        network.run_for(5 * kSecond, 100 * kMillisecond);
        EXPECT_GE(figure("of the link", network.run_for(10 * kSecond, 100 * kMillisecond) / (10 * kMegabit)), 0.85);
    }
}

// Long messages leave few packets to time, so the answers to other QPs are all that shows the queue.
TEST(Crowd, QpsThatStartTogetherOutwaitAQueueThatTheyCannotSee)
{
    for (const auto& [verb, megabits] : {std::pair{kWrite, 6}, {kWrite, 10}, {kWrite, 16}, {kRead, 10}, {kRead, 16}}) {
        Network network;
        Host& client = network.add_host(20 * kMicrosecond, verb == kRead ? megabits * kMegabit : 0);
        Host& server = network.add_host(20 * kMicrosecond, verb == kRead ? 0 : megabits * kMegabit);
        for (int i = 0; i < 64; ++i)
            network.add_flow(client, server, {verb, 256 * kKiB, 2});
        network.run_for(4 * kSecond, 100 * kMillisecond);
        EXPECT_LE(client.counter(hca_local_ack_timeout_err), 4U) << name_of({verb}) << " at " << megabits;
    }
}

TEST(Crowd, TidTransfersThatWaitForTheWindowDoNotTimeOut)
{
    for (const Verb verb : {kWrite, kRead}) {
        Network network;
        const hca_device_config config{.batching = true, .tid = true, .tid_always = true};
        Host& client = network.add_host(20 * kMicrosecond, 50 * kMegabit, config);
        Host& server = network.add_host(20 * kMicrosecond, 50 * kMegabit, config);
        for (int i = 0; i < 128; ++i)
            network.add_flow(client, server, {verb, 256 * kKiB, 1});
        network.world.run_until_idle();
        network.run_for(6 * kSecond, 100 * kMillisecond);
        EXPECT_GE(figure("of the link", (client.counter(hca_tid_rx_packets) + server.counter(hca_tid_rx_packets)) *
                                            1024.0 / 6 / (50 * kMegabit)),
                  0.8);
    }
}

TEST(Crowd, ASlowOrDeadPeerDoesNotHoldUpAnother)
{
    for (const bool dead : {false, true}) {
        Network network;
        Host& client = network.add_host(20 * kMicrosecond, 0);
        Host& slow = network.add_host(20 * kMicrosecond, 10 * kMegabit);
        slow.link.queue_is_local = true;
        const Flow& probe = network.add_flow(client, network.add_host(20 * kMicrosecond, 0), {kWrite, 64, 1});
        const double alone = network.run_for(100 * kMillisecond, 200 * kMicrosecond);
        std::deque<Flow> crowd;
        for (int i = 0; i < 64; ++i)
            crowd.emplace_back(client, slow, Flow::Shape{kWrite, 256 * kKiB, 4}).pump();
        slow.link.down = dead;

        EXPECT_GE(network.run_for(kSecond, 200 * kMicrosecond), 0.99 * alone);
        EXPECT_FALSE(probe.failed);
        for (const Flow& flow : crowd)
            EXPECT_EQ(flow.client.qp.state(), dead ? HCA_ERR : HCA_RTS);
    }
}

struct Bottleneck {
    u32 senders;
    Verb verb;
    u32 marking_bytes;
    bool extensions = true;
    u32 queue_bytes = 32 * kKiB;
    Time settling = kSecond;
    double fairness = 0.9;
};

// READs all come to one host, and WRITEs all go to one. The second sender starts late.
void expect_fair_shares(const Bottleneck& scene)
{
    Network network;
    const hca_device_config config{.batching = true, .tid = scene.extensions};
    Host& sink = network.add_host(20 * kMicrosecond, 100 * kMegabit, config);
    sink.link.queue_bytes = scene.queue_bytes;
    sink.link.marking_bytes = scene.marking_bytes;
    for (u32 i = 0; i < scene.senders; ++i) {
        Host& source = network.add_host(20 * kMicrosecond, 0, config);
        const bool reading = scene.verb == kRead;
        network.add_flow(reading ? sink : source, reading ? source : sink, {scene.verb, 64 * kKiB, 16});
        network.run_for(i == 0 ? 200 * kMillisecond : kMillisecond, kMillisecond);
    }
    network.run_for(scene.settling, kMillisecond);
    const u64 dropped = sink.link.dropped;
    const std::string name = name_of({scene.verb}) + " x" + std::to_string(scene.senders) +
                             (scene.marking_bytes != 0 ? " ECN" : "") + (scene.extensions ? "" : " plain");
    SCOPED_TRACE(name);
    EXPECT_GE(figure(name, network.run_for(2 * kSecond, kMillisecond) / (100 * kMegabit)),
              scene.extensions ? 0.85 : 0.8);

    double sum = 0, squares = 0;
    for (const Flow& flow : network.flows) {
        sum += flow.bytes;
        squares += static_cast<double>(flow.bytes) * flow.bytes;
    }
    EXPECT_GE(figure("Jain's fairness", sum * sum / squares / scene.senders), scene.fairness);
    if (scene.marking_bytes != 0) {
        EXPECT_EQ(sink.link.dropped, dropped);
        EXPECT_NE(sink.counter(hca_np_cnp_sent), 0U);
    }
}

TEST(Bottleneck, SendersShareAShortQueue)
{
    for (const Verb verb : {kWrite, kRead}) {
        expect_fair_shares({2, verb, 0});
        expect_fair_shares({8, verb, 0});
        expect_fair_shares({2, verb, 0, false});
    }
}

// Only the delay slows them, and the late one has never seen the path empty. After 6 s all are probing the base
// round trip, and one may for a moment take the others' slow start for a longer path.
TEST(Bottleneck, SendersShareALongQueue)
{
    for (const Verb verb : {kWrite, kRead}) {
        for (const u32 senders : {2, 8}) {
            expect_fair_shares({senders, verb, 0, true, 64 * kMiB, kSecond});
            expect_fair_shares({senders, verb, 0, true, 64 * kMiB, 6 * kSecond, 0.7});
        }
    }
}

TEST(Bottleneck, MarksTakeThePlaceOfLosses)
{
    for (const Verb verb : {kWrite, kRead})
        expect_fair_shares({2, verb, 10 * kKiB});
}

// The application takes 100 us to post each receive again.
TEST_P(EveryFormat, AShallowReceiveQueueSlowsASenderGradually)
{
    constexpr Time kTick = 40 * kMicrosecond;
    for (const auto& [receives, share] : {std::pair{16U, 0.95}, std::pair{4U, 0.6}, std::pair{1U, 0.15}}) {
        Pair pair{scene(kUsualConnection)};
        pair.world.logging = false;
        pair.to_server.delay = pair.to_client.delay = 30 * kMicrosecond;
        for (u32 i = 0; i < receives; ++i)
            pair.server.receive({});
        u32 posted = 0, completed = 0;
        constexpr u32 kTicks = 2500;
        for (u32 tick = 0; tick < kTicks; ++tick) {
            for (; posted <= tick && tick % 32 == 0 && posted - completed < 64; ++posted)
                pair.client.qp.post(send({}));
            pair.world.run_for(kTick);
            completed += pair.client.send_cq.poll().size();
            for (size_t used = pair.server.recv_cq.poll().size(); used != 0; --used)
                pair.world.after(100 * kMicrosecond, [&] { pair.server.receive({}); });
        }
        pair.world.run_for(kMoment);
        EXPECT_GE(figure(std::to_string(receives) + " receives", 1.0 * completed / kTicks), share);
        EXPECT_LE(pair.server.counter(hca_tx_rnr_naks), 2U);
    }
}

}  // namespace
}  // namespace sim
