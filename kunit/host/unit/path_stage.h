// SPDX-License-Identifier: GPL-2.0
// Streams of requests over shaped links, for tests that measure how fast they go.
#pragma once

#include "kunit/host/unit/suite.h"

namespace sim {

constexpr u64 kMegabit = 1'000'000 / 8;  // In bytes a second.
constexpr Connection kUsualConnection{
    .timeout = 14, .min_rnr_timer = 12, .max_rd_atomic = 128, .max_dest_rd_atomic = 128};

constexpr u8 kSelectiveRepeat = 1, kTidRdma = 2, kPadding = 4, kJoinedReads = 8;

// Has each end take the other for one that has only these features.
inline void limit_features(Pair& pair, u8 features)
{
    pair.to_server.filter = pair.to_client.filter = [=](Packet& packet) {
        constexpr u32 kFeaturesOffset = 49;
        if (packet.opcode == (kUd | kSendOnly))
            packet.payload.at(kFeaturesOffset) &= features;
        return Fate{};
    };
}

enum class Verb { kSend, kWrite, kRead, kWriteThenSend };

// One connection that keeps `depth` requests posted. With kWriteThenSend, every other one is a SEND of 64 bytes.
class Flow : Pinned {
public:
    struct Shape {
        Verb verb = Verb::kWrite;
        u32 bytes = 64 * kKiB;
        u32 depth = 16;
    };

    Flow(Host& from, Host& to, Shape shape, const Connection& connection = kUsualConnection)
        : client(from, options(shape), 2 * shape.depth), server(to, options(shape), 4 * shape.depth), shape_(shape),
          local_(client.expose(shape.bytes, kAllAccess, Layout::kAliased)),
          remote_(server.expose(shape.bytes, kAllAccess, Layout::kAliased))
    {
        connect(client.qp, server.qp, connection);
    }

    void pump()
    {
        for (const hca_wc& wc : client.send_cq.poll()) {
            failed |= wc.status != HCA_SUCCESS;
            bytes += wc.status == HCA_SUCCESS ? wc.wr_id : 0;
            ++completed;
        }
        server.recv_cq.poll();
        for (; posted_ - completed < shape_.depth && !failed; ++posted_) {
            const bool is_small = shape_.verb == Verb::kWriteThenSend && posted_ % 2 == 1;
            const u32 length = is_small ? 64 : shape_.bytes;
            const hca_sge local = local_.sge(0, length);
            const bool is_send = is_small || shape_.verb == Verb::kSend;
            if (is_send)
                server.receive(remote_.sge());
            const bool is_read = shape_.verb == Verb::kRead;
            client.qp.post((is_send   ? send(local)
                            : is_read ? read(local, remote_.at())
                                      : write(local, remote_.at()))
                               .with_id(length));
        }
    }

    End client, server;
    u64 bytes = 0, completed = 0;
    bool failed = false;

private:
    static QpOptions options(Shape shape) { return {.caps = {shape.depth, shape.depth, 1, 1, 0}}; }

    Shape shape_;
    Region &local_, &remote_;
    u64 posted_ = 0;
};

// Hosts, and flows between them.
struct Network {
    explicit Network(u64 seed = 1) : world(seed) { world.logging = world.inspecting = false; }

    Host& add_host(Time delay, u64 bytes_per_second, hca_device_config config = {.batching = true, .tid = true})
    {
        Host& host = world.add_host(config);
        host.link.delay = delay;
        host.link.bytes_per_second = bytes_per_second;
        host.link.queue_bytes = 64 * kMiB;
        host.link.coalescing = 10 * kMicrosecond;
        host.conditions.tracing = false;
        return host;
    }

    Flow& add_flow(Host& from, Host& to, Flow::Shape shape, const Connection& connection = kUsualConnection)
    {
        return flows.emplace_back(from, to, shape, connection);
    }

    // Returns the bytes a second that all the flows moved. Each starts counting again.
    double run_for(Time duration, Time tick = 50 * kMicrosecond)
    {
        for (Flow& flow : flows)
            flow.bytes = 0;
        for (Time spent = 0; spent < duration; spent += tick) {
            for (Flow& flow : flows)
                flow.pump();
            world.run_for(tick);
        }
        double bytes = 0;
        for (const Flow& flow : flows) {
            EXPECT_FALSE(flow.failed);
            bytes += flow.bytes;
        }
        return bytes * kSecond / duration;
    }

    World world;
    std::deque<Flow> flows;
};

}  // namespace sim
