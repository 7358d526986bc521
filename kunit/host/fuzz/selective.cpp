// SPDX-License-Identifier: GPL-2.0
// Two QPs use selective repeat, while the input drops, repeats, delays and marks their packets, and changes the SACKs,
// probes, refusals and acknowledgements.
#include "kunit/host/fuzz/input.h"

using namespace sim;

namespace {

Fate meddle(Input& input, Packet& packet)
{
    const u32 choice = input.below(24);
    if (packet.is_proprietary())
        input.disturb(packet.payload);
    if (choice == 1)
        packet.psn = (packet.psn + input.ConsumeIntegral<std::int16_t>()) & kPsnMask;
    if (choice == 2)
        packet.syndrome = input.below(256);
    if (choice == 3)
        packet.ip.traffic_class |= 3;
    if (choice == 4 && packet.is_proprietary())
        packet.opcode = kSack + input.below(3);
    if (choice == 5 && packet.is_proprietary())
        packet.payload.resize(4 * input.below(300), input.below(256));
    if (choice == 6)
        packet.length = input.ConsumeIntegral<u32>();
    return {.drop = choice >= 20, .duplicate = choice == 7, .delay = choice / 2 == 4 ? kMillisecond : 0};
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const u8* data, size_t size)
{
    constexpr u32 kBytes = 4 * kKiB;
    Input input{data, size};
    Pair pair{Scene{.format = input.below(format_count()),
                    .tid = true,
                    .qp = {.caps = {8, 8, 2, 2, 0}},
                    .cq_entries = 16,
                    .connection = {.mtu = 256, .retry_cnt = 2, .rnr_retry = 2, .max_rd_atomic = 3}}};
    pair.world.logging = pair.world.inspecting = false;
    pair.client.host.conditions.receive_budget = pair.server.host.conditions.receive_budget = 1U << input.below(16);
    pair.to_server.filter =
        pair.to_client.filter = [&](Packet& packet) { return input.has_more() ? meddle(input, packet) : Fate{}; };

    const Region& local = pair.client.expose(kBytes);
    const Region& remote = pair.server.expose(kBytes);
    const Canary read_only{pair.server.expose(600, HCA_REMOTE_READ)};
    for (u32 left = input.below(4); left != 0; --left)
        pair.server.receive(remote.sge());
    for (u32 left = 1 + input.below(7); left != 0; --left) {
        const hca_sge sge = local.sge(0, 1 + input.below(kBytes));
        const u32 kind = input.below(3);
        pair.client.qp.post(kind == 0 ? read(sge, remote.at()) : kind == 1 ? write(sge, remote.at()) : send(sge));
    }

    pair.world.run_until_idle();
    require(pair.client.qp.report().requests_in_flight == 0, "a request never completed");
    require(pair.client.host.census().held_bytes + pair.server.host.census().held_bytes == 0, "packets are still held");
    return 0;
}
