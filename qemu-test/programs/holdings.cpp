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

// RC QPs whose READs wait for a page, for as long as it takes, with the responses parked behind it.
class Parked {
public:
    Parked(const Devices& devices, uint32_t bytes)
        : devices_(devices), source_(devices.server, bytes, kPinned), target_(devices.client, bytes, kOnDemand),
          withheld_(target_.bytes())
    {
    }

    void add()
    {
        const Link& link = links_.emplace_back(devices_, kOptions);
        link.client.post(read(target_.sge(), source_.remote()));
    }

private:
    const Devices& devices_;
    Buffer source_, target_;
    Withheld withheld_;
    std::deque<Link> links_;
};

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

// A short response is parked between long WRITEs, so each is built in another of the sender's large pages.
CASE(short_trains_keep_no_large_pages)
{
    constexpr int kTrains = 400;
    const Link stream{devices, kOptions};
    const Buffer here{devices.server, kMiB / 4, kPinned}, there{devices.client, kMiB / 4, kPinned};
    const auto kib_for_trains = [&](Parked& parked, bool apart) {
        const long before = free_kib();
        for (int i = 0; i < kTrains; ++i) {
            parked.add();
            if (apart)
                stream.server.run(write(here.sge(), there.remote()));
        }
        return before - free_kib();
    };
    Parked first{devices, 400}, second{devices, 400};
    const long together = kib_for_trains(first, false), apart = kib_for_trains(second, true);
    std::printf("%ld KiB with the trains together, %ld KiB with them apart\n", together, apart);
    CHECK(object_count(devices.client, "queued_bytes") >= 2L * kTrains * 400);
    CHECK(apart - together < 24 * kKiB);
}

CASE(what_a_long_read_allocates_is_charged)
{
    constexpr int kQps = 64;
    const Buffer source{devices.server, kMiB, kPinned}, target{devices.client, kMiB, kPinned};
    std::deque<Link> links;
    for (int i = 0; i < kQps; ++i)
        links.emplace_back(devices, kOptions);
    const long before = kernel_bytes_charged();
    for (const Link& link : links)
        link.client.run(read(target.sge(), source.remote()));
    CHECK(eventually([&] { return kernel_bytes_charged() - before >= kQps * (28 * kKiB); }, Duration{5000}));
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
