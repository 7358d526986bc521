// SPDX-License-Identifier: GPL-2.0
// The codec for rxe's send and receive slots.
#include "hw/rxe/slots.h"

namespace softhca::rxe {
namespace {

constexpr u32 kPlainFlags = HCA_FENCE | HCA_SIGNALLED | HCA_SOLICITED;
constexpr u32 kAtomicWriteBytes = 8;
constexpr Operations kKernelOperations{HCA_FAST_REG, HCA_READ_INV};
constexpr Operations kWithoutData = kLocalOperations | Operations{HCA_FLUSH};

// One at a time, because most lists have one entry and a copy of fixed size needs no call.
hca_status read_sges(const SharedView& slot, size_t offset, u32 count, std::span<Sge> sges, u8& stored)
{
    if (count > sges.size()) [[unlikely]]
        return HCA_LOCAL_OPERATION_ERROR;
    for (u32 i = 0; i < count; ++i) {
        const auto sge = slot.snapshot<abi::Sge>(offset + i * sizeof(abi::Sge));
        sges[i] = {sge.address, sge.length, sge.key};
    }
    stored = static_cast<u8>(count);
    return HCA_SUCCESS;
}

void write_sges(const SharedView& slot, size_t offset, std::span<const Sge> sges)
{
    for (const Sge& sge : sges) {
        slot.put(offset, abi::Sge{sge.address, sge.length, sge.key});
        offset += sizeof(abi::Sge);
    }
}

hca_status decode_bind(const abi::SendHead::Bind& bind, hca_work& work)
{
    const u32 access = bind.access & ~u32{HCA_ACCESS_HINTS};
    work.remote_address = bind.address;
    // The application chooses only the new key's low byte, and need not fill in the rest.
    work.rkey = (bind.window_key & ~0xffU) | (bind.new_key & 0xff);
    work.bind = {bind.length, bind.region_key, static_cast<decltype(work.bind.access)>(access), 0};
    return work.bind.access == access ? HCA_SUCCESS : HCA_BIND_ERROR;
}

hca_status decode_operands(const abi::SendHead& head, u32 length, hca_work& work)
{
    switch (head.opcode) {
    case HCA_SEND:
    case HCA_SEND_IMM:
        work.datagram = {head.datagram.ah, head.datagram.qpn, head.datagram.qkey};
        break;
    case HCA_COMPARE_SWAP:
    case HCA_FETCH_ADD:
        work.remote_address = head.atomic.address;
        work.rkey = head.atomic.rkey;
        work.atomic = {head.atomic.compare_add, head.atomic.swap};
        break;
    case HCA_BIND:
        return decode_bind(head.bind, work);
    case HCA_FLUSH:
        work.remote_address = head.flush.address;
        work.rkey = head.flush.rkey;
        work.flush = {length, head.flush.placement, head.flush.selectivity};
        break;
    case HCA_FAST_REG:
        work.remote_address = head.fast_reg.address;
        work.rkey = head.fast_reg.key;
        work.fast_reg = {head.fast_reg.length, head.fast_reg.access, head.fast_reg.page_shift};
        break;
    default:
        work.remote_address = head.transfer.address;
        work.rkey = head.transfer.rkey;
    }
    return HCA_SUCCESS;
}

void encode_operands(const hca_work& work, abi::SendHead& head)
{
    switch (work.operation) {
    case HCA_SEND:
    case HCA_SEND_IMM:
        head.datagram = {work.datagram.qpn, work.datagram.qkey, 0, work.datagram.ah};
        break;
    case HCA_COMPARE_SWAP:
    case HCA_FETCH_ADD:
        head.atomic = {work.remote_address, work.atomic.compare_add, work.atomic.swap, work.rkey};
        break;
    case HCA_FAST_REG:
        head.fast_reg = {work.remote_address, work.fast_reg.length, work.rkey, work.fast_reg.access,
                         work.fast_reg.page_shift};
        break;
    default:
        head.transfer = {work.remote_address, work.rkey};
    }
}

hca_status decode_data(const SharedView& slot, u32 flags, const abi::Extent& extent, SendRequest& request,
                       SendPayload payload)
{
    const u32 operation = request.work.operation;
    // ibv_wr_set_inline_data() and ibv_wr_atomic_write() set no flag: they leave a length and no SGEs.
    const bool is_inline = (flags & HCA_INLINE) != 0 || (extent.sge_count == 0 && extent.length != 0);
    if (operation == HCA_ATOMIC_WRITE && !(is_inline && extent.length == kAtomicWriteBytes)) [[unlikely]]
        return HCA_LOCAL_LENGTH_ERROR;
    if (!is_inline)
        return read_sges(slot, abi::kSendDataOffset, extent.sge_count, payload.sges, request.sge_count);

    if (!kMayBeInline.has(operation)) [[unlikely]]
        return HCA_LOCAL_OPERATION_ERROR;
    if (extent.length > payload.bytes.size()) [[unlikely]]
        return HCA_LOCAL_LENGTH_ERROR;
    slot.read(abi::kSendDataOffset, payload.bytes.data(), extent.length);
    request.length = extent.length;
    request.work.flags |= HCA_INLINE;
    return HCA_SUCCESS;
}

u32 gather_inline(const SharedView& slot, std::span<const Sge> sges)
{
    u32 length = 0;
    for (const Sge& sge : sges) {
        slot.write(abi::kSendDataOffset + length, std::bit_cast<const void*>(sge.address), sge.length);
        length += sge.length;
    }
    return length;
}

}  // namespace

void decode_send(SharedView slot, Poster poster, SendRequest& request, SendPayload payload)
{
    const auto head = slot.snapshot<abi::SendHead>(0);
    const auto extent = slot.snapshot<abi::Extent>(abi::kSendExtentOffset);
    hca_work& work = request.work;
    work.wr_id = head.wr_id;
    if (!kAllOperations.has(head.opcode) || (poster == Poster::kProcess && kKernelOperations.has(head.opcode)))
        [[unlikely]] {
        work.operation = HCA_SEND;
        request.status = HCA_LOCAL_OPERATION_ERROR;
        return;
    }

    work.operation = static_cast<u8>(head.opcode);
    work.flags = static_cast<u8>(head.flags & kPlainFlags);
    work.immediate = head.immediate_or_key;
    request.status = decode_operands(head, extent.length, work);
    if (!kWithoutData.has(head.opcode))
        request.status = decode_data(slot, head.flags, extent, request, payload);
}

void decode_receive(SharedView slot, ReceiveRequest& request, std::span<Sge> sges)
{
    const auto head = slot.snapshot<abi::ReceiveHead>(0);
    request = {.wr_id = head.wr_id};
    request.status = read_sges(slot, abi::kReceiveDataOffset, head.extent.sge_count, sges, request.sge_count);
}

void encode_send(SharedView slot, const hca_send_wr& wr)
{
    const hca_work& work = wr.work;
    const std::span<const Sge> sges{wr.sges, kWithoutData.has(work.operation) ? 0 : wr.sge_count};
    abi::SendHead head{work.wr_id, 0, work.operation, work.flags, work.immediate, {}};
    abi::Extent extent{};
    if ((work.flags & HCA_INLINE) != 0) {
        extent.length = gather_inline(slot, sges);
    } else {
        extent.sge_count = static_cast<u32>(sges.size());
        write_sges(slot, abi::kSendDataOffset, sges);
    }
    encode_operands(work, head);
    slot.put(0, head);
    slot.put(abi::kSendExtentOffset, extent);
}

void encode_receive(SharedView slot, const hca_recv_wr& wr)
{
    slot.put(0, abi::ReceiveHead{.wr_id = wr.wr_id, .extent = {.sge_count = wr.sge_count}});
    write_sges(slot, abi::kReceiveDataOffset, {wr.sges, wr.sge_count});
}

}  // namespace softhca::rxe
