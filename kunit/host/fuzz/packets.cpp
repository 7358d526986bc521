// SPDX-License-Identifier: GPL-2.0
// Packets of any shape, with valid ICRCs, at a QP that has receives posted and requests of its own in flight.
#include "kunit/host/fuzz/input.h"

using namespace sim;

extern "C" int LLVMFuzzerTestOneInput(const u8* data, size_t size)
{
    Input input{data, size};
    const u32 format = input.below(format_count());
    const hca_qp_type type = input.PickValueInArray({HCA_QP_RC, HCA_QP_RC, HCA_QP_UD, HCA_QP_UC});
    Pair pair{Scene{.format = type == HCA_QP_UC ? 0 : format,
                    .qp = {.type = type, .caps = {8, 8, 2, 2, 0}},
                    .cq_entries = 16,
                    .connection = {.ipv6 = input.ConsumeBool(), .mtu = 256, .retry_cnt = 1, .max_dest_rd_atomic = 2}}};
    End& victim = pair.server;
    pair.to_client.down = true;
    victim.host.conditions.piece_bytes = input.below(64);
    const Region& open = victim.expose(1500);
    const Canary read_only{victim.expose(600, HCA_REMOTE_READ)};
    const Canary foreign{*victim.host.register_memory(*victim.host.create_pd(), pair.world.allocate(600))};
    for (u32 left = input.below(4); left != 0; --left)
        victim.receive({open.sge(0, 300), open.sge(400, 300)});
    if (type == HCA_QP_RC) {
        victim.qp.post(write(read_only.region().sge(), {}));
        victim.qp.post(read(open.sge(0, 700), {}));
        (void)victim.qp.try_post(fetch_add(open.sge(0, 8), {}, 1));
    }

    while (input.has_more()) {
        const Region* target = input.PickValueInArray({&open, &read_only.region(), &foreign.region()});
        Packet packet = victim.qp.forge(input.ConsumeIntegral<u8>(), static_cast<int>(input.below(12)) - 3);
        packet.address = target->iova + input.below(16);
        packet.rkey = packet.immediate = target->key;
        packet.length = input.below(800);
        packet.syndrome = input.ConsumeIntegral<u8>();
        packet.ack_request = input.ConsumeBool();
        packet.payload.assign(input.PickValueInArray({0U, 8U, 256U, packet.length % 256, packet.length}), 0xee);

        Frame frame = packet.frame();
        input.disturb(std::span{frame.bytes}.first(std::min<size_t>(frame.bytes.size(), 48)));
        if (input.below(16) == 1)
            frame.bytes.resize(input.below(frame.bytes.size()) + 1);
        if (frame.bytes.size() >= kBthBytes + kIcrcBytes)
            frame.repair_icrc();
        pair.world.inject(frame);
        pair.world.run_for(input.PickValueInArray({Time{0}, 10 * kMicrosecond, 20 * kMillisecond}));
    }
    pair.world.run_for(100 * kMillisecond);
    return 0;
}
