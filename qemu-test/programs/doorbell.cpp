// SPDX-License-Identifier: GPL-2.0
// A doorbell that is a page, as irdma and mlx5 have. With $POLLED, it goes back and forth between traps and its poller.
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstdio>
#include <fstream>
#include <random>
#include <thread>

#include "support/cases.h"

using namespace support;
using Clock = std::chrono::steady_clock;

namespace {

const QpOptions kOptions{.access = IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE};

std::vector<void*> doorbell_pages()
{
    std::vector<void*> pages;
    std::ifstream maps{"/proc/self/maps"};
    for (std::string line; std::getline(maps, line);) {
        if (line.find("uverbs") != std::string::npos && line.find("w-s ") != std::string::npos)
            std::sscanf(line.c_str(), "%p", &pages.emplace_back());
    }
    return pages;
}

// The device knows no store of 16 bits, so it maps the page and polls it for a while.
void force_polling(const std::vector<void*>& pages)
{
    for (void* page : pages)
        static_cast<volatile uint16_t*>(page)[2000] = 0;
}

// Each post is the only thing that can wake the device, and is waited for.
void post_with_gaps(const Link& link, int posts, unsigned seed)
{
    std::minstd_rand chance{seed};
    const std::vector<void*> pages = std::getenv("POLLED") ? doorbell_pages() : std::vector<void*>{};
    for (int i = 0; i < posts; ++i) {
        if (chance() % 2)
            force_polling(pages);
        link.client.post(write({}, {}));
        const auto limit = Clock::now() + kPatience;
        while (!link.client.send_cq().poll()) {
            CHECK(Clock::now() < limit);
            std::this_thread::yield();
        }
        // A poller stops looking after 50 to 250 us.
        const auto until = Clock::now() + std::chrono::microseconds{chance() % 400};
        while (Clock::now() < until) {
        }
    }
}

long page_faults()
{
    rusage usage;
    must(getrusage(RUSAGE_THREAD, &usage));
    return usage.ru_minflt;
}

}  // namespace

CASE(each_store_traps)
{
    const Link link{devices, kOptions};
    link.client.run(write({}, {}));
    const long before = page_faults();
    for (int i = 0; i < 50; ++i)
        link.client.post(write({}, {}));
    CHECK(page_faults() - before >= 50);
    for (int i = 0; i < 50; ++i)
        link.client.send_cq().expect();
}

// A stream of posts starts a trial of the poller, and a rival for its CPU ends that.
CASE(no_post_is_stranded_between_trials_of_the_poller)
{
    const Link link{devices, kOptions};
    for (int round = 0; round < 4; ++round) {
        for (int i = 0; i < 200; ++i)
            link.client.run(write({}, {}));
        const std::jthread rival{[](const std::stop_token& stop) {
            while (!stop.stop_requested()) {
            }
        }};
        for (int i = 0; i < 20; ++i)
            link.client.run(write({}, {}));
    }
}

CASE(no_arm_goes_unheard)
{
    const Link link{devices, kOptions};
    for (int i = 0; i < 20; ++i) {
        force_polling(std::getenv("POLLED") ? doorbell_pages() : std::vector<void*>{});
        link.client.send_cq().arm();
        link.client.post(write({}, {}));
        CHECK(link.client.send_cq().notified());
        link.client.send_cq().expect();
    }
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

int main(int argc, char** argv)
{
    return run_cases(argc, argv);
}
