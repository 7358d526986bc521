// SPDX-License-Identifier: GPL-2.0
// What a hostile or unlucky process does to a device of any format. The kernel's own checkers judge most of it.
#include <fcntl.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cstdio>
#include <cstring>
#include <deque>
#include <fstream>
#include <random>
#include <sstream>
#include <thread>

#include "support/process.h"

using namespace support;

namespace {

constexpr uint32_t kMiB = 1 << 20;
constexpr unsigned kAccess = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE;
const QpOptions kOptions{.access = IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE, .timeout = 14, .retry_count = 2};

// Both ends send to each other: plain and TID, WRITE and READ.
struct Traffic {
    explicit Traffic(const Devices& devices)
        : here(devices.client, kMiB, kAccess), there(devices.server, kMiB, kAccess), link(devices, kOptions)
    {
    }

    void post() const
    {
        for (const uint32_t bytes : {kMiB / 2, 5000U, kMiB}) {
            (void)link.client.try_post(write(here.sge(0, bytes), there.remote()));
            (void)link.server.try_post(read(there.sge(0, bytes), here.remote()));
        }
    }

    Buffer here, there;
    Link link;
};

void check_still_works(const Devices& devices)
{
    const Link link{devices, {.access = kOptions.access}};
    const Buffer source{devices.client, 5000, kAccess}, target{devices.server, 5000, kAccess};
    source.fill(1);
    link.client.run(write(source.sge(), target.remote()));
    CHECK(target.holds(1));
}

// Returns once the child has begun. It goes on until it is killed.
pid_t start_traffic(const Devices& devices)
{
    int ready[2];
    must(pipe(ready));
    const pid_t child = in_child(devices, [&](const Devices& own) {
        const Traffic traffic{own};
        for (CHECK_EQ(::write(ready[1], "", 1), 1);; usleep(1000)) {
            traffic.post();
            while (traffic.link.client.send_cq().poll() || traffic.link.server.send_cq().poll()) {
            }
        }
    });
    close(ready[1]);
    char byte;
    CHECK_EQ(::read(ready[0], &byte, 1), 1);
    close(ready[0]);
    return child;
}

// Makes the `step`th allocation or copy of `create` fail, and returns whether it had so many. A child does it, because
// some providers crash on their own error paths.
template <typename Create>
bool fails_at(int step, Create create)
{
    enum { kStruck, kSucceeded, kFailedUnaided };
    const pid_t child = fork();
    if (child == 0) {
        const int control = open("/proc/thread-self/fail-nth", O_RDWR);
        const std::string text = std::to_string(step);
        char left = '0';
        if (::write(control, text.data(), text.size()) < 0)
            _exit(kFailedUnaided);
        auto* made = create();
        const bool struck = pread(control, &left, 1, 0) == 1 && left == '0';
        while (::write(control, "0", 1) < 0) {
        }
        if (made)
            own(made);
        _exit(struck ? kStruck : made ? kSucceeded : kFailedUnaided);
    }
    const int status = status_of(child);
    CHECK(WIFSIGNALED(status) || WEXITSTATUS(status) != kFailedUnaided);
    return WIFSIGNALED(status) || WEXITSTATUS(status) == kStruck;
}

template <typename Create>
void survive(const char* what, Create create)
{
    int step = 1;
    while (fails_at(step, create))
        ++step;
    std::printf("%s: %d steps\n", what, step - 1);
    CHECK(step > 1);
}

void survive_qp(const Device& device, uint32_t depth)
{
    const Cq cq{device};
    ibv_qp_init_attr qp{.send_cq = cq.get(), .recv_cq = cq.get(), .cap = {depth, 8, 1, 1}, .qp_type = IBV_QPT_RC};
    survive("qp", [&] { return ibv_create_qp(device.pd(), &qp); });
}

using Pages = std::vector<std::span<uint8_t>>;

Pages device_mappings()
{
    Pages found;
    std::ifstream maps{"/proc/self/maps"};
    for (std::string line; std::getline(maps, line);) {
        uint8_t *begin = nullptr, *end = nullptr;
        char rights[5];
        if (line.find("uverbs") != std::string::npos &&
            std::sscanf(line.c_str(), "%p-%p %4s", reinterpret_cast<void**>(&begin), reinterpret_cast<void**>(&end),
                        rights) == 3 &&
            rights[1] == 'w')
            found.emplace_back(begin, end);
    }
    return found;
}

// The irdma and mlx5 providers keep their rings on the heap, and this is how they register them.
Pages registered_rings;

}  // namespace

extern "C" int ibv_dontfork_range(void*, size_t);
extern "C" int ibv_dontfork_range(void* start, size_t bytes)
{
    registered_rings.emplace_back(static_cast<uint8_t*>(start), bytes);
    return 0;
}

CASE(killed_in_mid_transfer)
{
    for (int round = 0; round < rounds(); ++round) {
        const pid_t child = start_traffic(devices);
        pause_up_to(100'000);
        kill(child, SIGKILL);
        CHECK_EQ(WTERMSIG(status_of(child)), SIGKILL);
    }
    check_still_works(devices);
}

// The shell script in CYCLE removes devices and brings them back, with their GIDs. It can read ROUND and CHILD.
CASE(devices_come_and_go)
{
    for (int round = 0; round < rounds(); ++round) {
        const pid_t child = start_traffic(devices);
        setenv("ROUND", std::to_string(round).c_str(), 1);
        setenv("CHILD", std::to_string(child).c_str(), 1);
        CHECK_EQ(std::system(std::getenv("CYCLE")), 0);
        kill(child, SIGKILL);
        status_of(child);
    }
    CHECK_EQ(status_of(in_child(devices, check_still_works)), 0);
}

CASE(destroy_races_with_traffic)
{
    for (int round = 0; round < rounds(); ++round) {
        const Traffic traffic{devices};
        pause_up_to(30'000);
        traffic.post();
        pause_up_to(30'000);
    }
    check_still_works(devices);
}

CASE(no_byte_is_touched_after_deregistration)
{
    const Buffer source{devices.client, kMiB, kAccess}, target{devices.server, kMiB, kAccess};
    source.fill(2);
    for (int round = 0; round < rounds(); ++round) {
        const Link link{devices, kOptions};
        auto region = own(ibv_reg_mr(devices.server.pd(), target.bytes().data(), kMiB, kAccess));
        pause_up_to(30'000);
        for (int i = 0; i < 32; ++i)
            link.client.post(write(source.sge(0, round % 2 ? kMiB : kMiB / 8), {target.address(), region->rkey}));
        pause_up_to(20'000);
        region.reset();
        std::memset(target.bytes().data(), 0, kMiB);
        for (int i = 0; i < 32 && link.client.send_cq().next().status == IBV_WC_SUCCESS; ++i) {
        }
        CHECK(is_zero(target.bytes()));
    }
}

// The provider may crash on what it finds in its rings, so a child does this, and may die.
CASE(rings_are_scribbled_on)
{
    for (int round = 0; round < rounds(); ++round) {
        status_of(in_child(devices, [&](const Devices& own) {
            const Buffer here{own.client, kMiB, kAccess}, there{own.server, kMiB, kAccess};
            registered_rings.clear();
            const Link link{own, kOptions};
            Pages rings = device_mappings();
            rings.insert(rings.end(), registered_rings.begin(), registered_rings.end());
            std::thread{[&rings, round] {
                std::minstd_rand chance(round + 1);
                for (;; usleep(chance() % 4 == 0)) {
                    const std::span<uint8_t> ring = rings[chance() % rings.size()];
                    ring[chance() % (chance() % 2 ? ring.size() : std::min<size_t>(ring.size(), 2048))] = chance();
                }
            }}.detach();
            alarm(2);
            for (int i = 0; i < 300; ++i, usleep(200)) {
                (void)link.server.try_receive({there.sge(0, 4096)});
                (void)link.client.try_post(i % 2 ? send(here.sge(0, 2000)) : write(here.sge(), there.remote()));
                ibv_wc wc;
                ibv_poll_cq(link.client.send_cq().get(), 1, &wc);
                ibv_poll_cq(link.server.recv_cq().get(), 1, &wc);
            }
            _exit(0);
        }));
    }
    check_still_works(devices);
}

// Small rings and large ones come from different allocators, each of which soon hands out the same pages again.
CASE(new_rings_hold_nothing_old)
{
    constexpr uint8_t kSecret = 0xa5;
    for (int round = 0; round < rounds(); ++round) {
        const Cq small{devices.server, 10}, large{devices.server, 5000};
        const Pages rings = device_mappings();
        CHECK(rings.size() >= 2);
        for (const std::span<uint8_t> ring : rings) {
            CHECK_EQ(std::count(ring.begin(), ring.end(), kSecret), 0);
            std::memset(ring.data(), kSecret, ring.size());
        }
    }
}

// These two need a kernel with fault injection.
CASE(allocations_for_a_qp_may_fail)
{
    survive_qp(devices.server, 4);
    check_still_works(devices);
}

CASE(every_allocation_may_fail)
{
    const Device& device = devices.server;
    const Buffer buffer{device, 20'000, kAccess};
    const ibv_device_attr limits = device.limits();
    ibv_ah_attr path = device.path_to(devices.client.gid());
    ibv_srq_init_attr srq{.attr = {.max_wr = 1000, .max_sge = 1}};

    survive("context", [&] { return ibv_open_device(device.context()->device); });
    survive("pd", [&] { return ibv_alloc_pd(device.context()); });
    survive("mr", [&] { return ibv_reg_mr(device.pd(), buffer.bytes().data(), buffer.size(), kAccess); });
    survive("cq", [&] { return ibv_create_cq(device.context(), 600, nullptr, nullptr, 0); });
    survive_qp(device, 200);
    if (limits.max_srq != 0)
        survive("srq", [&] { return ibv_create_srq(device.pd(), &srq); });
    if (limits.max_mw != 0) {
        survive("mw", [&] { return ibv_alloc_mw(device.pd(), IBV_MW_TYPE_1); });
        survive("ah", [&] { return ibv_create_ah(device.pd(), &path); });
    }
    check_still_works(devices);
}

CASE(pins_count_against_the_memlock_limit)
{
    CHECK_EQ(status_of(in_child(devices,
                                [](const Devices& own) {
                                    const rlimit limit{kMiB, kMiB};
                                    must(setrlimit(RLIMIT_MEMLOCK, &limit));
                                    must(setuid(65534));
                                    const Buffer allowed{own.server, kMiB / 2, kAccess};
                                    std::vector<uint8_t> more(kMiB);
                                    CHECK(!ibv_reg_mr(own.server.pd(), more.data(), more.size(), kAccess));
                                    CHECK_EQ(errno, ENOMEM);
                                })),
             0);
}

// The rest wait for the test, which acts when they print "ready".

CASE(holds_large_rings)
{
    const Cq cq{devices.server, 500'000};
    std::puts("ready");
    pause();
}

// $ROUNDS of them, each connected and with a receive to flush.
CASE(holds_many_qps)
{
    const Cq cq{devices.client, rounds()};
    const QpAddress peer{.gid = devices.server.gid(), .qpn = 99};
    std::deque<Qp> qps;
    while (std::ssize(qps) < rounds()) {
        qps.emplace_back(devices.client, QpOptions{.caps = {1, 1, 1, 1}, .send_cq = &cq, .recv_cq = &cq});
        // Connecting takes the RDMA core a millisecond or more in a guest.
        if (qps.size() <= 16'384) {
            qps.back().connect(peer);
            qps.back().receive({});
        }
    }
    std::puts("ready");
    pause();
}

CASE(waits_for_a_receive_for_ever)
{
    const Link link{devices, {.access = kOptions.access, .min_rnr_timer = 1}};
    link.client.post(send({}));
    std::puts("ready");
    pause();
}

CASE(outlives_its_device)
{
    const Traffic traffic{devices};
    traffic.post();
    std::puts("ready");
    raise(SIGSTOP);

    std::optional<ibv_async_event> event;
    while ((event = devices.client.next_event()) && event->event_type != IBV_EVENT_DEVICE_FATAL) {
    }
    CHECK(event);
    traffic.post();
    CHECK(!ibv_alloc_pd(devices.client.context()));
}

// No receive is posted at the server, so every request is still waiting when the client's device goes.
CASE(only_polls_while_its_device_goes)
{
    constexpr uint32_t kRequests = 1500;  // More than one run flushes.
    QpOptions options{.access = kOptions.access, .min_rnr_timer = 0};
    options.caps.max_send_wr = options.caps.max_recv_wr = options.cq_entries = kRequests;
    const Link link{devices, options};
    for (uint32_t id = 0; id < kRequests; ++id) {
        link.client.post(send({}).id(id));
        link.client.receive({}, id);
    }
    std::puts("ready");
    for (const Cq* cq : {&link.client.send_cq(), &link.client.recv_cq()}) {
        for (uint32_t id = 0; id < kRequests; ++id)
            CHECK_EQ(cq->expect(IBV_WC_WR_FLUSH_ERR).wr_id, id);
    }
}

// Prints the server's events, one by one, until the device fails.
CASE(reports_events)
{
    const Link link{devices, kOptions};
    std::printf("ready %u\n", link.server.number());
    for (ibv_event_type type{}; type != IBV_EVENT_DEVICE_FATAL;) {
        const auto event = devices.server.next_event();
        CHECK(event);
        std::printf("event: %s\n", ibv_event_type_str(type = event->event_type));
    }
}

int main(int argc, char** argv)
{
    return run_cases(argc, argv);
}
