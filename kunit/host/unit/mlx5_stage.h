// SPDX-License-Identifier: GPL-2.0
// Two hosts of the mlx5 format, each with a process that has a CQ.
#pragma once

#include "kunit/host/sim/mlx5_provider.h"
#include "kunit/host/unit/suite.h"

namespace sim::mlx5 {

class Stage : public testing::Test {
protected:
    // Lets the world settle first.
    std::vector<mlx5_cqe64> poll(OwnCq& from)
    {
        world.run_for(2 * kSecond);
        return from.poll();
    }

    Numbers statuses(OwnCq& from)
    {
        Numbers all;
        for (const mlx5_cqe64& cqe : poll(from))
            all.push_back(status_of(cqe));
        return all;
    }

    Host& add_host() { return world.add_host({.format = format_named("mlx5"), .batching = true, .tid = true}); }

    World world;
    Provider client{add_host()}, server{add_host()};
    OwnCq client_cq{client, {}}, server_cq{server, {}};
};

}  // namespace sim::mlx5
