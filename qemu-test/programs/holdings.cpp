// SPDX-License-Identifier: GPL-2.0
// The memory that a process or its peer can make the driver hold. The test acts when a case prints "ready".
#include <deque>
#include <fstream>

#include "paging.h"

using namespace support;
using namespace paging;

namespace {

constexpr long kKiB = 1024;

long free_kib()
{
    return kib_in("/proc/meminfo", "MemAvailable");
}

// The test puts us in the cgroup $GROUP.
long kernel_bytes_charged()
{
    std::ifstream lines{std::string{must(std::getenv("GROUP"))} + "/memory.stat"};
    std::string name;
    for (long bytes = 0; lines >> name >> bytes;) {
        if (name == "kernel")
            return bytes;
    }
    fail("the cgroup counts no kernel memory");
}

template <typename Make>
auto take_all(Make make)
{
    std::vector<decltype(own(make()))> made;
    while (auto* object = make())
        made.push_back(own(object));
    CHECK_EQ(errno, ENOMEM);
    return made;
}

}  // namespace

// Each QP is sent 6 MiB, which fits its own inbox.
CASE(parked_traffic_is_bounded)
{
    constexpr uint32_t kBytes = 6 * kMiB;
    const Buffer source{devices.client, kBytes, kPinned}, target{devices.server, kBytes, kOnDemand};
    const Withheld pages{target.bytes()};
    const QpOptions unreliable{.type = IBV_QPT_UC, .access = IBV_ACCESS_REMOTE_WRITE};
    std::deque<Link> links;
    for (int i = 0; i < 32; ++i)
        links.emplace_back(devices, unreliable);
    for (const Link& link : links)
        link.client.post(write(source.sge(), target.remote()));
    long most = 0;
    for (const Link& link : links) {
        CHECK(eventually([&] {
            most = std::max(most, object_count(devices.server, "queued_bytes"));
            return link.client.send_cq().poll().has_value();
        }));
    }
    std::printf("at most %ld KiB waited\n", most / kKiB);
    CHECK(most > 0 && most < 36L * kMiB);
}

// The test delays datagrams. Each is sent between long WRITEs, and so is built in another part of the driver's pages.
CASE(short_trains_keep_no_large_pages)
{
    constexpr uint32_t kShortBytes = 400, kLongBytes = 60'000;  // The first is too long for the driver to copy.
    const Link stream{devices, kOptions}, datagrams{devices, {.type = IBV_QPT_UD}};
    const auto ah = devices.client.make_ah(devices.server.gid());
    const Buffer source{devices.client, kLongBytes, kPinned}, target{devices.server, kLongBytes, kPinned};
    const long before = free_kib();
    for (int i = 0; i < 1000; ++i) {
        datagrams.client.run(send(source.sge(0, kShortBytes)).to(ah.get(), datagrams.server.number()));
        stream.client.run(write(source.sge(), target.remote()));
    }
    const long kept = before - free_kib();
    std::printf("%ld KiB are kept\n", kept);
    CHECK(kept < 28 * kKiB);

    for (const uint32_t length : {300U, 5000U, 40'000U, kLongBytes}) {
        source.fill(length);
        stream.client.run(write(source.sge(0, length), target.remote()));
        CHECK(holds(target.bytes(0, length), length));
    }
}

CASE(what_a_long_read_allocates_is_charged)
{
    constexpr int kQps = 64;
    const Buffer source{devices.server, 4 * size_t{kMiB}, kPinned}, target{devices.client, source.size(), kPinned};
    std::deque<Link> links;
    for (int i = 0; i < kQps; ++i)
        links.emplace_back(devices, kOptions);
    const long before = kernel_bytes_charged();
    for (const Link& link : links)
        link.client.run(read(target.sge(), source.remote()));
    const auto for_each_qp = [&] { return (kernel_bytes_charged() - before) / kQps; };
    const bool charged = eventually([&] { return for_each_qp() >= 12 * kKiB; }, Duration{5000});
    std::printf("%ld bytes for each QP\n", for_each_qp());
    CHECK(charged);
}

CASE(rings_are_charged_and_leave_half_of_memory)
{
    const long total = kib_in("/proc/meminfo", "MemTotal") * kKiB, before = kernel_bytes_charged();
    std::vector<Owned<ibv_cq>> cqs;
    while (ibv_cq* cq = ibv_create_cq(devices.server.context(), (1 << 19) - 1, nullptr, nullptr, 0)) {
        cqs.push_back(own(cq));
        CHECK(kernel_bytes_charged() - before < total / 20 * 11);
    }
    CHECK_EQ(errno, ENOMEM);
    CHECK(kernel_bytes_charged() - before > total / 3);
    cqs.pop_back();
    own(ibv_create_cq(devices.server.context(), (1 << 19) - 1, nullptr, nullptr, 0));
}

CASE(takes_all_pds_and_regions)
{
    const Buffer page{devices.client, kPage, 0};
    const auto pds = take_all([&] { return ibv_alloc_pd(devices.client.context()); });
    const auto regions = take_all([&] { return ibv_reg_mr(devices.client.pd(), page.bytes().data(), 1, 0); });
    std::puts("ready");
    pause();
}

int main(int argc, char** argv)
{
    return run_cases(argc, argv);
}
