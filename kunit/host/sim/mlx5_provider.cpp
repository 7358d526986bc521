// SPDX-License-Identifier: GPL-2.0
// What the mlx5 provider does to its rings.
#include "kunit/host/sim/mlx5_provider.h"

#include <bit>

namespace sim::mlx5 {
namespace {

constexpr u32 kBlockBytes = MLX5_SEND_WQE_BB;

template <typename T>
void append(Bytes& wqe, const T& segment)
{
    const auto* bytes = reinterpret_cast<const u8*>(&segment);
    wqe.insert(wqe.end(), bytes, bytes + sizeof(T));
}

mlx5_wqe_data_seg segment_of(const hca_sge& sge)
{
    return {htobe32(sge.length), htobe32(sge.key), htobe64(sge.address)};
}

void write_receive(std::span<u8> wqe, const Sges& sges)
{
    Bytes list;
    for (const hca_sge& sge : sges)
        append(list, segment_of(sge));
    append(list, segment_of({.key = MLX5_INVALID_LKEY}));
    std::memcpy(wqe.data(), list.data(), std::min(list.size(), wqe.size()));
}

u8 opcode_of(u8 operation)
{
    const std::map<u8, u8> opcodes = {{HCA_WRITE, MLX5_OPCODE_RDMA_WRITE},
                                      {HCA_WRITE_IMM, MLX5_OPCODE_RDMA_WRITE_IMM},
                                      {HCA_SEND, MLX5_OPCODE_SEND},
                                      {HCA_SEND_IMM, MLX5_OPCODE_SEND_IMM},
                                      {HCA_SEND_INV, MLX5_OPCODE_SEND_INVAL},
                                      {HCA_READ, MLX5_OPCODE_RDMA_READ},
                                      {HCA_COMPARE_SWAP, MLX5_OPCODE_ATOMIC_CS},
                                      {HCA_FETCH_ADD, MLX5_OPCODE_ATOMIC_FA},
                                      {HCA_BIND, MLX5_OPCODE_UMR},
                                      {HCA_LOCAL_INV, MLX5_OPCODE_UMR},
                                      {HCA_NOP, MLX5_OPCODE_NOP}};
    return opcodes.at(operation);
}

void append_umr(Bytes& wqe, const hca_work& work, u32 qpn)
{
    const bool binds = work.operation == HCA_BIND && work.bind.length != 0;
    mlx5_wqe_umr_ctrl_seg control{};
    control.flags = work.operation == HCA_LOCAL_INV ? MLX5_WQE_UMR_CTRL_FLAG_CHECK_QPN : 0;
    mlx5_wqe_mkey_context_seg context{};
    context.free = binds ? 0 : MLX5_WQE_MKEY_CONTEXT_FREE;
    context.qpn_mkey = htobe32((binds && work.bind.type == 2 ? qpn : 0xff'ffff) << 8 | (work.rkey & 0xff));
    if (binds) {
        context.access_flags =
            (work.bind.access & HCA_REMOTE_READ ? MLX5_WQE_MKEY_CONTEXT_ACCESS_FLAGS_REMOTE_READ : 0) |
            (work.bind.access & HCA_REMOTE_WRITE ? MLX5_WQE_MKEY_CONTEXT_ACCESS_FLAGS_REMOTE_WRITE : 0) |
            (work.bind.access & HCA_REMOTE_ATOMIC ? MLX5_WQE_MKEY_CONTEXT_ACCESS_FLAGS_ATOMIC : 0);
        context.start_addr = htobe64((work.bind.access & HCA_ZERO_BASED) != 0 ? 0 : work.remote_address);
        context.len = htobe64(work.bind.length);
    }
    append(wqe, control);
    append(wqe, context);
    if (binds) {
        append(wqe, segment_of({work.remote_address, static_cast<u32>(work.bind.length), work.bind.region_key}));
        wqe.resize(3 * size_t{kBlockBytes});
    }
}

void append_address(Bytes& wqe, const hca_work& work)
{
    mlx5_wqe_av av{};
    av.key.qkey.qkey = htobe32(work.datagram.qkey);
    av.dqp_dct = htobe32(work.datagram.qpn | MLX5_EXTENDED_UD_AV);
    av.hop_limit = 9;
    av.grh_gid_fl = htobe32(1U << 30 | kIpv4GidIndex << 20);
    std::memcpy(av.rgid, ipv4(192, 0, 2, work.datagram.ah).data(), sizeof(av.rgid));
    append(wqe, av);
}

void append_data(Bytes& wqe, const Request& request, Bytes inlined)
{
    const bool is_inline = (request.work.flags & HCA_INLINE) != 0;
    for (const hca_sge& sge : is_inline ? request.sges : Sges{}) {
        const auto* data = std::bit_cast<const u8*>(sge.address);
        inlined.insert(inlined.end(), data, data + sge.length);
    }
    if (!inlined.empty()) {
        append(wqe, htobe32(inlined.size() | MLX5_INLINE_SEG));
        wqe.insert(wqe.end(), inlined.begin(), inlined.end());
        wqe.resize((wqe.size() + 15) / 16 * 16);
    }
    for (const hca_sge& sge : is_inline ? Sges{} : request.sges) {
        if (sge.length != 0)
            append(wqe, segment_of(sge));
    }
}

Call context_request()
{
    return Call::with(mlx5_ib_alloc_ucontext_req_v2{.max_cqe_version = 1, .lib_caps = MLX5_LIB_CAP_DYN_UAR});
}

}  // namespace

Buffer::Buffer(World& world, size_t size)
{
    u8* memory = world.allocate(size + 2 * sizeof(__be32), Layout::kContiguous).data();
    std::memset(memory, 0, size + 2 * sizeof(__be32));
    bytes = {memory, size};
    record = {reinterpret_cast<__be32*>(memory + size), 2};
}

OwnCq::OwnCq(Provider& owner, Options options) : provider(owner), shape(options), buffer(invalid_slots(options.slots))
{
    Call call = Call::with(mlx5_ib_create_cq{buffer.address(), buffer.record_address(), shape.slot_bytes});
    cq = &*provider.host.create_cq(shape.slots - 1, &provider.process, &call, shape.flags);
    number = call.replied<mlx5_ib_create_cq_resp>().cqn;
}

mlx5_cqe64& OwnCq::slot(const Buffer& in, u32 slots, u32 count) const
{
    return reinterpret_cast<mlx5_cqe64*>(in.bytes.data() + size_t{count % slots + 1} * shape.slot_bytes)[-1];
}

Buffer OwnCq::invalid_slots(u32 slots) const
{
    const Buffer made{provider.host.world, size_t{slots} * shape.slot_bytes};
    for (u32 i = 0; i < slots; ++i)
        slot(made, slots, i).op_own = MLX5_CQE_INVALID << 4;
    return made;
}

std::vector<mlx5_cqe64> OwnCq::poll()
{
    std::vector<mlx5_cqe64> found;
    for (; found.size() < shape.slots; ++consumed) {
        const mlx5_cqe64& cqe = slot(buffer, shape.slots, consumed);
        if (cqe.op_own >> 4 == MLX5_CQE_INVALID || (cqe.op_own & 1) != (consumed / shape.slots & 1))
            break;
        found.push_back(cqe);
    }
    buffer.record[0] = htobe32(consumed & 0xff'ffff);
    return found;
}

void OwnCq::arm(bool solicited_only)
{
    const u32 word =
        cq->notifications % 4 << 28 | (solicited_only ? MLX5_CQ_DB_REQ_NOT_SOL : 0) | (consumed & 0xff'ffff);
    buffer.record[1] = htobe32(word);
    provider.store(MLX5_CQ_DOORBELL, word, number);
}

int OwnCq::resize(u32 slots)
{
    const Buffer other = invalid_slots(slots);
    Call call = Call::with(mlx5_ib_resize_cq{other.address(), static_cast<u16>(shape.slot_bytes)});
    if (const int error = cq->resize(slots - 1, &call))
        return error;
    for (u32 count = consumed; slot(buffer, shape.slots, count).op_own >> 4 != MLX5_CQE_RESIZE_CQ; ++count) {
        mlx5_cqe64& moved = slot(other, slots, count + 1) = slot(buffer, shape.slots, count);
        moved.op_own = (moved.op_own & ~1) | ((count + 1) / slots & 1);
    }
    ++consumed;
    buffer.bytes = other.bytes;
    shape.slots = slots;
    return 0;
}

hca_status status_of(const mlx5_cqe64& cqe)
{
    const std::map<u8, hca_status> statuses = {{MLX5_CQE_SYNDROME_LOCAL_LENGTH_ERR, HCA_LOCAL_LENGTH_ERROR},
                                               {MLX5_CQE_SYNDROME_LOCAL_QP_OP_ERR, HCA_LOCAL_OPERATION_ERROR},
                                               {MLX5_CQE_SYNDROME_LOCAL_PROT_ERR, HCA_LOCAL_PROTECTION_ERROR},
                                               {MLX5_CQE_SYNDROME_WR_FLUSH_ERR, HCA_FLUSHED},
                                               {MLX5_CQE_SYNDROME_MW_BIND_ERR, HCA_BIND_ERROR},
                                               {MLX5_CQE_SYNDROME_BAD_RESP_ERR, HCA_BAD_RESPONSE},
                                               {MLX5_CQE_SYNDROME_LOCAL_ACCESS_ERR, HCA_LOCAL_ACCESS_ERROR},
                                               {MLX5_CQE_SYNDROME_REMOTE_INVAL_REQ_ERR, HCA_REMOTE_INVALID_REQUEST},
                                               {MLX5_CQE_SYNDROME_REMOTE_ACCESS_ERR, HCA_REMOTE_ACCESS_ERROR},
                                               {MLX5_CQE_SYNDROME_REMOTE_OP_ERR, HCA_REMOTE_OPERATION_ERROR},
                                               {MLX5_CQE_SYNDROME_TRANSPORT_RETRY_EXC_ERR, HCA_RETRY_EXCEEDED},
                                               {MLX5_CQE_SYNDROME_RNR_RETRY_EXC_ERR, HCA_RNR_RETRY_EXCEEDED}};
    if (cqe.op_own >> 4 != MLX5_CQE_REQ_ERR && cqe.op_own >> 4 != MLX5_CQE_RESP_ERR)
        return HCA_SUCCESS;
    const auto found = statuses.find(std::bit_cast<mlx5_err_cqe>(cqe).syndrome);
    return found != statuses.end() ? found->second : HCA_GENERAL_ERROR;
}

OwnSrq::OwnSrq(Provider& owner, OwnCq* cq, u64 domain) : buffer(owner.host.world, size_t{kEntries} * kStride)
{
    for (u32 i = 0; i < kEntries; ++i)
        link(i).next_wqe_index = htobe16((i + 1) % kEntries);
    Call call =
        Call::with(mlx5_ib_create_srq{buffer.address(), buffer.record_address(), 0, 0, Provider::kUserIndex + 1});
    srq = &*owner.host.create_srq(owner.pd, {kEntries - 1, 3, 0}, &call, cq != nullptr ? cq->cq : nullptr, domain);
}

mlx5_wqe_srq_next_seg& OwnSrq::link(u32 index) const
{
    return *reinterpret_cast<mlx5_wqe_srq_next_seg*>(&buffer.bytes[size_t{index % kEntries} * kStride]);
}

u32 OwnSrq::receive(const Sges& sges)
{
    write_receive({reinterpret_cast<u8*>(&link(head_) + 1), kStride - sizeof(link(0))}, sges);
    buffer.record[0] = htobe32(++posted_ & 0xffff);
    return std::exchange(head_, be16toh(link(head_).next_wqe_index));
}

void OwnSrq::release(u32 index)
{
    link(std::exchange(tail_, index)).next_wqe_index = htobe16(index);
}

OwnQp::OwnQp(Provider& owner, OwnCq& send_cq, OwnCq& recv_cq, const QpOptions& options)
    : provider(owner), receives(options.srq != nullptr ? 0 : std::bit_ceil(options.caps.max_recv_wr)),
      blocks(4 * std::bit_ceil(options.caps.max_send_wr)),
      buffer(owner.host.world, (size_t{receives} << kReceiveShift) + size_t{blocks} * kBlockBytes)
{
    Call call = Call::with(mlx5_ib_create_qp{buffer.address(), buffer.record_address(), blocks, receives, kReceiveShift,
                                             MLX5_QP_FLAG_SCATTER_CQE, Provider::kUserIndex});
    qp = &*owner.host.create_qp(owner.pd, *send_cq.cq, *recv_cq.cq, options, &call);
}

Bytes OwnQp::encode(const Request& request, const Bytes& prefix) const
{
    const hca_work& work = request.work;
    const u8 opcode = opcode_of(work.operation);
    const bool is_atomic = work.operation == HCA_COMPARE_SWAP || work.operation == HCA_FETCH_ADD;
    Bytes wqe(sizeof(mlx5_wqe_ctrl_seg));
    if (opcode == MLX5_OPCODE_UMR) {
        append_umr(wqe, work, qp->number);
    } else if (opcode != MLX5_OPCODE_NOP) {
        if (qp->type == HCA_QP_XRC_INITIATOR)
            append(wqe, std::array<__be32, 4>{htobe32(work.srq)});
        if (qp->type == HCA_QP_UD)
            append_address(wqe, work);
        if (work.operation != HCA_SEND && work.operation != HCA_SEND_IMM && work.operation != HCA_SEND_INV)
            append(wqe, mlx5_wqe_raddr_seg{htobe64(work.remote_address), htobe32(work.rkey)});
        if (is_atomic)
            append(wqe, mlx5_wqe_atomic_seg{
                            htobe64(work.operation == HCA_FETCH_ADD ? work.atomic.compare_add : work.atomic.swap),
                            htobe64(work.atomic.compare_add)});
        append_data(wqe, request, prefix);
    }

    const bool names_key = work.operation == HCA_SEND_INV || work.operation == HCA_LOCAL_INV;
    mlx5_wqe_ctrl_seg control{htobe32(opcode), htobe32(qp->number << 8 | wqe.size() / 16)};
    control.fm_ce_se = (work.flags & HCA_SIGNALLED ? MLX5_WQE_CTRL_CQ_UPDATE : 0) |
                       (work.flags & HCA_SOLICITED ? MLX5_WQE_CTRL_SOLICITED : 0) |
                       (work.flags & HCA_FENCE ? MLX5_WQE_CTRL_FENCE : 0);
    control.imm = work.operation == HCA_BIND ? htobe32(work.rkey ^ 1)
                  : names_key                ? htobe32(work.invalidate_key)
                                             : work.immediate;
    std::memcpy(wqe.data(), &control, sizeof(control));
    return wqe;
}

u16 OwnQp::place(Bytes wqe)
{
    const u16 first = next_block;
    wqe[1] = first >> 8;
    wqe[2] = first;
    const std::span<u8> ring = buffer.bytes.subspan(size_t{receives} << kReceiveShift);
    for (size_t at = 0; at < wqe.size(); at += kBlockBytes)
        std::memcpy(&ring[size_t{next_block++ % blocks} * kBlockBytes], &wqe[at],
                    std::min<size_t>(kBlockBytes, wqe.size() - at));
    buffer.record[MLX5_SND_DBR] = htobe32(next_block);
    return first;
}

void OwnQp::ring() const
{
    provider.store(0x800, 0, qp->number << 8 | 1);
}

u16 OwnQp::post(const Request& request, const Bytes& prefix)
{
    const u16 counter = place(encode(request, prefix));
    ring();
    return counter;
}

void OwnQp::receive(const Sges& sges)
{
    write_receive(buffer.bytes.subspan(size_t{next_receive++ % receives} << kReceiveShift, 1U << kReceiveShift), sges);
    buffer.record[MLX5_RCV_DBR] = htobe32(next_receive);
}

Provider::Provider(Host& owner)
    : host(owner), opening(context_request()), process(*host.open(opening)), pd(*host.create_pd(&process)),
      uar(process.map(hca_context_trap_offset(process.handle)))
{
}

Region& Provider::expose(size_t bytes, u32 access)
{
    return *host.register_memory(pd, host.world.allocate(bytes), access);
}

void Provider::store(u32 offset, u32 first, u32 second)
{
    const u64 value = htobe64(u64{first} << 32 | second);
    if (mapped)
        std::memcpy(&uar[offset], &value, sizeof(value));
    else
        hca_context_store(process.handle, offset, value);
}

}  // namespace sim::mlx5
