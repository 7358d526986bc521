// SPDX-License-Identifier: GPL-2.0
// On-demand regions, whose pages come and go, and dma-buf regions.
#include "kunit/host/unit/suite.h"

namespace sim {
namespace {

constexpr u32 kOnDemand = kAllAccess | HCA_ON_DEMAND;
constexpr u32 kBytes = 5 * kPageBytes;

// None of its pages is resident.
Region& on_demand(End& end, size_t bytes = kBytes, u32 access = kOnDemand)
{
    Memory& memory = end.host.world.allocate(bytes);
    kernel().paging.evict(memory);
    return *end.host.register_memory(end.pd, memory, access);
}

Region& implicit(End& end)
{
    return *end.host.register_range(end.pd, end.host.world.allocate(kBytes), {0, ~u64{0}, 0, kOnDemand});
}

u64 page_of(const Region& region, u32 index)
{
    return region.memory->address() + u64{index} * kPageBytes;
}

int advise(End& end, const hca_sge& range, hca_advice advice = HCA_PREFETCH_WRITE, bool wait = true)
{
    return hca_mr_advise(end.pd.handle, advice, wait, &range, 1);
}

// Each way in which an RC request can meet a page. Page 2 of `paged` is in the middle of the transfer.
struct Meeting {
    enum Kind { kWriteFrom, kWriteTo, kSendTo, kReadFrom, kReadTo };
    static constexpr Kind kKinds[] = {kWriteFrom, kWriteTo, kSendTo, kReadFrom, kReadTo};

    Meeting(Pair& pair, Kind which, u32 bytes = kBytes)
        : kind(which), at_client(kind == kWriteFrom || kind == kReadTo), owner(at_client ? pair.client : pair.server),
          paged(on_demand(owner, bytes)), pinned((at_client ? pair.server : pair.client).expose(bytes))
    {
        const Region& local = at_client ? paged : pinned;
        const Region& remote = at_client ? pinned : paged;
        if (kind == kSendTo)
            pair.server.receive(remote.sge());
        pair.client.qp.post(kind == kSendTo     ? send(local.sge())
                            : kind >= kReadFrom ? read(local.sge(), remote.at())
                                                : write(local.sge(), remote.at()));
    }

    bool arrived() const { return paged.bytes() == pinned.bytes(); }

    Kind kind;
    bool at_client;
    End& owner;
    Region &paged, &pinned;
};

TEST_P(EveryFormat, AShortFaultShowsNothingOnTheWire)
{
    for (const Meeting::Kind kind : Meeting::kKinds) {
        SCOPED_TRACE(kind);
        Pair pair{scene(Connection{.retry_cnt = 0, .rnr_retry = 0})};
        const Meeting meeting{pair, kind};
        EXPECT_TRUE(succeeded(pair.client.send_cq.await()));
        EXPECT_TRUE(meeting.arrived());
        EXPECT_EQ(meeting.owner.counter(hca_page_faults), 1U);
        EXPECT_EQ(pair.server.counter(hca_rx_packets), pair.client.counter(hca_tx_packets));
        EXPECT_EQ(pair.client.counter(hca_retransmitted_packets) + pair.server.counter(hca_duplicate_request), 0U);
    }
}

TEST_P(EveryFormat, ALongFaultSpendsNoRetryAndDelaysNoOtherQp)
{
    for (const bool tid : {false, true}) {
        for (const Meeting::Kind kind : Meeting::kKinds) {
            SCOPED_TRACE(testing::Message() << kind << (tid ? " with extensions" : ""));
            Pair pair{Scene{.format = format(), .tid = tid, .connection = {.retry_cnt = 1}}};
            const Meeting meeting{pair, kind};
            kernel().paging.stuck = {page_of(meeting.paged, 2)};
            pair.world.run_for(10 * kSecond);
            EXPECT_EQ(meeting.owner.qp.report().waiting_for, std::string{"a page"});

            End client{pair.client.host}, server{pair.server.host};
            connect(client.qp, server.qp);
            const Time began = pair.world.now();
            EXPECT_TRUE(succeeded(client.execute(write(on_demand(client).sge(), on_demand(server).at()))));
            EXPECT_LT(pair.world.now() - began, kMoment);

            kernel().paging.stuck.clear();
            EXPECT_TRUE(succeeded(pair.client.send_cq.await()));
            EXPECT_TRUE(meeting.arrived());
            EXPECT_EQ(pair.client.counter(hca_local_ack_timeout_err), 0U);
        }
    }
}

TEST_P(EveryFormat, TidRdmaWaitsForALongFault)
{
    for (const Meeting::Kind kind : Meeting::kKinds) {
        SCOPED_TRACE(kind);
        Pair pair{Scene{.format = format(), .tid = true, .tid_always = true, .connection = {.timeout = 14}}};
        const Meeting meeting{pair, kind, 600 * kKiB};
        kernel().paging.stuck = {page_of(meeting.paged, 70)};
        pair.world.run_for(3 * kSecond);
        kernel().paging.stuck.clear();
        EXPECT_TRUE(succeeded(pair.client.send_cq.await()));
        EXPECT_TRUE(meeting.arrived());
        EXPECT_EQ(pair.client.counter(hca_tid_write_requests) + pair.client.counter(hca_tid_read_requests),
                  kind == Meeting::kSendTo ? 0U : 1U);
    }
}

// The world's end checks that the job then stops, and that nothing leaks.
TEST_P(EveryFormat, AFaultThatNeverResolvesHoldsUpNoTeardown)
{
    for (const Meeting::Kind kind : Meeting::kKinds) {
        Pair pair{format()};
        const Meeting meeting{pair, kind};
        kernel().paging.stuck = {page_of(meeting.paged, 2)};
        pair.world.run_for(kMoment);
        EXPECT_EQ(meeting.paged.destroy(), 0);
        pair.run_until_idle();
        EXPECT_NE(pair.client.send_cq.await().status, HCA_SUCCESS);
    }
    for (const Meeting::Kind kind : Meeting::kKinds) {
        Pair pair{format()};
        const Meeting meeting{pair, kind};
        kernel().paging.stuck = {page_of(meeting.paged, 2)};
        pair.world.run_for(kMoment);
        EXPECT_EQ(meeting.owner.qp.move_to(HCA_ERR), 0);
        pair.run_until_idle();
        EXPECT_TRUE(meeting.owner.qp.inbox.empty());
    }
}

TEST_P(EveryFormat, AnAddressThatCannotBeMappedIsAnAccessError)
{
    for (const Time fault_time : {kMicrosecond, 100 * kMillisecond}) {
        const auto status_of = [&](auto make_request) {
            Pair pair{format()};
            kernel().paging.fault_time = [=] { return fault_time; };
            const hca_sge hole{Paging::kHole, 100, implicit(pair.client).key};
            const Remote remote_hole{Paging::kHole, implicit(pair.server).key};
            pair.server.receive(hca_sge{Paging::kHole, 100, remote_hole.key});
            const u8 status =
                pair.client.execute(make_request(pair.client.expose(100), pair.server.expose(100), hole, remote_hole))
                    .status;
            const auto& failures = (status == HCA_LOCAL_PROTECTION_ERROR ? pair.client : pair.server).host.failures;
            EXPECT_NE(failures.at(0).find("check=\"the process has no"), std::string::npos) << failures[0];
            return status;
        };
        EXPECT_EQ(status_of([](auto&, auto& to, auto hole, auto) { return write(hole, to.at()); }),
                  HCA_LOCAL_PROTECTION_ERROR);
        EXPECT_EQ(status_of([](auto&, auto& from, auto hole, auto) { return read(hole, from.at()); }),
                  HCA_LOCAL_PROTECTION_ERROR);
        EXPECT_EQ(status_of([](auto& own, auto&, auto, auto hole) { return write(own.sge(), hole); }),
                  HCA_REMOTE_ACCESS_ERROR);
        EXPECT_EQ(status_of([](auto& own, auto&, auto, auto hole) { return read(own.sge(), hole); }),
                  HCA_REMOTE_ACCESS_ERROR);
        EXPECT_EQ(status_of([](auto& own, auto&, auto, auto) { return send(own.sge()); }), HCA_REMOTE_OPERATION_ERROR);
    }
}

TEST_P(EveryFormat, APageThatWasReadIsNotWrittenUnlessTheProcessMay)
{
    Pair pair{format()};
    const Region &own = pair.client.expose(kBytes), &remote = on_demand(pair.server);
    const Bytes before = remote.bytes();
    kernel().paging.read_only = {page_of(remote, 0)};
    EXPECT_TRUE(succeeded(pair.client.execute(read(pair.client.expose(kBytes).sge(), remote.at()))));
    EXPECT_EQ(pair.client.execute(write(own.sge(), remote.at())).status, HCA_REMOTE_ACCESS_ERROR);
    EXPECT_TRUE(remote.bytes() == before);
}

TEST_P(EveryFormat, ASparseRegionCostsOnlyWhatIsPresent)
{
    constexpr u64 kTiB = u64{1} << 40;
    Pair pair{format()};
    Memory& memory = pair.world.allocate(kBytes);
    const Region& source = pair.client.expose(kBytes);
    const size_t before = kernel().borrowed.bytes;
    const u64 start = memory.address() - kTiB / 2;
    const Region& huge = *pair.server.host.register_range(pair.server.pd, memory, {start, kTiB, start, kOnDemand});
    const size_t empty = kernel().borrowed.bytes;
    EXPECT_LT(empty - before, 8 * kKiB);

    EXPECT_TRUE(succeeded(pair.client.execute(write(source.sge(), huge.at()))));
    EXPECT_TRUE(huge.bytes() == source.bytes());
    EXPECT_EQ(kernel().borrowed.bytes - empty, 4 * kPageBytes);
    kernel().paging.evict(memory);
    EXPECT_EQ(kernel().borrowed.bytes, empty);
    EXPECT_EQ(kernel().borrowed.pins, 1U);
}

TEST_P(EveryFormat, AShortMessageFaultsInNoMoreOfItsReceive)
{
    Pair pair{format()};
    const Region& inbox = on_demand(pair.server);
    pair.server.receive(inbox.sge());
    EXPECT_TRUE(succeeded(pair.client.execute(send(pair.client.expose(100).sge()))));
    EXPECT_EQ(kernel().paging.evicted.size(), 4U);
}

TEST_P(EveryFormat, AdviceSavesFaults)
{
    struct Case {
        hca_advice advice;
        bool wait;
        u64 faults;
    };
    for (const auto [advice, wait, faults] :
         {Case{HCA_PREFETCH_WRITE, true, 0}, Case{HCA_PREFETCH_WRITE, false, 0}, Case{HCA_PREFETCH, true, 2}}) {
        Pair pair{format()};
        const Region& target = on_demand(pair.server, 100 * kPageBytes);
        EXPECT_EQ(advise(pair.server, target.sge(), advice, wait), 0);
        EXPECT_EQ(kernel().paging.evicted.empty(), wait);
        pair.run_until_idle();
        EXPECT_TRUE(succeeded(pair.client.execute(write(pair.client.expose(100 * kPageBytes).sge(), target.at()))));
        EXPECT_EQ(pair.server.counter(hca_page_faults), faults);
    }
}

TEST_P(EveryFormat, AnInterruptedPrefetchGoesOn)
{
    Pair pair{format()};
    const Region& target = on_demand(pair.server, 100 * kPageBytes);
    kernel().paging.stuck.insert(*std::next(kernel().paging.evicted.begin(), 70));
    EXPECT_EQ(advise(pair.server, target.sge(), HCA_PREFETCH_WRITE, false), 0);
    World::current()->run_for(250 * kMillisecond);
    EXPECT_FALSE(kernel().paging.evicted.empty());
    kernel().paging.stuck.clear();
    pair.run_until_idle();
    EXPECT_TRUE(kernel().paging.evicted.empty());
}

TEST_P(EveryFormat, AdviceWithoutFaultsTakesWhatTheProcessHas)
{
    Pair pair{format()};
    const Region& source = on_demand(pair.client);
    kernel().paging.evicted = {page_of(source, 0), page_of(source, 1)};
    EXPECT_EQ(advise(pair.client, source.sge(), HCA_PREFETCH_NO_FAULT), 0);
    EXPECT_EQ(kernel().paging.evicted.size(), 2U);
    EXPECT_TRUE(succeeded(pair.client.execute(write(source.sge(2 * kPageBytes), pair.server.expose(kBytes).at()))));
    EXPECT_EQ(pair.client.counter(hca_page_faults), 0U);
}

TEST_P(EveryFormat, BadAdviceIsRefused)
{
    Pair pair{format()};
    End& end = pair.client;
    const Region& region = on_demand(end);
    End stranger{end.host};
    EXPECT_EQ(advise(end, {region.iova, 1, next_key(region.key)}), -ENOENT);
    EXPECT_EQ(advise(end, end.expose(1).sge()), -EINVAL);
    EXPECT_EQ(advise(end, region.sge(1, kBytes)), -EFAULT);
    EXPECT_EQ(advise(end, {Paging::kHole, 1, implicit(end).key}), -EFAULT);
    EXPECT_EQ(advise(stranger, region.sge()), -EPERM);
    EXPECT_EQ(advise(end, on_demand(end, 1, HCA_ON_DEMAND).sge()), -EPERM);
    EXPECT_EQ(advise(end, region.sge(), static_cast<hca_advice>(3)), -EOPNOTSUPP);
    EXPECT_EQ(advise(end, region.sge(0, 0)), 0);
}

TEST_P(EveryFormat, ARegionCanBeReregisteredOnDemandAndBack)
{
    Pair pair{format()};
    const Region& target = pair.server.expose(kBytes);
    for (const u32 access : {kOnDemand, kAllAccess}) {
        const hca_mr_spec spec{.access = access};
        EXPECT_EQ(hca_mr_reregister(target.handle, HCA_NEW_ACCESS, nullptr, &spec), 0);
        EXPECT_EQ(kernel().paging.mirrors.size(), access == kOnDemand ? 1U : 0U);
        const Region& source = pair.client.expose(kBytes);
        EXPECT_TRUE(succeeded(pair.client.execute(write(source.sge(), target.at()))));
        EXPECT_TRUE(target.bytes() == source.bytes());
    }
}

TEST_P(EveryFormat, EachStepOfPagingMayRunOutOfMemory)
{
    for (u32 step = 0;; ++step) {
        Pair pair{format()};
        const Region& target = on_demand(pair.server);
        Memory& memory = pair.world.allocate(kBytes);
        kernel().fail_step(step);
        const Created<Region> source = pair.client.host.register_memory(pair.client.pd, memory, kOnDemand);
        if (source.error == 0) {
            EXPECT_TRUE(succeeded(pair.client.execute(write(source->sge(), target.at()))));
            EXPECT_TRUE(target.bytes() == source->bytes());
        }
        if (!kernel().step_failed())
            break;
    }
}

TEST_P(WithWindows1, AWindowOpensAnOnDemandRegion)
{
    Pair pair{of_processes()};
    const Region& region = on_demand(pair.server, kBytes, kOnDemand | HCA_MAY_BIND);
    const u32 key = next_key(pair.server.host.create_window(pair.server.pd, 1)->key);
    const Region& source = pair.client.expose(6000);
    EXPECT_TRUE(succeeded(pair.server.execute(bind_window(key, region.at(5000), 6000, HCA_REMOTE_WRITE))));
    EXPECT_TRUE(succeeded(pair.client.execute(write(source.sge(), {region.iova + 5000, key}))));
    EXPECT_TRUE(region.bytes(5000, 6000) == source.bytes());
}

// The first message waits out a short fault. The second meets one that is too long, and the third takes its receive.
void check_unreliable(Pair& pair, u32 bytes, u32 skipped)
{
    const auto deliver = [&](const Region& source) {
        const Request request = send(source.sge());
        EXPECT_TRUE(
            succeeded(pair.client.execute(skipped != 0 ? pair.client.addressed(request, pair.server) : request)));
        pair.world.run_for(kSecond);
        return pair.server.recv_cq.poll().size();
    };
    const Region &source = on_demand(pair.client, bytes), &inbox = on_demand(pair.server);
    pair.server.receive(inbox.sge());
    EXPECT_EQ(deliver(source), 1U);
    EXPECT_TRUE(inbox.bytes(skipped, bytes) == source.bytes());

    kernel().paging.evict(*inbox.memory);
    kernel().paging.stuck = {page_of(inbox, 0)};
    pair.server.receive(inbox.sge());
    EXPECT_EQ(deliver(source), 0U);
    EXPECT_EQ(pair.server.counter(hca_rx_drop_page_fault), 1U);
    kernel().paging.stuck.clear();
    pair.run_until_idle();
    EXPECT_EQ(deliver(source), 1U);
    EXPECT_EQ(pair.server.counter(hca_out_of_sequence), 0U);
}

TEST_P(WithUc, AUcMessageWaitsAWhileForItsPage)
{
    Pair pair{scene(HCA_QP_UC)};
    check_unreliable(pair, 3 * kPageBytes, 0);
}

TEST_P(EveryFormat, ADatagramWaitsAWhileForItsPage)
{
    Pair pair{scene(HCA_QP_UD)};
    check_unreliable(pair, 1000, 40);
}

TEST_P(EveryFormat, ADmabufRegionIsPartOfItsBuffer)
{
    Pair pair{format()};
    Memory& buffer = pair.world.allocate(kBytes, Layout::kContiguous);
    Host& host = pair.server.host;
    EXPECT_EQ(host.register_dmabuf(pair.server.pd, buffer, {1, kBytes, 1, kAllAccess}).error, -EINVAL);
    const Region& target = *host.register_dmabuf(pair.server.pd, buffer, {5000, 9000, 0x7000'0000, kAllAccess});
    const hca_mr_spec narrower{};
    EXPECT_EQ(hca_mr_reregister(target.handle, HCA_NEW_ACCESS, nullptr, &narrower), -EOPNOTSUPP);
    const Region& source = pair.client.expose(9000);
    EXPECT_TRUE(succeeded(pair.client.execute(write(source.sge(), target.at(5000)))));
    EXPECT_TRUE(target.bytes(5000, 9000) == source.bytes());
    EXPECT_EQ(pair.client.execute(write(source.sge(), target.at(5001))).status, HCA_REMOTE_ACCESS_ERROR);
}

}  // namespace
}  // namespace sim
