// SPDX-License-Identifier: GPL-2.0
// What only the irdma format has: a doorbell that is a page, and rings in the provider's own memory.
#include <rdma/ib_user_verbs.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <cstdio>
#include <cstring>
#include <fstream>
#include <random>
#include <thread>

#include "support/cases.h"

using namespace support;
using Clock = std::chrono::steady_clock;

namespace {

constexpr unsigned kAccess = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE;
const QpOptions kOptions{.access = IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE};

// What the provider has registered, its rings included.
std::vector<std::span<uint8_t>> registered;

std::vector<void*> doorbell_pages()
{
    std::vector<void*> pages;
    std::ifstream maps{"/proc/self/maps"};
    for (std::string line; std::getline(maps, line);) {
        if (line.find("uverbs") != std::string::npos)
            std::sscanf(line.c_str(), "%p", &pages.emplace_back());
    }
    return pages;
}

// Each post is the only thing that can wake the device, and is waited for.
void post_with_gaps(const Link& link, int posts, unsigned seed)
{
    std::minstd_rand chance{seed};
    for (int i = 0; i < posts; ++i) {
        link.client.post(write({}, {}));
        const auto limit = Clock::now() + kPatience;
        while (!link.client.send_cq().poll()) {
            CHECK(Clock::now() < limit);
            std::this_thread::yield();
        }
        // The device stops looking after 50 to 250 us.
        const auto until = Clock::now() + std::chrono::microseconds{chance() % 400};
        while (Clock::now() < until) {
        }
    }
}

}  // namespace

extern "C" int ibv_dontfork_range(void*, size_t);
extern "C" int ibv_dontfork_range(void* start, size_t bytes)
{
    registered.emplace_back(static_cast<uint8_t*>(start), bytes);
    return 0;
}

CASE(no_post_is_stranded)
{
    constexpr int kThreads = 3;
    const char* given = std::getenv("POSTS");
    const int posts = given ? std::stoi(given) : 3000;
    std::vector<Link> links;
    links.reserve(kThreads);
    for (int i = 0; i < kThreads; ++i)
        links.emplace_back(devices, kOptions);

    // Alone, a thread meets an idle device most often. Together, they overwrite each other's doorbells.
    post_with_gaps(links[0], posts / 4, 1);
    std::vector<std::jthread> threads;
    for (int i = 0; i < kThreads; ++i)
        threads.emplace_back(post_with_gaps, std::cref(links[i]), posts / 4, 2 + i);
}

CASE(a_busy_qp_is_found_among_a_thousand)
{
    const Cq cq{devices.client};
    std::vector<Qp> idle;
    idle.reserve(1000);
    for (int i = 0; i < 1000; ++i)
        idle.emplace_back(devices.client, QpOptions{.caps = {1, 1, 1, 1}, .send_cq = &cq, .recv_cq = &cq});
    post_with_gaps(Link{devices, kOptions}, 200, 1);
}

CASE(the_doorbell_survives_fork_and_munmap)
{
    const Link link{devices, kOptions};
    link.client.run(write({}, {}));
    const pid_t child = fork();
    if (child == 0) {
        for (void* page : doorbell_pages())
            munmap(page, 1);
        _exit(0);
    }
    CHECK_EQ(waitpid(child, nullptr, 0), child);
    post_with_gaps(link, 20, 1);

    for (void* page : doorbell_pages())
        must(madvise(page, 1, MADV_DONTNEED) == 0 || errno == EINVAL ? 0 : -1);
    post_with_gaps(link, 20, 2);
}

CASE(garbage_in_a_ring_fails_only_its_qp)
{
    const Link bystander{devices, kOptions};
    const Link victim{devices, kOptions};
    const std::span<uint8_t> send_ring = registered.back();
    std::memset(send_ring.data(), 0xff, 256);
    bystander.client.run(write({}, {}));
    CHECK(eventually([&] { return victim.client.state() == IBV_QPS_ERR; }));
    post_with_gaps(bystander, 20, 1);
}

// Handles count up, so the ring's is among those between two of our own.
CASE(a_ring_that_is_deregistered_fails_only_its_qp)
{
    const Link bystander{devices, kOptions};
    const Cq cq{devices.client};
    const Buffer before{devices.client, 1, kAccess};
    const Qp victim{devices.client, {.send_cq = &cq, .recv_cq = &cq, .access = kOptions.access}};
    const Buffer after{devices.client, 1, kAccess};
    victim.connect(bystander.server.address());

    int deregistered = 0;
    for (uint32_t handle = before.mr()->handle + 1; handle < after.mr()->handle; ++handle) {
        const struct {
            ib_uverbs_cmd_hdr header;
            ib_uverbs_dereg_mr body;
        } command{{IB_USER_VERBS_CMD_DEREG_MR, 3, 0}, {handle}};
        deregistered += ::write(devices.client.context()->cmd_fd, &command, sizeof(command)) > 0;
    }
    CHECK_EQ(deregistered, 1);
    devices.client.expect_event(IBV_EVENT_QP_FATAL);
    post_with_gaps(bystander, 20, 1);
}

CASE(errors_flush_the_rest_and_later_posts)
{
    const Link link{devices, kOptions};
    const Buffer source{devices.client, 64, kAccess};
    link.client.receive(source.sge(), 7);
    link.client.post(write(source.sge(), {1, 1}).id(1));
    link.client.post(write({}, {}).id(2));
    CHECK_EQ(link.client.send_cq().expect(IBV_WC_REM_ACCESS_ERR).wr_id, 1);
    CHECK_EQ(link.client.send_cq().expect(IBV_WC_WR_FLUSH_ERR).wr_id, 2);
    CHECK_EQ(link.client.recv_cq().expect(IBV_WC_WR_FLUSH_ERR).wr_id, 7);
    link.client.run(write({}, {}), IBV_WC_WR_FLUSH_ERR);
    link.client.receive(source.sge(), 8);
    CHECK_EQ(link.client.recv_cq().expect(IBV_WC_WR_FLUSH_ERR).wr_id, 8);
}

int main(int argc, char** argv)
{
    return run_cases(argc, argv);
}
