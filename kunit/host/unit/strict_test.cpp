// SPDX-License-Identifier: GPL-2.0
// What a strict device finds in requests, what it must leave alone, and how late it is.
#include <set>

#include "kunit/host/unit/strict_stage.h"

namespace sim {
namespace {

// Returns when the device has seen the request, as a process's post does.
void post(End& end, const Request& request)
{
    end.qp.post(request);
    end.host.world.run_for(kMicrosecond);
}

void spoil(Region& region, size_t offset)
{
    const u8 other = region.bytes(offset, 1)[0] ^ 0x80;
    region.memory->store(offset, {&other, 1});
}

TEST_P(EveryFormat, ABufferThatChangesBeforeItsCompletionIsFound)
{
    for (const size_t offset : {0, 4095, 4096, 70'000}) {
        for (const bool signalled : {true, false}) {
            Pair pair{strict_scene(format())};
            Region &source = pair.client.expose(70'001), &target = pair.server.expose(70'001);
            Request request = write(source.sge(), target.at());
            post(pair.client, signalled ? request : request.unsignalled());
            spoil(source, offset);
            pair.run_until_idle();
            EXPECT_TRUE(found(pair.client.host, "buffer-changed",
                              {"pid=100 process=\"test\" qp=" + std::to_string(pair.client.qp.number), "request=write",
                               "bytes=70001"}));
            EXPECT_EQ(target.bytes(), source.bytes()) << "the request was not late";
        }
    }
}

TEST_P(EveryFormat, BothEndsOfAVeryLongBufferAreChecked)
{
    for (const size_t offset : {0, (6 << 20) - 1}) {
        Pair pair{strict_scene(format())};
        pair.world.logging = pair.world.inspecting = false;
        Region& source = pair.client.expose(6 << 20);
        post(pair.client, write(source.sge(), pair.server.expose(6 << 20).at()));
        spoil(source, offset);
        pair.run_until_idle();
        EXPECT_TRUE(found(pair.client.host, "buffer-changed"));
    }
}

TEST_P(EveryFormat, ABufferMayChangeAfterItsCompletionOrAnInlinePostAndBesideItself)
{
    Pair pair{strict_scene(format())};
    Region &source = pair.client.expose(100, kAllAccess, Layout::kContiguous), &target = pair.server.expose(100);
    post(pair.client, write(source.sge(1, 50), target.at()));
    spoil(source, 0);
    spoil(source, 51);
    EXPECT_TRUE(succeeded(pair.client.send_cq.await()));
    spoil(source, 10);
    post(pair.client, write(source.sge(0, 20), target.at()).flagged(HCA_INLINE));
    spoil(source, 10);
    EXPECT_TRUE(blameless(pair));
}

TEST_P(EveryFormat, ASendFromWhatAReadWillFillNeedsAFence)
{
    enum Fence { kNone, kOwn, kBetween, kOnTheRead };
    for (const Fence fence : {kNone, kOwn, kBetween, kOnTheRead}) {
        Pair pair{strict_scene(format())};
        Region &local = pair.client.expose(300), &from = pair.server.expose(100), &to = pair.server.expose(100);
        Region& alias = *pair.client.host.register_memory(pair.client.pd, *local.memory);
        const auto fenced = [&](Request request, Fence at) {
            return fence == at ? request.flagged(HCA_FENCE) : request;
        };
        post(pair.client, fenced(read(local.sge(0, 100), from.at()), kOnTheRead));
        post(pair.client, fenced(write(local.sge(100, 100), to.at()), kBetween));
        post(pair.client, fenced(write(alias.sge(99, 100), to.at()), kOwn));
        pair.run_until_idle();
        EXPECT_TRUE(fence == kOwn || fence == kBetween ? blameless(pair) : found(pair.client.host, "unfenced"));
    }
}

TEST_P(EveryFormat, OneAddressInTwoRegionsNeedNotBeOneBuffer)
{
    Pair pair{strict_scene(format())};
    Host& host = pair.client.host;
    Region& one = *host.register_memory(pair.client.pd, pair.world.allocate(100), kAllAccess, nullptr, 0x1000);
    Region& other = *host.register_memory(pair.client.pd, pair.world.allocate(100), kAllAccess, nullptr, 0x1000);
    post(pair.client, read(one.sge(), pair.server.expose(100).at()));
    post(pair.client, write(other.sge(), pair.server.expose(100).at()));
    post(pair.client, read(other.sge(), pair.server.expose(100).at()));
    EXPECT_TRUE(blameless(pair));
}

TEST_P(WithAtomics, ASendFromAnAtomicsResultNeedsAFence)
{
    Pair pair{strict_scene(format())};
    Region &result = pair.client.expose_word(0), &counter = pair.server.expose_word(7);
    post(pair.client, fetch_add(result.sge(), counter.at(), 1));
    post(pair.client, write(result.sge(), counter.at()));
    pair.run_until_idle();
    EXPECT_TRUE(found(pair.client.host, "unfenced", {"earlier atomic"}));
}

TEST_P(EveryFormat, EachUseOfALostPageIsFoundAndNoUseOfItsNeighbour)
{
    for (const int use : {0, 1, 2, 3, 4}) {
        for (const size_t offset : {0, 4096}) {
            Pair pair{strict_scene(format())};
            Region &ours = pair.client.expose(8192), &theirs = pair.server.expose(8192);
            End& blamed = use < 2 ? pair.client : pair.server;
            Memory& memory = *(use < 2 ? ours : theirs).memory;
            memory.unmapped.push_back(memory.address() + 4096);
            pair.server.receive(theirs.sge(offset, 4096));
            const hca_sge sge = ours.sge(offset, 4096);
            EXPECT_TRUE(succeeded(pair.client.execute(use == 4       ? send(sge)
                                                      : use % 2 == 0 ? write(sge, theirs.at(offset))
                                                                     : read(sge, theirs.at(offset)))));
            EXPECT_TRUE(offset == 0 ? blameless(pair) : found(blamed.host, "stale-registration")) << use;
        }
    }
}

TEST_P(EveryFormat, AQueueFullOfUnsignalledSendsIsFound)
{
    for (const bool signals : {false, true}) {
        Pair pair{strict_scene(format())};
        const Request request = write(pair.client.expose(8).sge(), pair.server.expose(8).at());
        const u32 depth = pair.client.qp.caps.max_send_wr;
        for (u32 round = 0; round < (signals ? 5 : 1); ++round) {
            for (u32 i = 1; i < depth; ++i)
                post(pair.client, Request{request}.unsignalled());
            if (signals) {
                EXPECT_TRUE(succeeded(pair.client.execute(request)));
            }
        }
        post(pair.client, Request{request}.unsignalled());
        if (!signals && format() == 0) {
            EXPECT_TRUE(blameless(pair));
            post(pair.client, request);
        }
        pair.run_until_idle();
        EXPECT_TRUE(signals ? blameless(pair) : found(pair.client.host, "queue-overflow"));
    }
}

TEST(Strict, CompletionsThatAreNeverPolledFreeNoSlots)
{
    Scene scene = strict_scene(0);
    scene.processes = false;
    Pair pair{scene};
    ASSERT_EQ(pair.client.qp.caps.max_send_wr, 64U);
    const Request request = write(pair.client.expose(8).sge(), pair.server.expose(8).at());
    for (int i = 0; i < 200; ++i) {
        post(pair.client, request);
        pair.run_until_idle();
    }
    EXPECT_TRUE(found(pair.client.host, "queue-overflow", {"module=\"consumer\"", "max_send_wr is 64"}));
}

TEST_P(EveryFormat, AReceiveThatFollowsItsSendIsMissingUnlessRetriesAreEndless)
{
    for (const u8 rnr_retry : {0, 6, 7}) {
        for (const bool in_time : {false, true}) {
            Scene scene = strict_scene(format());
            scene.connection.rnr_retry = rnr_retry;
            Pair pair{scene};
            pair.server.expect(8);
            if (in_time)
                pair.server.expect(8);
            post(pair.client, send(pair.client.expose(8).sge()));
            post(pair.client, send(pair.client.expose(8).sge()));
            pair.server.expect(8);
            pair.run_until_idle();
            EXPECT_TRUE(in_time || rnr_retry == 7 ? blameless(pair)
                                                  : found(pair.server.host, "missing-receive",
                                                          {"rnr_retry is " + std::to_string(rnr_retry)}));
        }
    }
}

TEST_P(WithSrq, AnEmptySrqIsFoundOnceAndOnAnotherMachineByTheSender)
{
    for (const bool apart : {false, true}) {
        Scene scene = strict_scene(format());
        scene.processes = false;
        scene.server_srq_entries = 4;
        scene.connection.rnr_retry = 2;
        Pair pair{scene};
        pair.client.host.is_remote = pair.server.host.is_remote = apart;
        EXPECT_EQ(pair.client.execute(send(pair.client.expose(8).sge())).status, HCA_RNR_RETRY_EXCEEDED);
        EXPECT_TRUE(found((apart ? pair.client : pair.server).host, "missing-receive"));
        EXPECT_TRUE(findings_of((apart ? pair.server : pair.client).host).empty());
    }
}

TEST_P(WithUc, AUcMessageWithNoReceiveIsFound)
{
    Scene scene = strict_scene(format());
    scene.qp.type = HCA_QP_UC;
    Pair pair{scene};
    pair.client.execute(send(pair.client.expose(8).sge()));
    pair.run_until_idle();
    EXPECT_TRUE(found(pair.server.host, "missing-receive", {"UC drops it"}));
}

TEST_P(EveryFormat, MoreReadsThanThePeerTakesAreFoundEvenIfTheyWork)
{
    for (const bool waits : {false, true}) {
        Scene scene = strict_scene(format());
        scene.connection.max_dest_rd_atomic = 1;
        Pair pair{scene};
        for (int i = 0; i < 2; ++i) {
            pair.client.qp.post(read(pair.client.expose(8).sge(), pair.server.expose(8).at()));
            pair.world.run_for(waits ? kSecond : kMillisecond);
        }
        EXPECT_TRUE(waits ? blameless(pair)
                          : found(pair.client.host, "connection-mismatch", {"of 16", "max_dest_rd_atomic is 1."}));
    }
}

// When each of 100 SENDs completed at its sender, and at its receiver.
std::vector<std::pair<Time, Time>> completion_times(u64 seed)
{
    Scene scene = strict_scene(0, seed);
    scene.processes = false;
    Pair pair{scene};
    Region& source = pair.client.expose(8);
    std::vector<std::pair<Time, Time>> times(100);
    for (auto& [sent, received] : times) {
        pair.server.expect(8);
        const Time start = pair.world.now();
        pair.client.qp.post(send(source.sge()));
        pair.world.run_until([&, &sent = sent, &received = received] {
            sent += pair.client.send_cq.poll().size() * (pair.world.now() - start);
            received += pair.server.recv_cq.poll().size() * (pair.world.now() - start);
            return sent != 0 && received != 0;
        });
    }
    return times;
}

TEST(Strict, TheSeedDecidesHowLateRequestsAreAndWhichQueueCompletesFirst)
{
    const auto times = completion_times(1);
    EXPECT_EQ(times, completion_times(1));
    EXPECT_NE(times, completion_times(2));
    std::set<bool> orders;
    for (const auto& [sent, received] : times) {
        EXPECT_GE(std::min(sent, received), 250 * kMicrosecond);
        orders.insert(sent < received);
    }
    EXPECT_EQ(orders.size(), 2U);
}

TEST_P(EveryFormat, LateCompletionsKeepTheirOrderAndPrecedeTheFlush)
{
    for (u64 seed = 0; seed < 20; ++seed) {
        Pair pair{strict_scene(format(), seed)};
        Region& source = pair.client.expose(8);
        Numbers ids;
        for (u64 id = 0; id < 60; ++id) {
            ids.push_back(id);
            pair.server.expect(8, id);
            if (id < 50)
                pair.client.qp.post(send(source.sge()).with_id(id));
        }
        pair.world.run_until([&] { return pair.server.counter(hca_rx_send_requests) == 50; });
        pair.server.qp.move_to(HCA_ERR);
        pair.run_until_idle();
        Numbers statuses(60, HCA_FLUSHED);
        std::fill_n(statuses.begin(), 50, HCA_SUCCESS);
        const std::vector<hca_wc> received = pair.server.recv_cq.poll();
        EXPECT_EQ(wr_ids_of(received), ids);
        EXPECT_EQ(statuses_of(received), statuses);
        ids.resize(50);
        EXPECT_EQ(wr_ids_of(pair.client.send_cq.poll()), ids);
    }
}

TEST_P(WithSrq, AnSrqGetsBackTheReceivesOfAQpThatGoesWithLateCompletions)
{
    Scene scene = strict_scene(format());
    scene.processes = false;
    scene.server_srq_entries = 16;
    Pair pair{scene};
    Region& source = pair.client.expose(8);
    const u32 room = pair.server.srq->granted.max_wr;
    for (u32 i = 0; i < room; ++i) {
        pair.server.expect(8);
        pair.client.qp.post(send(source.sge()));
    }
    pair.world.run_until([&] { return pair.server.counter(hca_rx_send_requests) == room; });
    pair.server.qp.destroy();
    EXPECT_LT(pair.server.recv_cq.poll().size(), room);
    for (u32 i = 0; i < room; ++i)
        EXPECT_EQ(pair.server.srq->try_receive(source.sge()), 0);
}

TEST_P(EveryFormat, CorrectTrafficOnABadLinkIsNotBlamed)
{
    for (u64 seed = 0; seed < 4; ++seed) {
        Scene scene = strict_scene(format(), seed);
        scene.seed = seed + 1;
        scene.tid = scene.tid_always = seed % 2 == 0;
        scene.connection.rnr_retry = 0;
        Pair pair{scene};
        pair.world.logging = false;
        pair.to_server.faults.loss = pair.to_client.faults.loss = 0.02;
        for (int round = 0; round < 10; ++round) {
            const size_t bytes = 1 + pair.world.random.below(600'000);
            Region &local = pair.client.expose(bytes), &from = pair.server.expose(bytes);
            Region &inbox = pair.server.expect(bytes), &to = pair.server.expose(bytes);
            post(pair.client, write(local.sge(), to.at()));
            post(pair.client, read(local.sge(), from.at()));
            post(pair.client, send(local.sge()).flagged(HCA_FENCE));
            for (int i = 0; i < 3; ++i)
                ASSERT_TRUE(succeeded(pair.client.send_cq.await()));
            ASSERT_TRUE(succeeded(pair.server.recv_cq.await()));
            ASSERT_EQ(inbox.bytes(), from.bytes());
        }
        EXPECT_TRUE(blameless(pair));
    }
}

void change_buffers(Pair& pair, int times)
{
    Region &source = pair.client.expose(8), &target = pair.server.expose(8);
    for (int i = 0; i < times; ++i) {
        post(pair.client, write(source.sge(), target.at()));
        spoil(source, 0);
        pair.client.send_cq.await();
    }
}

TEST(Strict, ARepeatedMistakeIsCountedAndStopsItsOwnerOnceButNeverTheKernel)
{
    for (const bool processes : {true, false}) {
        Scene scene = strict_scene(0);
        scene.strict.mode = HCA_STRICT_STOP;
        scene.processes = processes;
        Pair pair{scene};
        kernel().stopped.clear();
        kernel().findings_logged = 0;
        const env_process creator = std::exchange(kernel().caller, {1, 555, "bystander"});
        change_buffers(pair, 30);
        kernel().caller = creator;
        EXPECT_TRUE(found(pair.client.host, "buffer-changed", {"count=30 "}));
        EXPECT_EQ(kernel().stopped, std::vector<u32>(processes ? 1 : 0, creator.pid));
        EXPECT_EQ(kernel().findings_logged, 1U);
    }
}

TEST(Strict, OnlyTheKindsThatAreNamedAreSuppressed)
{
    for (const char* names : {"unfenced,buffer-changed\n", "unfenced", ""}) {
        Scene scene = strict_scene(0);
        ASSERT_EQ(hca_parse_kinds(names, &scene.strict.suppressed), 0);
        Pair pair{scene};
        change_buffers(pair, 1);
        EXPECT_EQ(findings_of(pair.client.host).size(), std::strchr(names, ',') != nullptr ? 0U : 1U);
    }
    u32 kinds = 0;
    EXPECT_EQ(hca_parse_kinds("unfenced,buffer", &kinds), -EINVAL);
}

TEST(Strict, AnOrdinaryDeviceIsNeitherLateNorWatchful)
{
    Pair pair{Scene{.processes = true}};
    const Time start = pair.world.now();
    change_buffers(pair, 1);
    EXPECT_LT(pair.world.now() - start, 200 * kMicrosecond);
    EXPECT_TRUE(blameless(pair));
}

}  // namespace
}  // namespace sim
