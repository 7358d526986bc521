// SPDX-License-Identifier: GPL-2.0
// Makes random verbs calls, legal and not, from several threads. Each of $ROUNDS is a process, with a seed from $SEED
// up. A seed fixes each thread's choices, but not how the threads interleave. The kernel's checkers judge most of it.
#include <execinfo.h>
#include <sys/resource.h>
#include <sys/time.h>
#include <sys/wait.h>

#include <csignal>
#include <cstdio>
#include <cstring>
#include <thread>

#include "random_verbs/objects.h"
#include "random_verbs/qps.h"

using namespace random_verbs;

namespace {

constexpr uint32_t kThreads = 3;
constexpr uint32_t kCallsOfAThread = 500;
constexpr unsigned kStuckSeconds = 60;
constexpr uid_t kNobody = 65534;

struct Call {
    const char* name;
    Outcome (*make)(const Turn&);
    uint32_t weight;
};

// clang-format off
#define CALL(name, weight) Call{#name, name, weight}
constexpr std::array kCalls{
    CALL(alloc_pd, 1), CALL(open_xrcd, 1), CALL(create_cq, 4), CALL(resize_cq, 3), CALL(create_srq, 3),
    CALL(modify_srq, 2), CALL(reg_mr, 4), CALL(reg_dm_mr, 1), CALL(rereg_mr, 1), CALL(advise_mr, 1),
    CALL(discard_pages, 1), CALL(alloc_mw, 2), CALL(create_ah, 2), CALL(create_qp, 2), CALL(connect_qps, 10),
    CALL(modify_qp, 10), CALL(query_qp, 2), CALL(open_qp, 1), CALL(attach_mcast, 3), CALL(destroy, 5),
    CALL(post_recv, 35), CALL(post_send, 50), CALL(bind_mw, 3), CALL(arm_cq, 10), CALL(poll_cq, 35),
    CALL(get_cq_event, 4), CALL(get_async_event, 4)};
// clang-format on

// How often each call had each outcome. The rounds' processes share it.
using Tally = std::array<std::array<std::atomic<uint32_t>, 3>, kCalls.size()>;

// SIGALRM ends a round whose calls do not return, and SIGVTALRM one whose provider spins in user space.
void watch()
{
    const itimerval spinning{.it_value = {.tv_sec = 2}};
    setitimer(ITIMER_VIRTUAL, &spinning, nullptr);
    alarm(kStuckSeconds);
}

// A check that fails here must not look like a provider's crash, as an uncaught exception would.
void make_calls(World& world, uint32_t seed, Tally& tally)
try {
    Chance chance{seed};
    std::vector<size_t> lots;
    for (size_t call = 0; call < kCalls.size(); ++call)
        lots.insert(lots.end(), kCalls[call].weight, call);
    for (uint32_t made = 0; made < kCallsOfAThread; ++made) {
        if (made % 16 == 0)
            watch();
        const size_t call = lots[chance.below(lots.size())];
        const Outcome outcome = kCalls[call].make({world, world.sides[chance.below(2)], chance});
        ++tally[call][static_cast<size_t>(outcome)];
    }
} catch (const std::exception& failure) {
    std::printf("in a thread: %s\n", failure.what());
    _exit(1);
}

void show_where(int number)
{
    std::array<void*, 8> frames;
    backtrace_symbols_fd(frames.data(), backtrace(frames.data(), frames.size()), STDOUT_FILENO);
    signal(number, SIG_DFL);
    raise(number);
}

// A round ends in one of three ways: it destroys its objects, leaves them to the kernel, or is killed in mid-call.
void play(const Devices& devices, uint32_t seed, Range foreign, Tally& tally)
{
    void* frame = nullptr;
    backtrace(&frame, 1);  // The first call allocates, which a handler must not.
    for (const int number : {SIGSEGV, SIGABRT, SIGVTALRM, SIGALRM})
        signal(number, show_where);
    if (seed % 2) {
        const rlimit memlock{64 << 20, 64 << 20};
        must(setrlimit(RLIMIT_MEMLOCK, &memlock));
        must(setuid(kNobody));
    }
    World world{devices, foreign};
    Chance chance{seed};
    for (Side& side : world.sides) {
        for (const auto first : {create_cq, create_cq, create_ah})
            first({world, side, chance});
    }
    std::vector<std::jthread> threads;
    threads.reserve(kThreads);
    while (threads.size() < kThreads)
        threads.emplace_back(make_calls, std::ref(world), chance.any(), std::ref(tally));
    threads.front().join();
    if (seed % 3 != 2)
        threads.clear();
    CHECK(world.arena.intact());
    if (seed % 3 == 2)
        raise(SIGKILL);
    if (seed % 3 == 1)
        _exit(0);
}

}  // namespace

// A provider trusts its caller, so a wrong call may crash or hang it. That is reported, and is no failure.
CASE(random_calls_harm_no_bystander)
{
    constexpr unsigned kAccess = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE;
    const Link bystander{devices, {.access = kAccess & kRemoteAccess}};
    const Buffer source{devices.client, 100'000, kAccess}, target{devices.server, 100'000, kAccess};
    const Range foreign{target.address(), 100'000, target.mr()->lkey, target.mr()->rkey};
    Tally& tally =
        *new (mmap(nullptr, sizeof(Tally), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0)) Tally{};

    const uint32_t first = std::stoul(must(std::getenv("SEED")));
    for (uint32_t seed = first; seed != first + rounds(); ++seed) {
        std::printf("seed %u\n", seed);
        target.fill(seed);
        const int status = status_of(in_child(devices, [&](const Devices& own) { play(own, seed, foreign, tally); }));
        if (WIFSIGNALED(status) && WTERMSIG(status) == SIGALRM)
            fail("a call never returned");
        if (WIFSIGNALED(status) && WTERMSIG(status) != SIGKILL)
            std::printf("crashed: %s\n", strsignal(WTERMSIG(status)));
        CHECK(WIFSIGNALED(status) || WEXITSTATUS(status) == 0);
        CHECK(target.holds(seed));
        source.fill(~seed);
        bystander.client.run(write(source.sge(), target.remote()));
        CHECK(target.holds(~seed));
    }
    for (size_t call = 0; call < kCalls.size(); ++call) {
        std::printf("%s: %u accepted, %u refused\n", kCalls[call].name,
                    tally[call][static_cast<size_t>(Outcome::kAccepted)].load(),
                    tally[call][static_cast<size_t>(Outcome::kRefused)].load());
    }
}

int main(int argc, char** argv)
{
    return run_cases(argc, argv);
}
