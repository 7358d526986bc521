// SPDX-License-Identifier: GPL-2.0
// The host's writing of WQEs.
#include "hw/t4/wqe.h"

namespace softhca::t4 {
namespace {

abi::WqeHeader header(abi::WqeOpcode opcode, u32 flags, size_t bytes)
{
    return {
        .opcode = opcode, .flags = static_cast<u8>(flags), .units = static_cast<u8>(divide_up(bytes, abi::kUnitBytes))};
}

// These two put a DataHeader at `offset` and its data after it, and return where that ends.
size_t put_sges(std::span<const Sge> sges, Wqe& wqe, size_t offset)
{
    wqe.set(abi::DataHeader{.kind = abi::kSgeList, .sge_count = static_cast<u16>(sges.size())}, offset);
    size_t end = offset + sizeof(abi::DataHeader);
    for (const Sge& sge : sges) {
        wqe.set(abi::Sge{.key = sge.key, .length = sge.length, .address = sge.address}, end);
        end += sizeof(abi::Sge);
    }
    return end;
}

size_t put_inline(std::span<const Sge> sges, Wqe& wqe, size_t offset)
{
    wqe.set(abi::DataHeader{.kind = abi::kInlineData, .inline_bytes = static_cast<u32>(total_length(sges))}, offset);
    size_t end = offset + sizeof(abi::DataHeader);
    for (const Sge& sge : sges) {
        if (sge.length != 0)
            copy_bytes(&wqe.bytes[end], reinterpret_cast<const void*>(sge.address), sge.length);
        end += sge.length;
    }
    return end;
}

abi::Opcode variant_of(const hca_work& send)
{
    const bool solicited = (send.flags & HCA_SOLICITED) != 0;
    if (send.operation == HCA_SEND_INV)
        return solicited ? abi::kSolicitedSendInvalidate : abi::kSendInvalidate;
    return solicited ? abi::kSolicitedSend : abi::kSend;
}

}  // namespace

Errno encode_send(const hca_send_wr& wr, Wqe& wqe)
{
    const hca_work& work = wr.work;
    const std::span<const Sge> sges{wr.sges, wr.sge_count};
    const u32 flags = from_verbs(kSendFlags, work.flags) | (work.operation == HCA_WRITE_IMM ? abi::kHasImmediate : 0) |
                      (work.operation == HCA_READ_INV ? abi::kReadInvalidates : 0);
    const auto put_payload = (work.flags & HCA_INLINE) != 0 ? put_inline : put_sges;

    if (work.operation == HCA_SEND || work.operation == HCA_SEND_INV) {
        wqe.set(abi::SendWqe{.header = header(abi::kSendWqe, flags, put_payload(sges, wqe, sizeof(abi::SendWqe))),
                             .variant = variant_of(work),
                             .invalidate_key = work.operation == HCA_SEND_INV ? work.invalidate_key : 0,
                             .length = static_cast<u32>(total_length(sges))});
    } else if (kWrites.has(work.operation)) {
        wqe.set(abi::WriteWqe{.header = header(abi::kWriteWqe, flags, put_payload(sges, wqe, sizeof(abi::WriteWqe))),
                              .immediate = work.operation == HCA_WRITE_IMM ? work.immediate : 0,
                              .length = static_cast<u32>(total_length(sges)),
                              .rkey = work.rkey,
                              .remote_address = work.remote_address});
    } else if (kReads.has(work.operation) && (sges.size() == 1 || (sges.empty() && work.operation == HCA_READ))) {
        const Sge sink = sges.empty() ? Sge{} : sges[0];
        wqe.set(abi::ReadWqe{.header = header(abi::kReadWqe, flags, sizeof(abi::ReadWqe)),
                             .lkey = sink.key,
                             .address = sink.address,
                             .length = sink.length,
                             .rkey = work.rkey,
                             .remote_address = work.remote_address});
    } else if (work.operation == HCA_FAST_REG) {
        wqe.set(abi::FastRegisterWqe{
            .header = header(abi::kFastRegisterWqe, flags, sizeof(abi::FastRegisterWqe)),
            .page_order = static_cast<u8>(work.fast_reg.page_shift - std::countr_zero(abi::kPageBytes)),
            .has_address = (work.fast_reg.access & HCA_ZERO_BASED) == 0,
            .permissions = static_cast<u8>(from_verbs(kRights, work.fast_reg.access) | abi::kLocalRead),
            .key = work.rkey,
            .length = work.fast_reg.length,
            .address = work.remote_address});
    } else if (work.operation == HCA_LOCAL_INV) {
        wqe.set(abi::InvalidateWqe{.header = header(abi::kInvalidateWqe, flags, sizeof(abi::InvalidateWqe)),
                                   .key = work.invalidate_key});
    } else {
        return Errno::kInvalid;
    }
    return Errno::kOk;
}

void encode_receive(std::span<const Sge> sges, Wqe& wqe)
{
    wqe.set(header(abi::kReceiveWqe, 0, put_sges(sges, wqe, sizeof(abi::WqeHeader))));
}

}  // namespace softhca::t4
