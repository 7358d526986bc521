// SPDX-License-Identifier: GPL-2.0
// What programs that were written for an adapter assume of an RC connection.
#include <atomic>
#include <cstdio>
#include <deque>
#include <thread>

#include "support/cases.h"

using namespace support;

namespace {

using Clock = std::chrono::steady_clock;
constexpr uint32_t kMiB = 1 << 20;
constexpr unsigned kRights = IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE;
constexpr unsigned kAccess = IBV_ACCESS_LOCAL_WRITE | kRights;

// QPs that connect to one that is not there, post, and start again when that has failed.
class Callers {
public:
    Callers(const Devices& devices, const Buffer& source)
        : absent_(devices.server, {.access = kRights}), source_(source)
    {
        for (int i = 0; i < 64; ++i)
            qps_.emplace_back(devices.client, QpOptions{.access = kRights, .timeout = 14});
    }

    void start()
    {
        for (const Qp& qp : qps_)
            call(qp);
    }

    void pump()
    {
        for (const Qp& qp : qps_) {
            if (qp.send_cq().poll())
                call(qp);
        }
    }

    void stop()
    {
        for (const Qp& qp : qps_)
            qp.move_to(IBV_QPS_RESET);
    }

private:
    void call(const Qp& qp) const
    {
        qp.move_to(IBV_QPS_RESET);
        qp.connect(absent_.address());
        qp.post(write(source_.sge(), source_.remote()));
    }

    const Qp absent_;
    const Buffer& source_;
    std::deque<Qp> qps_;
};

// As NCCL does, the reader polls a word near the end of a record and then trusts the words before it. Records start at
// several offsets, since the direction in which memcpy() copies depends on its addresses.
int stale_records(const Devices& devices, const Link& link, uint32_t bytes)
{
    constexpr size_t kBatch = 64;
    const size_t words = bytes / sizeof(uint64_t);
    const Buffer source{devices.client, kBatch * bytes, kAccess}, target{devices.server, 4096, kAccess};
    auto *from = reinterpret_cast<uint64_t*>(source.address()), *to = reinterpret_cast<uint64_t*>(target.address());
    std::atomic<int> stale = 0;
    uint64_t counter = 0;
    for (size_t offset = 0; offset != 256; offset += 64) {
        uint64_t* record = to + offset / sizeof(uint64_t);
        std::fill_n(record, words, counter);
        const std::jthread reader{[&](const std::stop_token& stop) {
            while (!stop.stop_requested()) {
                const uint64_t flag = std::atomic_ref{record[words - 3]}.load();
                if (std::atomic_ref{record[0]}.load() < flag)
                    ++stale;
            }
        }};
        for (const auto end = Clock::now() + Duration{400}; Clock::now() < end; link.client.send_cq().expect()) {
            for (size_t slot = 0; slot < kBatch; ++slot) {
                std::fill_n(from + slot * words, words, ++counter);
                link.client.post(write(source.sge(slot * bytes, bytes), target.remote(offset))
                                     .flags(slot + 1 == kBatch ? IBV_SEND_SIGNALED : 0));
            }
        }
    }
    return stale;
}

}  // namespace

CASE(a_long_read_takes_one_of_the_responders_slots)
{
    const Link link{devices, {.access = kRights, .read_depth = 1}, {.access = kRights, .read_depth = 16}};
    const Buffer source{devices.server, size_t{16} * kMiB, kAccess}, copy{devices.client, source.size(), kAccess};
    source.fill(1);
    for (int i = 0; i < 3; ++i)
        link.client.run(read(copy.sge(), source.remote()));
    CHECK(copy.holds(1));
}

CASE(a_short_write_shows_in_ascending_order)
{
    const Link link{devices, {.access = kRights}};
    for (const uint32_t bytes : {64, 512})
        CHECK_EQ(stale_records(devices, link, bytes), 0);
}

// The link's rate is the limit. Turns alternate, so that a busy host slows both kinds alike.
CASE(a_stream_keeps_its_speed_beside_broken_connections)
{
    const Link link{devices, {.access = kRights}};
    const Buffer source{devices.client, kMiB / 4, kAccess}, target{devices.server, kMiB / 4, kAccess};
    Callers callers{devices, source};
    const auto stream = [&] {
        int completed = 0;
        for (const auto end = Clock::now() + Duration{1200}; Clock::now() < end; callers.pump()) {
            link.client.send_cq().expect();
            link.client.post(write(source.sge(), target.remote()));
            ++completed;
        }
        return completed;
    };
    for (int i = 0; i < 8; ++i)
        link.client.post(write(source.sge(), target.remote()));
    stream();
    int alone = 0, beside = 0;
    for (int turn = 0; turn < 2; ++turn) {
        alone += stream();
        callers.start();
        beside += stream();
        callers.stop();
    }
    std::printf("%d WRITEs alone, and %d beside them\n", alone, beside);
    CHECK(beside >= 0.8 * alone);
}

int main(int argc, char** argv)
{
    return run_cases(argc, argv);
}
