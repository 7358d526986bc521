// SPDX-License-Identifier: GPL-2.0
// A process that posts good requests, and scribbles on its rings: between verbs, between runs, and within a run.
#pragma once

#include "kunit/host/fuzz/input.h"

namespace sim {

// `User` has `qp()`, `pages()`, `expose(bytes)`, `post(request)`, `receive(sges)` and `poll()`.
template <typename User>
int fuzz_rings(const char* format, const u8* data, size_t size)
{
    Input input{data, size};
    World world;
    world.logging = world.inspecting = false;
    Host& host = world.add_host({.format = format_named(format), .batching = true});
    host.conditions.send_budget = input.PickValueInArray({256 * kKiB, 1U});
    User user{host, input};
    End peer{world.add_host({.batching = true}), {.type = user.qp().type, .caps = {8, 8, 1, 1, 0}}, 64};
    const Connection connection{.mtu = 256, .retry_cnt = 1, .rnr_retry = 1};
    connect(user.qp(), peer.qp, connection);
    const Region& local = user.expose(1000);
    const Region& remote = peer.expose(1000);
    const Canary foreign{*host.register_memory(*host.create_pd(), world.allocate(600))};

    const auto scribble = [&] {
        const std::vector<std::span<u8>> pages = user.pages();
        input.disturb(pages[input.below(pages.size())]);
    };
    // A train leaves in the middle of a run, so this changes a ring between two of that run's reads.
    peer.host.link.filter = [&](Packet&) {
        if (input.ConsumeBool())
            scribble();
        return Fate{};
    };

    while (input.has_more()) {
        const hca_sge sge = (input.below(8) == 1 ? foreign.region() : local).sge(0, input.below(600));
        const std::function<void()> steps[] = {
            scribble,
            [&] { user.post(write(sge, remote.at())); },
            [&] { user.post(read(sge, remote.at()).unsignalled()); },
            [&] {
                (void)peer.qp.try_receive(remote.sge()), user.post(send({sge, sge}));
            },
            [&] { user.receive(sge), (void)peer.qp.try_post(send(remote.sge(0, input.below(600)))); },
            [&] { user.poll(), peer.send_cq.poll(), peer.recv_cq.poll(); },
            [&] {
                world.run_for(input.PickValueInArray({kMicrosecond, kMillisecond}));
            },
            [&] {
                if (user.qp().move_to(input.PickValueInArray({HCA_SQD, HCA_RTS, HCA_ERR, HCA_RESET})) == 0 &&
                    user.qp().state() == HCA_RESET)
                    user.qp().connect(peer.qp, connection);
            },
        };
        steps[input.below(std::size(steps))]();
    }
    // A failed QP looks at its rings ever more seldom, and may find them full of garbage each time.
    world.run_for(1000 * kMillisecond);
    const u64 runs = user.qp().runs;
    world.run_for(500 * kMillisecond);
    require(user.qp().runs - runs < 10'000, "a ring keeps its QP running for ever");
    return 0;
}

}  // namespace sim
