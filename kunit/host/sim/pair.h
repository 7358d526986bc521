// SPDX-License-Identifier: GPL-2.0
// The stage for most tests: two hosts, and a QP on each. Including this brings the whole simulator.
#pragma once

#include "kunit/host/sim/kernel.h"
#include "kunit/host/sim/library.h"
#include "kunit/host/sim/world.h"

namespace sim {

// Not yet connected.
struct End : Queues {
    End(Host& owner, const Queues& queues) : Queues(queues), host(owner) {}
    // A kernel consumer's. With `srq_entries`, the QP receives from an SRQ of its own.
    explicit End(Host& owner, QpOptions options = {}, u32 cq_entries = 256, u32 srq_entries = 0);

    // New memory, with random contents, registered in this end's PD.
    Region& expose(size_t bytes, u32 access = kAllAccess, Layout layout = Layout::kScattered, u32 page_offset = 0);
    Region& expose_word(u64 value);
    // Posts to the SRQ if there is one.
    void receive(const Sges& sges, u64 wr_id = 0);
    // Posts a receive of new memory.
    Region& expect(size_t bytes, u64 wr_id = 0);
    // Posts, and runs the world until the next send completion.
    hca_wc execute(const Request& request);
    // Makes a datagram of `request`.
    Request addressed(Request request, const End& peer, bool ipv6 = false);
    u64 counter(hca_counter which) const { return host.counter(which); }

    Host& host;
};

struct Scene {
    u32 format = 0;
    std::optional<u32> server_format;
    u64 seed = 1;
    bool batching = true;
    bool tid = false;         // Whether there are any extensions.
    bool tid_always = false;  // Whether large transfers use TID RDMA on a clean link too.
    std::optional<bool> server_tid;
    u32 tid_flows = 0;
    hca_strict_config strict{};
    bool processes = false;  // Whether the QPs are processes', or kernel consumers'.
    QpOptions qp;
    u32 cq_entries = 256;
    u32 server_srq_entries = 0;
    Connection connection;
    std::optional<u32> first_psn;  // For both directions.
    hca_qp_state state = HCA_RTS;  // How far both QPs are taken.
};

struct Pair {
    explicit Pair(u32 format) : Pair(Scene{.format = format}) {}
    // With TID on, the QPs have negotiated when this returns, and the log is empty.
    explicit Pair(const Scene& scene);

    void run_until_idle() { world.run_until_idle(); }

    World world;
    End client, server;
    Link& to_server;
    Link& to_client;
};

// Takes both QPs to RTS.
void connect(Qp& one, Qp& other, const Connection& connection = {});

}  // namespace sim
