// SPDX-License-Identifier: GPL-2.0
// Page faults that never resolve, and what they must not hold up. The test acts when a case prints "ready".
#include <signal.h>
#include <sys/prctl.h>

#include <deque>

#include "paging_fuse.h"

using namespace support;
using namespace paging;

namespace {

constexpr uid_t kNobody = 65534;

int setting(const char* name)
{
    return std::stoi(must(std::getenv(name)));
}

// QPs that each send from the first page of a region.
class Senders {
public:
    Senders(const Devices& devices, ibv_sge from) : devices_(devices), cq_(devices.server), from_(from) {}

    void add(int count)
    {
        while (count-- != 0) {
            const Qp& qp = qps_.emplace_back(
                devices_.server, QpOptions{.caps = {1, 1, 1, 1}, .send_cq = &cq_, .recv_cq = &cq_, .access = kRemote});
            qp.connect({devices_.client.gid(), 0x1234, 0});
            qp.post(send(from_));
        }
    }

private:
    const Devices& devices_;
    Cq cq_;
    ibv_sge from_;
    std::deque<Qp> qps_;
};

// A child with QPs that wait for a withheld page. We keep its userfaultfd open, so its death resolves nothing.
class StuckChild {
public:
    StuckChild(const Devices& devices, int qps)
    {
        std::array<int, 2> ends{};
        must(pipe(ends.data()));
        pid_ = in_child(devices, [&](const Devices& own) {
            const Buffer memory{own.server, kPage, kOnDemand};
            const Withheld page{memory.bytes()};
            Senders senders{own, memory.sge()};
            senders.add(1);
            sleep(1);  // Faults of different ages.
            senders.add(qps - 1);
            const int file = page.file();
            CHECK_EQ(::write(ends[1], &file, sizeof(file)), sizeof(file));
            pause();
        });
        close(ends[1]);
        int file = -1;
        CHECK_EQ(::read(ends[0], &file, sizeof(file)), sizeof(file));
        kept_ = static_cast<int>(syscall(SYS_pidfd_getfd, syscall(SYS_pidfd_open, pid_, 0), file, 0));
        CHECK(kept_ >= 0);
    }
    StuckChild(const StuckChild&) = delete;
    ~StuckChild()
    {
        kill(pid_, SIGKILL);
        close(kept_);
    }

    pid_t pid() const { return pid_; }

private:
    pid_t pid_;
    int kept_;
};

Duration time_of_a_fault(const Devices& devices, const Link& link)
{
    const Buffer source{devices.client, 64, kPinned}, untouched{devices.server, kPage, kOnDemand};
    source.fill(1);
    const auto start = std::chrono::steady_clock::now();
    link.client.run(write(source.sge(), untouched.remote()));
    CHECK(holds(untouched.bytes(0, 64), 1));
    return std::chrono::duration_cast<Duration>(std::chrono::steady_clock::now() - start);
}

void expect_to_go(const Devices& devices, pid_t child)
{
    CHECK(object_count(devices.server, "qp") > 1);
    must(kill(child, SIGKILL));
    status_of(child);
    CHECK(eventually([&] { return object_count(devices.server, "qp") == 1; }, Duration{10'000}));  // That one is QP1.
}

pid_t send_from_silent_file(const Devices& devices, const SilentDaemon& daemon)
{
    const pid_t child = fork();
    if (child != 0)
        return child;
    close(daemon.channel());
    must(setuid(kNobody));
    const Devices own{{devices.server.context()->device->name, devices.server.gid_index()},
                      {devices.client.context()->device->name, devices.client.gid_index()}};
    const Buffer memory{own.server, kPage, kOnDemand};
    const int file = open(SilentDaemon::kPath, O_RDONLY);
    CHECK_EQ(lseek(file, 0, SEEK_END), kMiB);  // Which is how the kernel learns its size.
    map_over(memory.bytes(), MAP_PRIVATE, file);
    must(madvise(memory.bytes().data(), kPage, MADV_RANDOM));  // So that the fault itself does the read.
    Senders senders{own, memory.sge()};
    senders.add(1);
    pause();
    _exit(1);
}

}  // namespace

// A UC or UD message waits for 500 ms.
CASE(faults_of_other_processes_are_prompt)
{
    const StuckChild child{devices, setting("QPS")};
    const Link link{devices, kOptions};
    std::array<Duration, 5> times{};
    std::ranges::generate(times, [&] { return time_of_a_fault(devices, link); });
    std::ranges::sort(times);
    std::printf("the median fault took %ld ms\n", times[2].count());
    CHECK(times[2] < Duration{500});
}

CASE(a_killed_process_loses_its_qps)
{
    CHECK(eventually([&] { return object_count(devices.server, "qp") == 1; }));
    for (const int qps : {2, 40}) {
        const StuckChild child{devices, qps};
        expect_to_go(devices, child.pid());
    }
}

CASE(faults_of_one_process_take_turns)
{
    const Buffer memory{devices.server, kPage, kOnDemand};
    const Withheld page{memory.bytes()};
    Senders senders{devices, memory.sge()};
    senders.add(20);
    time_of_a_fault(devices, Link{devices, kOptions});
}

CASE(a_slow_prefetch_finishes)
{
    must(prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0));
    const Buffer region{devices.server, kMiB, kOnDemand};
    const Withheld first{region.bytes(0, kPage)};
    // More advice than has workers at once, so that each piece is interrupted.
    for (size_t i = 0; i < 8; ++i)
        must(advise(devices.server, IBV_ADVISE_MR_ADVICE_PREFETCH_WRITE, 0, region.sge(0, (i + 1) * kMiB / 8)));
    first.await_fault();
    usleep(2'500'000);
    first.supply();
    CHECK(eventually([&] { return resident_pages(region.bytes()) == kMiB / kPage; }, Duration{10'000}));
}

CASE(faults_have_the_registrants_credentials)
{
    const SilentDaemon& daemon = SilentDaemon::start();
    const pid_t child = send_from_silent_file(devices, daemon);
    const long reader = daemon.await_reader();
    kill(child, SIGKILL);
    CHECK_EQ(reader, kNobody);
}

CASE(outlives_a_client_of_its_file)
{
    const SilentDaemon& daemon = SilentDaemon::start();
    const pid_t child = send_from_silent_file(devices, daemon);
    daemon.await_reader();
    expect_to_go(devices, child);
    std::puts("ready");
    pause();
}

CASE(waits_for_advice_until_the_device_goes)
{
    const Buffer region{devices.server, kPage, kOnDemand};
    const Withheld page{region.bytes()};
    const std::jthread announcer{[&] {
        page.await_fault();
        std::puts("ready");
    }};
    CHECK_EQ(advise(devices.server, IBV_ADVISE_MR_ADVICE_PREFETCH, IBV_ADVISE_MR_FLAG_FLUSH, region.sge()), EIO);
}

int main(int argc, char** argv)
{
    return run_cases(argc, argv);
}
