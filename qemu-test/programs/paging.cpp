// SPDX-License-Identifier: GPL-2.0
// On-demand regions: every verb on them, what they cost, and how they follow the process's memory.
#include "paging.h"

#include <signal.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>

using namespace support;
using namespace paging;

namespace {

constexpr size_t kHugePage = 2 * size_t{kMiB};

// T4's completions cannot say at which end access was refused.
ibv_wc_status refused(const Devices& devices)
{
    constexpr uint32_t kChelsio = 0x1425;
    return devices.client.limits().vendor_id == kChelsio ? IBV_WC_LOC_ACCESS_ERR : IBV_WC_REM_ACCESS_ERR;
}

void round_trip(const Devices& devices, const Link& link, uint32_t bytes)
{
    const Buffer source{devices.client, bytes, kOnDemand}, copy{devices.client, bytes, kOnDemand};
    const Buffer target{devices.server, bytes + 100, kOnDemand}, inbox{devices.server, bytes, kOnDemand};
    source.fill(bytes);
    link.server.receive(inbox.sge());
    link.client.post(write(source.sge(), target.remote(99)));
    link.client.post(read(copy.sge(), target.remote(99)));
    link.client.post(send(source.sge()));
    for (int i = 0; i < 3; ++i)
        link.client.send_cq().expect();
    CHECK_EQ(link.server.recv_cq().expect().byte_len, bytes);
    CHECK(holds(target.bytes(99, bytes), bytes) && copy.holds(bytes) && inbox.holds(bytes));
    CHECK(is_zero(target.bytes(0, 99)) && is_zero(target.bytes(99 + bytes, 1)));
}

// An on-demand region at the server, and a client that reaches into it.
struct Probe {
    explicit Probe(const Devices& devices, size_t size = kMiB)
        : region(devices.server, size, kOnDemand), local(devices.client, kLength, kPinned), link(devices, kOptions)
    {
    }

    void put(uint32_t seed, size_t offset = 0, ibv_wc_status status = IBV_WC_SUCCESS,
             Where where = Where::current()) const
    {
        local.fill(seed);
        link.client.run(write(local.sge(), region.remote(offset)), status, where);
    }
    std::span<const uint8_t> get(size_t offset = 0, ibv_wc_status status = IBV_WC_SUCCESS,
                                 Where where = Where::current()) const
    {
        link.client.run(read(local.sge(), region.remote(offset)), status, where);
        return local.bytes();
    }
    std::span<uint8_t> at(size_t offset = 0) const { return region.bytes(offset, kLength); }

    static constexpr uint32_t kLength = 3 * kPage;
    Buffer region, local;
    Link link;
};

template <typename Action>
void check_prompt(Action action, Where where = Where::current())
{
    const auto start = std::chrono::steady_clock::now();
    action();
    if (std::chrono::steady_clock::now() - start > Duration{8000})
        fail("it waited for the fault", where);
}

}  // namespace

CASE(reliable_verbs)
{
    ibv_device_attr_ex abilities;
    must(ibv_query_device_ex(devices.server.context(), nullptr, &abilities));
    CHECK_EQ(abilities.odp_caps.general_caps, IBV_ODP_SUPPORT | IBV_ODP_SUPPORT_IMPLICIT);
    const Link link{devices, kOptions};
    for (const uint32_t bytes : {1U, kPage + 1, 70'001U, kMiB / 4, 5 * kMiB + 3})
        round_trip(devices, link, bytes);
}

CASE(untouched_memory_reads_as_zeros)
{
    const Link link{devices, kOptions};
    const Buffer untouched{devices.client, kMiB, kOnDemand}, target{devices.server, kMiB, kPinned};
    const Buffer remote{devices.server, kMiB, kOnDemand};
    target.fill(1);
    link.client.run(write(untouched.sge(), target.remote()));
    CHECK(is_zero(target.bytes()));
    untouched.fill(2);
    link.client.run(read(untouched.sge(), remote.remote()));
    CHECK(is_zero(untouched.bytes()));
}

CASE(atomics)
{
    const Link link{devices};
    const Buffer original{devices.client, kMiB, kOnDemand};
    const Buffer counters{devices.server, kMiB, kOnDemand | IBV_ACCESS_REMOTE_ATOMIC};
    const auto word = [](const Buffer& buffer, size_t offset) {
        return *reinterpret_cast<const uint64_t*>(buffer.bytes(offset, 8).data());
    };
    link.client.post(fetch_add(original.sge(0, 8), counters.remote(), 5));
    link.client.post(fetch_add(original.sge(kMiB / 2, 8), counters.remote(), 6));
    link.client.post(compare_swap(original.sge(kMiB - 8, 8), counters.remote(kMiB - 8), 0, 7));
    for (int i = 0; i < 3; ++i)
        link.client.send_cq().expect();
    CHECK(word(counters, 0) == 11 && word(original, kMiB / 2) == 5 && word(counters, kMiB - 8) == 7);
}

// Nothing is sent twice here, so no packet may be lost to a fault.
CASE(unreliable_connections)
{
    const Link link{devices, {.type = IBV_QPT_UC, .access = IBV_ACCESS_REMOTE_WRITE}};
    const Buffer source{devices.client, kMiB / 4, kOnDemand};
    const Buffer target{devices.server, kMiB / 4, kOnDemand}, inbox{devices.server, kMiB / 4, kOnDemand};
    source.fill(3);
    link.server.receive(inbox.sge());
    link.client.run(write(source.sge(), target.remote()));
    link.client.run(send(source.sge()));
    link.server.recv_cq().expect();
    CHECK(target.holds(3) && inbox.holds(3));
}

CASE(datagrams)
{
    const Link link{devices, {.type = IBV_QPT_UD}};
    const auto ah = devices.client.make_ah(devices.server.gid());
    const Buffer source{devices.client, 1000, kOnDemand}, inbox{devices.server, 16 * kMiB, kOnDemand};
    source.fill(4);
    const auto place = [](size_t i) { return i * kMiB + kPage - 20; };
    for (size_t i = 0; i < 16; ++i)
        link.server.receive(inbox.sge(place(i), kGrhBytes + 1000));
    for (size_t i = 0; i < 16; ++i)
        link.client.post(send(source.sge()).to(ah.get(), link.server.number()));
    for (size_t i = 0; i < 16; ++i) {
        link.server.recv_cq().expect();
        CHECK(holds(inbox.bytes(place(i) + kGrhBytes, 1000), 4));
    }
}

CASE(shared_receive_queue)
{
    const auto srq = devices.server.make_srq(8);
    const QpOptions sharing{.srq = srq.get(), .access = kRemote};
    const Link one{devices, sharing, kOptions}, other{devices, sharing, kOptions};
    const Buffer source{devices.client, 100'000, kOnDemand}, inbox{devices.server, 4 * kMiB, kOnDemand};
    source.fill(5);
    for (size_t i = 0; i < 4; ++i)
        one.server.receive(inbox.sge(i * kMiB, kMiB), i);
    for (const Link* link : {&one, &other, &one, &other})
        link->client.post(send(source.sge()));
    for (const Link* link : {&one, &other, &one, &other})
        CHECK(holds(inbox.bytes(link->server.recv_cq().expect().wr_id * kMiB, source.size()), 5));
}

CASE(implicit_regions)
{
    const auto here = own(ibv_reg_mr(devices.client.pd(), nullptr, SIZE_MAX, kOnDemand));
    const auto there = own(ibv_reg_mr(devices.server.pd(), nullptr, SIZE_MAX, kOnDemand));
    const auto address = [](const void* pointer) { return reinterpret_cast<uintptr_t>(pointer); };
    const Link link{devices, kOptions};
    std::array<uint8_t, 20'000> stack{};
    std::vector<uint8_t> heap(3 * size_t{kMiB}), later(heap.size());
    fill(heap, 6);
    link.client.run(write({address(heap.data()), 3 * kMiB, here->lkey}, {address(later.data()), there->rkey}));
    link.client.run(read({address(stack.data()), stack.size(), here->lkey}, {address(later.data()), there->rkey}));
    CHECK(holds(later, 6) && holds(stack, 6));

    // The last two are the kernel's.
    for (const uint64_t nowhere : {0UL, 1UL << 47, 0xffff'8880'0000'0000UL, 0xffff'ffff'8100'0000UL}) {
        const Link remote{devices, kOptions}, local{devices, kOptions};
        remote.client.run(read({address(stack.data()), 8, here->lkey}, {nowhere, there->rkey}), refused(devices));
        local.client.run(write({nowhere, 8, here->lkey}, {address(stack.data()), there->rkey}), IBV_WC_LOC_PROT_ERR);
    }
}

CASE(huge_pages)
{
    const Probe probe{devices, 4 * kHugePage};
    const size_t first = -probe.region.address() % kHugePage;
    const std::span<uint8_t> reserved = probe.region.bytes(first, 2 * kHugePage);
    const std::span<uint8_t> transparent = probe.region.bytes(first + 2 * kHugePage, kHugePage);
    map_over(reserved, MAP_PRIVATE | MAP_ANONYMOUS | MAP_HUGETLB);
    must(madvise(transparent.data(), transparent.size(), MADV_HUGEPAGE));
    const long before = kib_in("/proc/self/smaps_rollup", "AnonHugePages");
    for (const size_t offset : {first + kHugePage - 5000, first + 2 * kHugePage - 5000, first + 5 * size_t{kMiB}}) {
        probe.put(7, offset);
        CHECK(holds(probe.at(offset), 7) && holds(probe.get(offset), 7));
    }
    CHECK_EQ(kib_in("/proc/self/smaps_rollup", "AnonHugePages") - before, kHugePage / 1024);
    CHECK_EQ(kib_in("/proc/self/status", "HugetlbPages"), reserved.size() / 1024);
}

CASE(a_sparse_terabyte_costs_what_is_touched)
{
    const auto body = [](const Devices& own) {
        must(prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0));
        const long free_before = kib_in("/proc/meminfo", "MemAvailable");
        const Probe probe{own, size_t{1} << 40};
        const long pinned = kib_in("/proc/self/status", "VmPin");
        for (size_t i = 0; i < 64; ++i) {
            probe.put(i, i << 34);
            CHECK(holds(probe.at(i << 34), i));
        }
        CHECK(pinned < 1024 && kib_in("/proc/self/status", "VmPin") == pinned);
        CHECK(free_before - kib_in("/proc/meminfo", "MemAvailable") < 32L * 1024);
    };
    const auto unprivileged = [&](const Devices& own) {
        const rlimit limit{kMiB, kMiB};
        must(setrlimit(RLIMIT_MEMLOCK, &limit));
        must(setuid(65534));
        CHECK_EQ(status_of(in_child(own, body)), 0);  // A device serves only the user who opened it.
    };
    CHECK_EQ(status_of(in_child(devices, unprivileged)), 0);
}

CASE(follows_new_mappings)
{
    const Probe probe{devices};
    const Buffer elsewhere{devices.server, Probe::kLength, kOnDemand};
    probe.put(1);
    must(madvise(probe.at().data(), Probe::kLength, MADV_DONTNEED));
    CHECK(is_zero(probe.get()));

    probe.put(2);
    CHECK(mremap(probe.at().data(), Probe::kLength, Probe::kLength, MREMAP_MAYMOVE | MREMAP_FIXED,
                 elsewhere.bytes().data()) != MAP_FAILED);
    map_over(probe.at());
    probe.put(3);
    CHECK(elsewhere.holds(2) && holds(probe.at(), 3));
}

CASE(stays_with_the_parent_of_a_fork)
{
    const Probe probe{devices};
    probe.put(1);
    const pid_t child = fork();
    if (child == 0) {
        raise(SIGSTOP);
        _exit(holds(probe.at(), 1) ? 0 : 1);
    }
    CHECK_EQ(waitpid(child, nullptr, WUNTRACED), child);
    probe.put(2);
    CHECK(holds(probe.at(), 2));
    kill(child, SIGCONT);
    CHECK_EQ(status_of(child), 0);
}

CASE(what_cannot_be_mapped_is_an_access_error)
{
    const Probe hole{devices}, read_only{devices}, truncated{devices}, local{devices};
    hole.put(1);
    must(munmap(hole.at(kPage).data(), kPage));
    hole.put(2, 0, refused(devices));
    devices.server.expect_event(IBV_EVENT_QP_ACCESS_ERR);
    map_over(hole.region.bytes());

    read_only.put(1);
    must(mprotect(read_only.at().data(), Probe::kLength, PROT_READ));
    CHECK(holds(read_only.get(), 1));
    read_only.put(2, 0, refused(devices));
    CHECK(holds(read_only.at(), 1));

    const int file = memfd_create("shrinks", 0);
    must(ftruncate(file, kMiB));
    map_over(truncated.region.bytes(), MAP_SHARED, file);
    truncated.put(1);
    must(ftruncate(file, kPage));
    truncated.get(0, refused(devices));
    close(file);

    must(mprotect(local.at().data(), kPage, PROT_NONE));
    local.link.server.run(write(local.region.sge(0, 2000), local.local.remote()), IBV_WC_LOC_PROT_ERR);
}

CASE(advice)
{
    must(prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0));
    const Device& device = devices.server;
    const Buffer region{device, 8 * size_t{kMiB}, kOnDemand}, pinned{device, kPage, kPinned};
    const Buffer read_only{device, kPage, IBV_ACCESS_ON_DEMAND};
    constexpr auto kForWriting = IBV_ADVISE_MR_ADVICE_PREFETCH_WRITE;
    constexpr uint32_t kWait = IBV_ADVISE_MR_FLAG_FLUSH;

    must(advise(device, IBV_ADVISE_MR_ADVICE_PREFETCH_NO_FAULT, kWait, region.sge()));
    CHECK_EQ(resident_pages(region.bytes()), 0);
    must(advise(device, kForWriting, kWait, region.sge(kMiB, 3 * kMiB)));
    CHECK_EQ(resident_pages(region.bytes()), 3 * kMiB / kPage);
    must(advise(device, kForWriting, 0, region.sge()));
    CHECK(eventually([&] { return resident_pages(region.bytes()) == region.size() / kPage; }));

    must(advise(device, IBV_ADVISE_MR_ADVICE_PREFETCH, kWait, read_only.sge()));
    CHECK_EQ(advise(device, kForWriting, kWait, read_only.sge()), EPERM);
    CHECK_EQ(advise(device, kForWriting, kWait, pinned.sge()), EINVAL);
    CHECK_EQ(advise(device, kForWriting, kWait, region.sge(1, region.size())), EFAULT);
    CHECK_EQ(advise(device, kForWriting, kWait, {region.address(), 1, ~region.mr()->lkey}), ENOENT);
    must(prctl(PR_SET_THP_DISABLE, 0, 0, 0, 0));
}

CASE(a_slow_fault_delays_only_its_own_qp)
{
    const Probe slow{devices};
    const Withheld pages{slow.at()};
    slow.local.fill(1);
    slow.link.client.post(write(slow.local.sge(), slow.region.remote()));
    pages.await_fault();

    const Link other{devices, kOptions};
    other.client.run(write(slow.local.sge(), slow.region.remote(kMiB / 2)));
    CHECK(!eventually([&] { return slow.link.client.send_cq().poll().has_value(); }, Duration{5000}));
    pages.supply();
    slow.link.client.send_cq().expect();
    CHECK(holds(slow.at(), 1) && holds(slow.at(kMiB / 2), 1));
}

CASE(an_endless_fault_delays_no_teardown)
{
    const Buffer pinned{devices.client, kPage, kPinned}, memory{devices.server, kPage, kOnDemand};
    const Withheld pages{memory.bytes()};
    auto region = own(ibv_reg_mr(devices.server.pd(), memory.bytes().data(), kPage, kOnDemand));
    auto link = std::make_unique<Link>(devices, kOptions);
    link->server.post(write({memory.address(), kPage, region->lkey}, pinned.remote()));
    pages.await_fault();
    check_prompt([&] { region.reset(); });
    check_prompt([&] { link.reset(); });
}

// The test acts when this prints "ready".
CASE(waits_for_a_page_for_ever)
{
    const Probe probe{devices};
    const Withheld pages{probe.at()};
    probe.link.client.post(write(probe.local.sge(), probe.region.remote()));
    pages.await_fault();
    std::puts("ready");
    pause();
}

int main(int argc, char** argv)
{
    return run_cases(argc, argv);
}
