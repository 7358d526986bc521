// SPDX-License-Identifier: GPL-2.0
// Two QPs that have agreed on TID RDMA, and its packets as docs/tid-rdma.md lays them out.
#pragma once

#include <algorithm>

#include "kunit/host/unit/suite.h"

namespace sim::tid {

enum Opcode : u8 { kWriteReq = 0xe0, kWriteResp, kWriteData, kWriteDataLast, kReadReq, kReadResp, kResync, kTidAck };

constexpr u32 kSegmentBytes = 256 * kKiB;

struct Field {
    u32 offset, width;

    u64 of(const Packet& packet) const { return load_big_endian(std::span{packet.payload}.subspan(offset, width)); }

    void add(Packet& packet, u64 amount) const
    {
        Bytes changed;
        append_big_endian(changed, of(packet) + amount, width);
        std::ranges::copy(changed, packet.payload.begin() + offset);
    }
};

constexpr Field kFlags{0, 1}, kGeneration{2, 2}, kSegment{4, 4}, kIndex{14, 2};
constexpr u32 kDataOffset = 16;

inline Scene scene_with(u32 format, u32 flows = 0, const Connection& connection = {})
{
    return {.format = format, .tid = true, .tid_always = true, .tid_flows = flows, .connection = connection};
}

// A large WRITE or READ by the client.
struct Transfer {
    Transfer(Pair& stage, bool is_read, u32 bytes = 2 * kSegmentBytes + 777)
        : pair(stage), reading(is_read), local(pair.client.expose(bytes)), remote(pair.server.expose(bytes))
    {
    }

    void post() const
    {
        pair.client.qp.post(reading ? read(local.sge(), remote.at()) : write(local.sge(), remote.at()));
    }

    testing::AssertionResult finishes() const
    {
        const hca_wc wc = pair.client.send_cq.await();
        if (wc.status != HCA_SUCCESS || wc.opcode != (reading ? HCA_WC_READ : HCA_WC_WRITE))
            return testing::AssertionFailure() << "status " << +wc.status << ", opcode " << +wc.opcode;
        if (local.bytes() != remote.bytes())
            return testing::AssertionFailure() << "the data differs";
        pair.run_until_idle();
        if (receiver().host.census().tid_flows != 0)
            return testing::AssertionFailure() << "a flow is still held";
        return testing::AssertionSuccess();
    }

    testing::AssertionResult works() const
    {
        post();
        return finishes();
    }

    void run_until_placed(u64 packets) const
    {
        ASSERT_TRUE(pair.world.run_until([&] { return receiver().counter(hca_tid_rx_packets) >= packets; }));
    }

    End& sender() const { return reading ? pair.server : pair.client; }
    End& receiver() const { return reading ? pair.client : pair.server; }
    Link& data_link() const { return receiver().host.link; }
    Region& destination() const { return reading ? local : remote; }
    u8 data_opcode() const { return reading ? kReadResp : kWriteData; }

    Pair& pair;
    bool reading;
    Region &local, &remote;
};

}  // namespace sim::tid
