// SPDX-License-Identifier: GPL-2.0
// Two QPs negotiate and then use TID RDMA, while the input changes, drops, repeats and delays their packets.
#include "kunit/host/fuzz/input.h"

using namespace sim;

extern "C" int LLVMFuzzerTestOneInput(const u8* data, size_t size)
{
    constexpr u32 kBytes = 260 * kKiB;
    Input input{data, size};
    const Connection connection{.mtu = 4096, .retry_cnt = 1};
    Pair pair{Scene{.format = input.below(format_count()),
                    .tid = true,
                    .tid_always = true,
                    .tid_flows = input.below(3),
                    .qp = {.caps = {8, 8, 2, 2, 0}},
                    .cq_entries = 16,
                    .connection = connection,
                    .state = HCA_RTR}};
    pair.world.logging = pair.world.inspecting = false;
    u32 spared = 0;
    pair.to_server.filter = pair.to_client.filter = [&](Packet& packet) {
        const bool is_data = packet.payload.size() > 1024;
        if (!input.has_more() || (is_data && spared-- != 0))
            return Fate{};
        if (is_data)
            spared = input.below(64);
        input.disturb(std::span{packet.payload}.first(std::min<size_t>(packet.payload.size(), is_data ? 16 : 64)));
        const u32 choice = input.below(16);
        if (choice == 1)
            packet.opcode = 0xe0 + input.below(8);
        if (choice == 2)
            packet.payload.resize(input.below(300));
        return Fate{.drop = choice == 3, .duplicate = choice == 4, .delay = choice / 2 == 2 ? 5 * kMillisecond : 0};
    };
    connect(pair.client.qp, pair.server.qp, connection);
    pair.world.run_for(kMillisecond);

    const Region& local = pair.client.expose(kBytes, kAllAccess, Layout::kAliased);
    const Region& remote = pair.server.expose(kBytes, kAllAccess, Layout::kAliased);
    const Canary read_only{pair.server.expose(600, HCA_REMOTE_READ)};
    for (u32 left = 1 + input.below(2); left != 0; --left)
        pair.client.qp.post(input.ConsumeBool() ? read(local.sge(), remote.at()) : write(local.sge(), remote.at()));

    pair.world.run_until_idle();
    require(pair.client.qp.report().requests_in_flight == 0, "a request never completed");
    require(pair.client.host.census().tid_flows + pair.server.host.census().tid_flows == 0, "a flow is still held");
    return 0;
}
