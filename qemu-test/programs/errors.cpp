// SPDX-License-Identifier: GPL-2.0
// The specification's completion errors and affiliated events, for each service. Each case makes one mistake, and says
// what the two ends then see. With STATUSES_ONLY set, events and states are not looked at, as in-tree rxe needs.
#include <cstdlib>

#include "support/cases.h"

using namespace support;

namespace {

constexpr uint32_t kBytes = 64;
constexpr uint32_t kOtherIndex = 0x1'0000;  // Flips a key to one that does not exist.
constexpr unsigned kReadOnly = 0;

const QpOptions kUc{.type = IBV_QPT_UC, .access = IBV_ACCESS_REMOTE_WRITE};
const QpOptions kUd{.type = IBV_QPT_UD};

struct Outcome {
    ibv_wc_status request;
    std::optional<ibv_wc_status> receive;  // Of the one that the responder has posted.
    std::optional<ibv_event_type> event;   // At the responder. A requester hears of errors by completions alone.
};

Outcome refused(ibv_wc_status request, ibv_event_type event)
{
    return {request, IBV_WC_WR_FLUSH_ERR, event};
}

const Outcome kAccessError = refused(IBV_WC_REM_ACCESS_ERR, IBV_EVENT_QP_ACCESS_ERR);
const Outcome kInvalidRequest = refused(IBV_WC_REM_INV_REQ_ERR, IBV_EVENT_QP_REQ_ERR);

// The client is the requester.
struct Scene {
    explicit Scene(const Devices& devices, const QpOptions& options = {}) : Scene(devices, options, options) {}
    Scene(const Devices& devices, const QpOptions& responder, const QpOptions& requester)
        : devices(devices), link(devices, responder, requester)
    {
    }

    Work datagram(ibv_sge from) const { return send(from).to(ah.get(), link.server.number()); }
    void expect(const Work& work, const Outcome& outcome) const { expect(work, remote.sge(), outcome); }
    void expect(const Work& work, ibv_sge receive, const Outcome& outcome) const;

    const Devices& devices;
    Buffer local{devices.client, kBytes}, remote{devices.server, kGrhBytes + kBytes};
    Owned<ibv_ah> ah = devices.client.make_ah(devices.server.gid());
    Link link;
};

void Scene::expect(const Work& work, ibv_sge receive, const Outcome& outcome) const
{
    link.server.receive(receive);
    link.client.run(work, outcome.request);
    if (outcome.receive)
        link.server.recv_cq().expect(*outcome.receive);
    link.server.recv_cq().expect_empty();
    if (std::getenv("STATUSES_ONLY"))
        return;

    if (outcome.event)
        devices.server.expect_event(*outcome.event);
    devices.server.expect_no_event();
    CHECK(!devices.client.next_event({}));
    const ibv_qp_state failed = link.client.get()->qp_type == IBV_QPT_RC ? IBV_QPS_ERR : IBV_QPS_SQE;
    CHECK_EQ(link.client.state(), outcome.request == IBV_WC_SUCCESS ? IBV_QPS_RTS : failed);
}

ibv_sge with_bad_key(ibv_sge sge)
{
    sge.lkey ^= kOtherIndex;
    return sge;
}

Remote with_bad_key(Remote remote)
{
    remote.rkey ^= kOtherIndex;
    return remote;
}

Work invalidating(ibv_wr_opcode opcode, uint32_t key)
{
    return {.wr = {.opcode = opcode, .send_flags = IBV_SEND_SIGNALED, .invalidate_rkey = key}};
}

Work bind(ibv_mw* window, uint32_t key, const Buffer& buffer)
{
    Work work{.wr = {.opcode = IBV_WR_BIND_MW, .send_flags = IBV_SEND_SIGNALED}};
    work.wr.bind_mw = {window, key, {buffer.mr(), buffer.address(), buffer.size(), IBV_ACCESS_REMOTE_WRITE}};
    return work;
}

}  // namespace

// ---- RC: the requester's own mistakes ----

CASE(send_with_a_bad_lkey)
{
    const Scene scene{devices};
    scene.expect(send(with_bad_key(scene.local.sge())), {IBV_WC_LOC_PROT_ERR});
}

CASE(send_from_beyond_its_region)
{
    const Scene scene{devices};
    scene.expect(send(scene.local.sge(1, kBytes)), {IBV_WC_LOC_PROT_ERR});
}

CASE(read_into_a_read_only_region)
{
    const Scene scene{devices};
    const Buffer into{devices.client, kBytes, kReadOnly};
    scene.expect(read(into.sge(), scene.remote.remote()), {IBV_WC_LOC_PROT_ERR});
}

CASE(local_invalidation_of_an_unknown_key)
{
    const Scene scene{devices};
    scene.expect(invalidating(IBV_WR_LOCAL_INV, with_bad_key(scene.local.remote()).rkey), {IBV_WC_MW_BIND_ERR});
}

CASE(bind_to_a_region_that_forbids_it)
{
    const Scene scene{devices};
    const auto window = own(ibv_alloc_mw(devices.client.pd(), IBV_MW_TYPE_2));
    scene.expect(bind(window.get(), ibv_inc_rkey(window->rkey), scene.local), {IBV_WC_MW_BIND_ERR});
}

CASE(bind_takes_only_the_low_byte_of_its_key)
{
    const Scene scene{devices};
    const Buffer target{devices.server, kBytes, kFullAccess | IBV_ACCESS_MW_BIND};
    const auto window = own(ibv_alloc_mw(devices.server.pd(), IBV_MW_TYPE_2));
    const uint32_t key = ibv_inc_rkey(window->rkey);
    scene.link.server.run(bind(window.get(), key & 0xff, target));
    scene.local.fill(1);
    scene.expect(write(scene.local.sge(), {target.address(), key}), {IBV_WC_SUCCESS});
    CHECK(target.holds(1));
}

// ---- RC: the responder does not answer ----

CASE(send_to_a_peer_without_receives)
{
    const Link link{devices, {.rnr_retry = 1, .min_rnr_timer = 1}};
    link.client.run(send({}), IBV_WC_RNR_RETRY_EXC_ERR);
    CHECK_EQ(link.server.state(), IBV_QPS_RTS);
}

CASE(write_with_immediate_to_a_peer_without_receives)
{
    const Link link{devices, {.rnr_retry = 1, .min_rnr_timer = 1}};
    link.client.run(write({}, {}).immediate(1), IBV_WC_RNR_RETRY_EXC_ERR);
}

CASE(send_to_a_failed_peer)
{
    const Link link{devices, {.timeout = 12, .retry_count = 1}};
    link.server.move_to(IBV_QPS_ERR);
    link.client.run(send({}), IBV_WC_RETRY_EXC_ERR);
}

// ---- RC: errors that a receive reports, which therefore raise no event ----

CASE(send_longer_than_its_receive)
{
    const Scene scene{devices};
    scene.expect(send(scene.local.sge()), scene.remote.sge(0, 1), {IBV_WC_REM_INV_REQ_ERR, IBV_WC_LOC_LEN_ERR});
}

CASE(receive_with_a_bad_lkey)
{
    const Scene scene{devices};
    scene.expect(send(scene.local.sge()), with_bad_key(scene.remote.sge()), {IBV_WC_REM_OP_ERR, IBV_WC_LOC_PROT_ERR});
}

CASE(receive_into_a_read_only_region)
{
    const Scene scene{devices};
    const Buffer into{devices.server, kBytes, kReadOnly};
    scene.expect(send(scene.local.sge()), into.sge(), {IBV_WC_REM_OP_ERR, IBV_WC_LOC_PROT_ERR});
}

CASE(send_invalidating_an_unknown_key)
{
    const Scene scene{devices};
    scene.expect(invalidating(IBV_WR_SEND_WITH_INV, with_bad_key(scene.remote.remote()).rkey),
                 {IBV_WC_REM_ACCESS_ERR, IBV_WC_REM_INV_REQ_ERR});
}

CASE(send_invalidating_an_ordinary_region)
{
    const Scene scene{devices};
    scene.expect(invalidating(IBV_WR_SEND_WITH_INV, scene.remote.remote().rkey),
                 {IBV_WC_REM_ACCESS_ERR, IBV_WC_REM_INV_REQ_ERR});
}

CASE(write_with_immediate_and_a_bad_rkey)
{
    const Scene scene{devices};
    scene.expect(write(scene.local.sge(), with_bad_key(scene.remote.remote())).immediate(1),
                 {IBV_WC_REM_ACCESS_ERR, IBV_WC_LOC_ACCESS_ERR});
}

// ---- RC: errors that the responder hears of by an event ----

// The SRQ's requests belong to no QP, so none is flushed.
CASE(write_with_a_bad_rkey_to_a_qp_with_an_srq)
{
    const auto srq = devices.server.make_srq(1);
    const Scene scene{devices, {.srq = srq.get()}, {}};
    scene.link.server.receive({});
    scene.link.client.run(write(scene.local.sge(), with_bad_key(scene.remote.remote())), IBV_WC_REM_ACCESS_ERR);
    devices.server.expect_event(IBV_EVENT_QP_ACCESS_ERR);
    devices.server.expect_event(IBV_EVENT_QP_LAST_WQE_REACHED);
    scene.link.server.recv_cq().expect_empty();
}

CASE(write_with_a_bad_rkey)
{
    const Scene scene{devices};
    scene.expect(write(scene.local.sge(), with_bad_key(scene.remote.remote())), kAccessError);
}

CASE(empty_write_needs_no_rkey)
{
    const Scene scene{devices};
    scene.expect(write({}, with_bad_key(scene.remote.remote())), {IBV_WC_SUCCESS});
}

CASE(write_beyond_its_region)
{
    const Scene scene{devices};
    scene.expect(write(scene.local.sge(), scene.remote.remote(kGrhBytes + 1)), kAccessError);
}

CASE(write_to_a_region_that_forbids_it)
{
    const Scene scene{devices};
    const Buffer target{devices.server, kBytes, IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_READ};
    scene.expect(write(scene.local.sge(), target.remote()), kAccessError);
}

CASE(write_to_a_region_of_another_pd)
{
    const Scene scene{devices};
    const Device stranger{devices.server.context()->device->name, devices.server.gid_index()};
    const Buffer target{stranger, kBytes};
    scene.expect(write(scene.local.sge(), target.remote()), kAccessError);
}

CASE(write_to_a_qp_that_forbids_it)
{
    const Scene scene{devices, {.access = IBV_ACCESS_REMOTE_READ}};
    scene.expect(write(scene.local.sge(), scene.remote.remote()), kInvalidRequest);
}

CASE(read_with_a_bad_rkey)
{
    const Scene scene{devices};
    scene.expect(read(scene.local.sge(), with_bad_key(scene.remote.remote())), kAccessError);
}

CASE(read_from_a_qp_that_forbids_it)
{
    const Scene scene{devices, {.access = IBV_ACCESS_REMOTE_WRITE}};
    scene.expect(read(scene.local.sge(), scene.remote.remote()), kInvalidRequest);
}

CASE(read_from_a_qp_without_responder_resources)
{
    const Scene scene{devices, {.read_depth = 0}, {}};
    scene.expect(read(scene.local.sge(), scene.remote.remote()), kInvalidRequest);
}

CASE(atomic_at_a_qp_without_responder_resources)
{
    const Scene scene{devices, {.read_depth = 0}, {}};
    scene.expect(fetch_add(scene.local.sge(0, 8), scene.remote.remote(), 1), kInvalidRequest);
}

CASE(atomic_in_a_region_that_forbids_it)
{
    const Scene scene{devices};
    const Buffer target{devices.server, kBytes, kFullAccess & ~IBV_ACCESS_REMOTE_ATOMIC};
    scene.expect(fetch_add(scene.local.sge(0, 8), target.remote(), 1), kAccessError);
}

CASE(first_request_to_a_qp_in_rtr)
{
    const Qp server{devices.server}, client{devices.client};
    server.to_init();
    server.to_rtr(client.address());
    client.connect(server.address());
    client.run(write({}, {}));
    client.run(write({}, {}));
    devices.server.expect_event(IBV_EVENT_COMM_EST);
    devices.server.expect_no_event();
}

// ---- UC and UD: the requester never hears from the responder ----

CASE(uc_send_with_a_bad_lkey)
{
    const Scene scene{devices, kUc};
    scene.expect(send(with_bad_key(scene.local.sge())), {IBV_WC_LOC_PROT_ERR});
}

CASE(uc_read)
{
    const Scene scene{devices, kUc};
    scene.expect(read(scene.local.sge(), scene.remote.remote()), {IBV_WC_LOC_QP_OP_ERR});
}

CASE(uc_send_longer_than_its_receive)
{
    const Scene scene{devices, kUc};
    scene.expect(send(scene.local.sge()), scene.remote.sge(0, 1), {IBV_WC_SUCCESS, IBV_WC_LOC_LEN_ERR});
}

CASE(uc_receive_with_a_bad_lkey)
{
    const Scene scene{devices, kUc};
    scene.expect(send(scene.local.sge()), with_bad_key(scene.remote.sge()), {IBV_WC_SUCCESS, IBV_WC_LOC_PROT_ERR});
}

CASE(uc_write_with_a_bad_rkey)
{
    const Scene scene{devices, kUc};
    scene.expect(write(scene.local.sge(), with_bad_key(scene.remote.remote())), {IBV_WC_SUCCESS});
    CHECK_EQ(scene.link.server.state(), IBV_QPS_RTS);
}

CASE(ud_send_with_a_bad_lkey)
{
    const Scene scene{devices, kUd};
    scene.expect(scene.datagram(with_bad_key(scene.local.sge())), {IBV_WC_LOC_PROT_ERR});
}

CASE(ud_write)
{
    const Scene scene{devices, kUd};
    Work work = scene.datagram(scene.local.sge());
    work.wr.opcode = IBV_WR_RDMA_WRITE;
    scene.expect(work, {IBV_WC_LOC_QP_OP_ERR});
}

CASE(ud_send_with_the_wrong_qkey)
{
    const Scene scene{devices, kUd};
    scene.expect(send(scene.local.sge()).to(scene.ah.get(), scene.link.server.number(), kQkey + 1), {IBV_WC_SUCCESS});
}

CASE(ud_send_longer_than_its_receive)
{
    const Scene scene{devices, kUd};
    scene.expect(scene.datagram(scene.local.sge()), scene.remote.sge(0, kBytes), {IBV_WC_SUCCESS});
    scene.link.client.run(scene.datagram(scene.local.sge(0, 8)));
    CHECK_EQ(scene.link.server.recv_cq().expect().byte_len, kGrhBytes + 8);
}

CASE(ud_receive_with_a_bad_lkey)
{
    const Scene scene{devices, kUd};
    scene.expect(scene.datagram(scene.local.sge()), with_bad_key(scene.remote.sge()),
                 {IBV_WC_SUCCESS, IBV_WC_LOC_PROT_ERR});
}

int main(int argc, char** argv)
{
    return run_cases(argc, argv);
}
