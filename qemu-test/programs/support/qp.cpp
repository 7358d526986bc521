// SPDX-License-Identifier: GPL-2.0
// Fills in the attributes and work requests that each kind of QP needs.
#include "support/qp.h"

#include <endian.h>

namespace support {
namespace {

Work request(ibv_wr_opcode opcode, ibv_sge sge)
{
    return {.wr = {.opcode = opcode, .send_flags = IBV_SEND_SIGNALED}, .sges = {sge}};
}

Work rdma(ibv_wr_opcode opcode, ibv_sge sge, Remote remote)
{
    Work work = request(opcode, sge);
    work.wr.wr.rdma = {.remote_addr = remote.address, .rkey = remote.rkey};
    return work;
}

Work atomic(ibv_wr_opcode opcode, ibv_sge original, Remote target, uint64_t compare_add, uint64_t swap)
{
    Work work = request(opcode, original);
    work.wr.wr.atomic = {.remote_addr = target.address, .compare_add = compare_add, .swap = swap, .rkey = target.rkey};
    return work;
}

bool is_reliable(ibv_qp_type type)
{
    return type != IBV_QPT_UC && type != IBV_QPT_UD;
}

// Close to the end of the range, so that ordinary tests see PSNs wrap.
uint32_t first_psn(uint32_t qpn)
{
    return 0xff'ffff - qpn % 16;
}

}  // namespace

Work& Work::id(uint64_t wr_id)
{
    wr.wr_id = wr_id;
    return *this;
}

Work& Work::flags(unsigned send_flags)
{
    wr.send_flags = send_flags;
    return *this;
}

Work& Work::immediate(uint32_t value)
{
    wr.opcode = wr.opcode == IBV_WR_SEND ? IBV_WR_SEND_WITH_IMM : IBV_WR_RDMA_WRITE_WITH_IMM;
    wr.imm_data = htobe32(value);
    return *this;
}

Work& Work::to(ibv_ah* ah, uint32_t qpn, uint32_t qkey)
{
    wr.wr.ud = {.ah = ah, .remote_qpn = qpn, .remote_qkey = qkey};
    return *this;
}

Work send(ibv_sge from)
{
    return request(IBV_WR_SEND, from);
}

Work write(ibv_sge from, Remote to)
{
    return rdma(IBV_WR_RDMA_WRITE, from, to);
}

Work read(ibv_sge into, Remote from)
{
    return rdma(IBV_WR_RDMA_READ, into, from);
}

Work fetch_add(ibv_sge original, Remote target, uint64_t addend)
{
    return atomic(IBV_WR_ATOMIC_FETCH_AND_ADD, original, target, addend, 0);
}

Work compare_swap(ibv_sge original, Remote target, uint64_t expected, uint64_t replacement)
{
    return atomic(IBV_WR_ATOMIC_CMP_AND_SWP, original, target, expected, replacement);
}

Qp::Qp(const Device& device, const QpOptions& options) : device_(device), options_(options)
{
    if (!options_.send_cq)
        options_.send_cq = (own_send_cq_ = std::make_unique<Cq>(device, options.cq_entries)).get();
    if (!options_.recv_cq)
        options_.recv_cq = (own_recv_cq_ = std::make_unique<Cq>(device, options.cq_entries)).get();
    ibv_qp_init_attr_ex wanted{.send_cq = send_cq().get(),
                               .recv_cq = recv_cq().get(),
                               .srq = options.srq,
                               .cap = options.caps,
                               .qp_type = options.type,
                               .comp_mask = options.xrcd ? IBV_QP_INIT_ATTR_XRCD : IBV_QP_INIT_ATTR_PD,
                               .pd = device.pd(),
                               .xrcd = options.xrcd};
    qp_ = own(ibv_create_qp_ex(device.context(), &wanted));
    options_.caps = wanted.cap;
}

QpAddress Qp::address() const
{
    return {device_.gid(), number(), first_psn(number())};
}

ibv_qp_attr Qp::query() const
{
    ibv_qp_attr attr{};
    ibv_qp_init_attr created{};
    must(ibv_query_qp(get(), &attr, IBV_QP_STATE | IBV_QP_CAP, &created));
    return attr;
}

void Qp::to_init() const
{
    ibv_qp_attr attr{.qp_state = IBV_QPS_INIT, .qkey = options_.qkey, .qp_access_flags = options_.access};
    attr.port_num = 1;
    const int rights = options_.type == IBV_QPT_UD ? IBV_QP_QKEY : IBV_QP_ACCESS_FLAGS;
    must(ibv_modify_qp(get(), &attr, IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | rights));
}

void Qp::to_rtr(const QpAddress& peer) const
{
    ibv_qp_attr attr{.qp_state = IBV_QPS_RTR,
                     .path_mtu = options_.mtu ? options_.mtu : device_.port().active_mtu,
                     .rq_psn = peer.psn,
                     .dest_qp_num = peer.qpn,
                     .ah_attr = device_.path_to(peer.gid),
                     .max_dest_rd_atomic = options_.read_depth,
                     .min_rnr_timer = options_.min_rnr_timer};
    attr.ah_attr.grh.traffic_class = options_.traffic_class;
    attr.ah_attr.grh.hop_limit = options_.hop_limit;
    attr.ah_attr.grh.flow_label = options_.flow_label;
    int mask = IBV_QP_STATE;
    if (options_.type != IBV_QPT_UD)
        mask |= IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN;
    if (is_reliable(options_.type))
        mask |= IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER;
    must(ibv_modify_qp(get(), &attr, mask));
}

void Qp::to_rts() const
{
    ibv_qp_attr attr{.qp_state = IBV_QPS_RTS,
                     .sq_psn = first_psn(number()),
                     .max_rd_atomic = options_.read_depth,
                     .timeout = options_.timeout,
                     .retry_cnt = options_.retry_count,
                     .rnr_retry = options_.rnr_retry};
    int mask = IBV_QP_STATE | IBV_QP_SQ_PSN;
    if (is_reliable(options_.type))
        mask |= IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC;
    must(ibv_modify_qp(get(), &attr, mask));
}

void Qp::connect(const QpAddress& peer) const
{
    to_init();
    to_rtr(peer);
    to_rts();
}

void Qp::move_to(ibv_qp_state state) const
{
    ibv_qp_attr attr{.qp_state = state};
    must(ibv_modify_qp(get(), &attr, IBV_QP_STATE));
}

int Qp::try_post(Work work) const
{
    work.wr.sg_list = work.sges.data();
    work.wr.num_sge = static_cast<int>(work.sges.size());
    ibv_send_wr* refused = nullptr;
    return ibv_post_send(get(), &work.wr, &refused);
}

int Qp::try_receive(std::vector<ibv_sge> into, uint64_t id) const
{
    ibv_recv_wr wr{.wr_id = id, .sg_list = into.data(), .num_sge = static_cast<int>(into.size())};
    ibv_recv_wr* refused = nullptr;
    return options_.srq ? ibv_post_srq_recv(options_.srq, &wr, &refused) : ibv_post_recv(get(), &wr, &refused);
}

void Qp::receive(ibv_sge into, uint64_t id, Where where) const
{
    must(try_receive({into}, id), where);
}

ibv_wc Qp::run(const Work& work, ibv_wc_status status, Where where) const
{
    post(work, where);
    return send_cq().expect(status, where);
}

void connect(const Qp& one, const Qp& other)
{
    one.connect(other.address());
    other.connect(one.address());
}

}  // namespace support
