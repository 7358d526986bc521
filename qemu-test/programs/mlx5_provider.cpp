// SPDX-License-Identifier: GPL-2.0
// What only the mlx5 provider can ask for: direct verbs, the clock, and XRC between processes.
#include <fcntl.h>
#include <infiniband/mlx5dv.h>
#include <unistd.h>

#include <atomic>
#include <csignal>
#include <cstring>
#include <thread>

#include "support/process.h"

using namespace support;

namespace {

// Writes WQEs into a QP that has posted nothing by verbs.
class DirectQueue {
public:
    explicit DirectQueue(const Qp& qp) : number_(qp.number())
    {
        mlx5dv_obj objects{.qp = {qp.get(), &layout_}};
        must(mlx5dv_init_obj(&objects, MLX5DV_OBJ_QP));
    }

    // `fill` writes the segments that follow the control segment, within one block.
    void post(uint8_t opcode, uint8_t units, const std::function<void(uint8_t*)>& fill)
    {
        auto* block = static_cast<uint8_t*>(layout_.sq.buf) + size_t{posted_ % layout_.sq.wqe_cnt} * layout_.sq.stride;
        mlx5dv_set_ctrl_seg(reinterpret_cast<mlx5_wqe_ctrl_seg*>(block), posted_, opcode, 0, number_,
                            MLX5_WQE_CTRL_CQ_UPDATE, units, 0, 0);
        fill(block + sizeof(mlx5_wqe_ctrl_seg));
        claim(++posted_);
    }

    void claim(uint32_t blocks) const
    {
        std::atomic_ref{layout_.dbrec[MLX5_SND_DBR]} = htobe32(blocks);
        *static_cast<volatile uint64_t*>(layout_.bf.reg) = htobe64(number_ << 8);
    }

private:
    mlx5dv_qp layout_{};
    uint32_t number_;
    uint32_t posted_ = 0;
};

uint64_t nanoseconds(const timespec& time)
{
    return time.tv_sec * 1'000'000'000 + time.tv_nsec;
}

uint64_t device_clock(const Device& device)
{
    ibv_values_ex values{.comp_mask = IBV_VALUES_MASK_RAW_CLOCK};
    must(ibv_query_rt_values_ex(device.context(), &values));
    return nanoseconds(values.raw_clock);
}

ibv_xrcd* open_domain(const Device& device, const char* path)
{
    ibv_xrcd_init_attr wanted{IBV_XRCD_INIT_ATTR_FD | IBV_XRCD_INIT_ATTR_OFLAGS, open(path, O_RDONLY | O_CREAT, 0600),
                              O_CREAT};
    return must(ibv_open_xrcd(device.context(), &wanted));
}

struct XrcInbox {
    XrcInbox(const Device& device, ibv_xrcd* domain, size_t bytes = 5000) : cq(device), buffer(device, bytes)
    {
        ibv_srq_init_attr_ex wanted{.attr = {4, 1},
                                    .comp_mask = IBV_SRQ_INIT_ATTR_TYPE | IBV_SRQ_INIT_ATTR_PD |
                                                 IBV_SRQ_INIT_ATTR_XRCD | IBV_SRQ_INIT_ATTR_CQ,
                                    .srq_type = IBV_SRQT_XRC,
                                    .pd = device.pd(),
                                    .xrcd = domain,
                                    .cq = cq.get()};
        srq = own(ibv_create_srq_ex(device.context(), &wanted));
        must(ibv_get_srq_num(srq.get(), &number));
        ibv_sge sge = buffer.sge();
        ibv_recv_wr receive{.sg_list = &sge, .num_sge = 1}, *bad = nullptr;
        must(ibv_post_srq_recv(srq.get(), &receive, &bad));
    }

    Cq cq;
    Buffer buffer;
    Owned<ibv_srq> srq;
    uint32_t number = 0;
};

Work via(uint32_t srq, Work work)
{
    work.wr.qp_type.xrc.remote_srqn = srq;
    return work;
}

}  // namespace

CASE(an_application_writes_its_own_wqes)
{
    const Link link{devices};
    const Buffer source{devices.client, 5000}, inbox{devices.server, 6000};
    DirectQueue queue{link.client};
    source.fill(1);
    link.server.receive(inbox.sge());
    queue.post(MLX5_OPCODE_NOP, 1, [](uint8_t*) {});
    queue.post(MLX5_OPCODE_SEND, 3, [&](uint8_t* segments) {
        const uint32_t length = htobe32(6 | MLX5_INLINE_SEG);
        std::memcpy(segments, &length, sizeof(length));
        std::memcpy(segments + sizeof(length), "header", 6);
        mlx5dv_set_data_seg(reinterpret_cast<mlx5_wqe_data_seg*>(segments + 16), 5000, source.mr()->lkey,
                            source.address());
    });
    link.client.send_cq().expect();
    link.client.send_cq().expect();
    CHECK_EQ(link.server.recv_cq().expect().byte_len, 5006);
    CHECK(std::memcmp(inbox.bytes().data(), "header", 6) == 0 && holds(inbox.bytes(6, 5000), 1));
}

CASE(garbage_fails_only_its_qp)
{
    const Link bad_opcode{devices}, bad_record{devices}, bystander{devices};
    DirectQueue{bad_opcode.client}.post(0x7f, 1, [](uint8_t*) {});
    bad_opcode.client.send_cq().expect(IBV_WC_LOC_QP_OP_ERR);
    DirectQueue{bad_record.client}.claim(40'000);
    CHECK(devices.client.expect_event(IBV_EVENT_QP_FATAL).element.qp == bad_record.client.get());
    bystander.client.run(write({}, {}));
}

CASE(timestamps_are_the_time_of_day)
{
    const Device& device = devices.client;
    ibv_cq_init_attr_ex wanted{
        .cqe = 4, .wc_flags = IBV_WC_EX_WITH_COMPLETION_TIMESTAMP | IBV_WC_EX_WITH_COMPLETION_TIMESTAMP_WALLCLOCK};
    ibv_cq_ex* stamped = must(ibv_create_cq_ex(device.context(), &wanted));
    const Cq cq{own(ibv_cq_ex_to_cq(stamped))};
    const Link link{devices, {}, {.send_cq = &cq}};

    timespec day;
    clock_gettime(CLOCK_REALTIME, &day);
    const uint64_t before = device_clock(device);
    link.client.post(write({}, {}));
    ibv_poll_cq_attr polling{};
    CHECK(eventually([&] { return ibv_start_poll(stamped, &polling) == 0; }));
    const uint64_t stamp = ibv_wc_read_completion_ts(stamped);
    CHECK_EQ(ibv_wc_read_completion_wallclock_ns(stamped), stamp);
    ibv_end_poll(stamped);
    CHECK(nanoseconds(day) <= before && before < stamp && eventually([&] { return stamp < device_clock(device); }));
}

CASE(one_xrc_connection_reaches_two_processes)
{
    int numbers[2];
    must(pipe(numbers));
    const pid_t child = in_child(devices, [&](const Devices& own) {
        const XrcInbox inbox{own.server, open_domain(own.server, "/run/domain")};
        CHECK_EQ(::write(numbers[1], &inbox.number, sizeof(inbox.number)), sizeof(inbox.number));
        inbox.cq.expect();
        CHECK(inbox.buffer.holds(2));
    });
    uint32_t childs = 0;
    CHECK_EQ(::read(numbers[0], &childs, sizeof(childs)), sizeof(childs));

    ibv_xrcd* domain = open_domain(devices.server, "/run/domain");
    const XrcInbox inbox{devices.server, domain}, foreign{devices.server, open_domain(devices.server, "/run/other")};
    const Link link{devices, {.type = IBV_QPT_XRC_RECV, .xrcd = domain}, {.type = IBV_QPT_XRC_SEND}};
    const Buffer source{devices.client, 5000};
    for (const uint32_t seed : {1, 2}) {
        source.fill(seed);
        link.client.run(via(seed == 1 ? inbox.number : childs, send(source.sge())));
    }
    inbox.cq.expect();
    CHECK(inbox.buffer.holds(1));
    CHECK_EQ(status_of(child), 0);

    link.client.run(via(foreign.number, send(source.sge())), IBV_WC_REM_INV_REQ_ERR);
    devices.server.expect_event(IBV_EVENT_QP_REQ_ERR);
    foreign.cq.expect_empty();
}

CASE(an_xrc_initiator_has_no_receives)
{
    const Qp qp{devices.client, {.type = IBV_QPT_XRC_SEND, .caps = {4, 4, 1, 1}}};
    const Buffer buffer{devices.client, 64};
    qp.to_init();
    qp.receive(buffer.sge());
    qp.move_to(IBV_QPS_ERR);
    qp.recv_cq().expect_empty();
}

// The message is long, so that the owner mostly dies in the middle of it.
CASE(an_xrc_initiator_hears_that_the_owner_of_an_srq_was_killed)
{
    constexpr size_t kBytes = 8 << 20;
    ibv_xrcd* domain = open_domain(devices.server, "/run/domain");
    const Buffer source{devices.client, kBytes};
    for (int round = 0; round < 2 * rounds(); ++round) {
        int numbers[2];
        must(pipe(numbers));
        const pid_t child = in_child(devices, [&](const Devices& own) {
            const XrcInbox inbox{own.server, open_domain(own.server, "/run/domain"), kBytes};
            CHECK_EQ(::write(numbers[1], &inbox.number, sizeof(inbox.number)), sizeof(inbox.number));
            for (ibv_sge sge = inbox.buffer.sge();; inbox.cq.expect()) {
                ibv_recv_wr receive{.sg_list = &sge, .num_sge = 1}, *bad = nullptr;
                must(ibv_post_srq_recv(inbox.srq.get(), &receive, &bad));
            }
        });
        uint32_t srq = 0;
        CHECK_EQ(::read(numbers[0], &srq, sizeof(srq)), sizeof(srq));
        const Link link{devices, {.type = IBV_QPT_XRC_RECV, .xrcd = domain}, {.type = IBV_QPT_XRC_SEND}};
        link.client.post(via(srq, send(source.sge())));
        link.client.post(via(srq, send(source.sge())));
        must(kill(child, SIGKILL));
        ibv_wc wc;
        while ((wc = link.client.send_cq().next()).status == IBV_WC_SUCCESS)
            link.client.post(via(srq, send(source.sge())));
        CHECK(wc.status == IBV_WC_REM_INV_REQ_ERR || wc.status == IBV_WC_REM_OP_ERR);
        status_of(child);
    }
}

// The CQ has an entry that has raised no event, so the arm fires at once if the CQ is still there.
CASE(an_arm_races_with_the_destruction_of_its_cq)
{
    const Device& device = devices.client;
    const Cq neighbour{device};  // It keeps the page of doorbell records in place.
    const Owned<ibv_comp_channel> channel = own(ibv_create_comp_channel(device.context()));
    for (int round = 0; round < 30 * rounds(); ++round) {
        std::optional<Cq> cq{own(ibv_create_cq(device.context(), 4, nullptr, channel.get(), 0))};
        {
            const Qp qp{device, {.recv_cq = &*cq}};
            qp.to_init();
            qp.receive({});
            qp.move_to(IBV_QPS_ERR);
            usleep(2000);
        }
        mlx5dv_cq layout{};
        mlx5dv_obj objects{.cq = {cq->get(), &layout}};
        must(mlx5dv_init_obj(&objects, MLX5DV_OBJ_CQ));
        const std::jthread armer{[&] {
            pause_up_to(300);
            std::atomic_ref{layout.dbrec[1]} = htobe32(1U << 28);
            auto* doorbell = static_cast<uint8_t*>(layout.cq_uar) + MLX5_CQ_DOORBELL;
            *reinterpret_cast<volatile uint64_t*>(doorbell) = htobe64(layout.cqn);
        }};
        cq.reset();
    }
    const Link bystander{devices};
    bystander.client.run(write({}, {}));
}

CASE(what_is_left_out_is_refused)
{
    const Device& device = devices.server;
    mlx5dv_context abilities{};
    must(mlx5dv_query_device(device.context(), &abilities));
    CHECK(abilities.flags == MLX5DV_CONTEXT_FLAGS_CQE_V1);
    mlx5dv_context_attr devx{.flags = MLX5DV_CONTEXT_FLAGS_DEVX};
    CHECK(!mlx5dv_open_device(device.context()->device, &devx));

    ibv_device_attr_ex limits;
    must(ibv_query_device_ex(device.context(), nullptr, &limits));
    CHECK(limits.tm_caps.max_num_tags == 0 && limits.raw_packet_caps == 0);
    const Cq cq{device};
    ibv_qp_init_attr_ex qp{.send_cq = cq.get(),
                           .recv_cq = cq.get(),
                           .cap = {1, 1, 1, 1},
                           .qp_type = IBV_QPT_RAW_PACKET,
                           .comp_mask = IBV_QP_INIT_ATTR_PD,
                           .pd = device.pd()};
    CHECK(!ibv_create_qp_ex(device.context(), &qp) && errno == EOPNOTSUPP);
    qp.qp_type = IBV_QPT_DRIVER;
    mlx5dv_qp_init_attr dci{.comp_mask = MLX5DV_QP_INIT_ATTR_MASK_DC, .dc_init_attr = {.dc_type = MLX5DV_DCTYPE_DCI}};
    CHECK(!mlx5dv_create_qp(device.context(), &qp, &dci) && errno == EOPNOTSUPP);
}

int main(int argc, char** argv)
{
    return run_cases(argc, argv);
}
