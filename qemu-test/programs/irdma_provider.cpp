// SPDX-License-Identifier: GPL-2.0
// The irdma format's rings, which its provider registers as regions.
#include <rdma/ib_user_verbs.h>
#include <unistd.h>

#include <cstring>
#include <random>

#include "support/cases.h"

using namespace support;

namespace {

constexpr unsigned kAccess = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE;
const QpOptions kOptions{.access = IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE};

// What the provider has registered, its rings included.
std::vector<std::span<uint8_t>> registered;

}  // namespace

extern "C" int ibv_dontfork_range(void*, size_t);
extern "C" int ibv_dontfork_range(void* start, size_t bytes)
{
    registered.emplace_back(static_cast<uint8_t*>(start), bytes);
    return 0;
}

CASE(garbage_in_a_ring_fails_only_its_qp)
{
    const Link bystander{devices, kOptions};
    const Link victim{devices, kOptions};
    const std::span<uint8_t> send_ring = registered.back();
    std::memset(send_ring.data(), 0xff, 256);
    bystander.client.run(write({}, {}));
    // No doorbell announces it, so the QP finds it when a packet has it run.
    victim.server.post(write({}, {}));
    CHECK(eventually([&] { return victim.client.state() == IBV_QPS_ERR; }));
    bystander.client.run(write({}, {}));
}

// Handles count up, so the ring's is among those between two of our own.
CASE(a_ring_that_is_deregistered_fails_only_its_qp)
{
    const Link bystander{devices, kOptions};
    const Cq cq{devices.client};
    const Buffer before{devices.client, 1, kAccess};
    const Qp victim{devices.client, {.send_cq = &cq, .recv_cq = &cq, .access = kOptions.access}};
    const Buffer after{devices.client, 1, kAccess};
    victim.connect(bystander.server.address());

    int deregistered = 0;
    for (uint32_t handle = before.mr()->handle + 1; handle < after.mr()->handle; ++handle) {
        const struct {
            ib_uverbs_cmd_hdr header;
            ib_uverbs_dereg_mr body;
        } command{{IB_USER_VERBS_CMD_DEREG_MR, 3, 0}, {handle}};
        deregistered += ::write(devices.client.context()->cmd_fd, &command, sizeof(command)) > 0;
    }
    CHECK_EQ(deregistered, 1);
    devices.client.expect_event(IBV_EVENT_QP_FATAL);
    bystander.client.run(write({}, {}));
}

CASE(errors_flush_the_rest_and_later_posts)
{
    const Link link{devices, kOptions};
    const Buffer source{devices.client, 64, kAccess};
    link.client.receive(source.sge(), 7);
    link.client.post(write(source.sge(), {1, 1}).id(1));
    link.client.post(write({}, {}).id(2));
    CHECK_EQ(link.client.send_cq().expect(IBV_WC_REM_ACCESS_ERR).wr_id, 1);
    CHECK_EQ(link.client.send_cq().expect(IBV_WC_WR_FLUSH_ERR).wr_id, 2);
    CHECK_EQ(link.client.recv_cq().expect(IBV_WC_WR_FLUSH_ERR).wr_id, 7);
    link.client.run(write({}, {}), IBV_WC_WR_FLUSH_ERR);
    link.client.receive(source.sge(), 8);
    CHECK_EQ(link.client.recv_cq().expect(IBV_WC_WR_FLUSH_ERR).wr_id, 8);
}

int main(int argc, char** argv)
{
    return run_cases(argc, argv);
}
