// SPDX-License-Identifier: GPL-2.0
// Takes pages from on-demand regions in mid-transfer, in each way that a process or the kernel can.
#include <signal.h>
#include <unistd.h>

#include <cstring>
#include <fstream>
#include <thread>

#include "paging.h"

using namespace support;
using namespace paging;

namespace {

// Repeats something in a thread, until this goes.
std::jthread keep(const std::function<void()>& doing)
{
    return std::jthread{[doing](const std::stop_token& stop) {
        for (; !stop.stop_requested(); pause_up_to(40'000))
            doing();
    }};
}

struct Stream {
    explicit Stream(const Devices& devices)
        : source(devices.client, kMiB, kOnDemand), copy(devices.client, kMiB, kOnDemand),
          target(devices.server, kMiB, kOnDemand), link(devices, kOptions)
    {
    }

    // Plain and TID requests take turns.
    uint32_t exchange(uint32_t round) const
    {
        const uint32_t bytes = round % 2 ? kMiB : 70'001;
        fill(source.bytes(0, bytes), round);
        link.client.post(write(source.sge(0, bytes), target.remote()));
        link.client.post(read(copy.sge(0, bytes), target.remote()));
        link.client.send_cq().expect();
        link.client.send_cq().expect();
        return bytes;
    }

    void check_data() const
    {
        for (int round = 0; round < 4 * rounds(); ++round) {
            const uint32_t bytes = exchange(round);
            CHECK(holds(target.bytes(0, bytes), round) && holds(copy.bytes(0, bytes), round));
        }
    }

    void advise_all(int advice) const
    {
        for (const Buffer* buffer : {&source, &copy, &target})
            must(madvise(buffer->bytes().data(), kMiB, advice));
    }

    Buffer source, copy, target;
    Link link;
};

}  // namespace

// The guest has swap.
CASE(swapping_loses_no_byte)
{
    const Stream stream{devices};
    const auto swapping = keep([&] { stream.advise_all(MADV_PAGEOUT); });
    stream.check_data();
    CHECK(eventually([] { return kib_in("/proc/self/status", "VmSwap") > 1024; }));
}

CASE(migration_loses_no_byte)
{
    const Stream stream{devices};
    const auto compacting = keep([] { std::ofstream{"/proc/sys/vm/compact_memory"} << 1; });
    stream.check_data();
}

CASE(forking_loses_no_byte)
{
    const Stream stream{devices};
    const auto forking = keep([] {
        const pid_t child = fork();
        if (child == 0)
            _exit(0);
        status_of(child);
    });
    stream.check_data();
}

// Each mapping is of a file, which still has the pages afterwards.
CASE(no_old_page_is_touched)
{
    const Stream stream{devices};
    const Buffer old{devices.server, kMiB, kOnDemand};
    stream.source.fill(1);
    for (int round = 0; round < 2 * rounds(); ++round) {
        const int file = memfd_create("old", 0);
        must(ftruncate(file, kMiB));
        map_over(old.bytes(), MAP_SHARED, file);
        map_over(stream.target.bytes(), MAP_SHARED, file);
        close(file);
        for (int i = 0; i < 16; ++i)
            stream.link.client.post(write(stream.source.sge(0, round % 2 ? kMiB : kMiB / 8), stream.target.remote()));
        stream.link.client.send_cq().expect();
        map_over(stream.target.bytes());
        std::memset(old.bytes().data(), 0, kMiB);
        for (int i = 1; i < 16; ++i)
            stream.link.client.send_cq().expect();
        CHECK(is_zero(old.bytes()));
    }
}

CASE(killed_among_faults)
{
    for (int round = 0; round < rounds(); ++round) {
        const pid_t child = in_child(devices, [](const Devices& own) {
            const Stream stream{own};
            const auto dropping = keep([&] { stream.advise_all(MADV_DONTNEED); });
            stream.exchange(0);
            const std::jthread killer{[] {
                pause_up_to(200'000 + getpid() % 1000 * 100);
                kill(getpid(), SIGKILL);
            }};
            for (uint32_t next = 1;; ++next)
                stream.exchange(next);
        });
        CHECK_EQ(WTERMSIG(status_of(child)), SIGKILL);
    }
}

int main(int argc, char** argv)
{
    return run_cases(argc, argv);
}
