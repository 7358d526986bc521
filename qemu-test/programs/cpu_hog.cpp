// SPDX-License-Identifier: GPL-2.0
// Gives the driver far more work than it costs to post, and then sleeps. The test acts when a case prints "ready".
#include <unistd.h>

#include <cstdio>
#include <deque>

#include "support/cases.h"

using namespace support;

CASE(posts_long_writes_and_sleeps)
{
    constexpr uint32_t kWrites = 2000, kBytes = 32 << 20;
    constexpr unsigned kAccess = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE;
    const Buffer source{devices.client, kBytes, kAccess}, target{devices.server, kBytes, kAccess};
    const QpOptions deep{.caps = {kWrites, 1, 1, 1}, .cq_entries = 4096, .access = IBV_ACCESS_REMOTE_WRITE};
    std::deque<Link> links;
    for (int i = 0; i < 8; ++i)
        links.emplace_back(devices, deep);
    // One doorbell for each QP, since a throttled process would take long over thousands.
    Work work = write(source.sge(), target.remote());
    work.wr.sg_list = work.sges.data();
    work.wr.num_sge = 1;
    std::vector<ibv_send_wr> chain(kWrites, work.wr);
    for (size_t i = 1; i < chain.size(); ++i)
        chain[i - 1].next = &chain[i];
    ibv_send_wr* bad = nullptr;
    for (const Link& link : links)
        must(ibv_post_send(link.client.get(), chain.data(), &bad));
    std::puts("ready");
    pause();
}

int main(int argc, char** argv)
{
    return run_cases(argc, argv);
}
