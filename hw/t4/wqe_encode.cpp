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

class SendEncoder {
public:
    SendEncoder(const hca_send_wr& wr, Wqe& wqe)
        : work_(wr.work), sges_(wr.sges, wr.sge_count), flags_(kSendFlags.to_t4(wr.work.flags)), wqe_(wqe)
    {
    }

    Errno encode() const
    {
        switch (work_.operation) {
        case HCA_SEND:
            return message(abi::kSend, abi::kSolicitedSend, 0);
        case HCA_SEND_INV:
            return message(abi::kSendInvalidate, abi::kSolicitedSendInvalidate, work_.invalidate_key);
        case HCA_WRITE:
            return write(0);
        case HCA_WRITE_IMM:
            return write(abi::kHasImmediate);
        case HCA_READ:
            return read(0);
        case HCA_READ_INV:
            return sges_.empty() ? Errno::kInvalid : read(abi::kReadInvalidates);
        case HCA_FAST_REG:
            return fast_register();
        case HCA_LOCAL_INV:
            return invalidate();
        default:
            return Errno::kInvalid;
        }
    }

private:
    size_t put_payload(size_t offset) const
    {
        return (work_.flags & HCA_INLINE) != 0 ? put_inline(sges_, wqe_, offset) : put_sges(sges_, wqe_, offset);
    }

    u32 length() const { return static_cast<u32>(total_length(sges_)); }

    Errno message(abi::Opcode plain, abi::Opcode solicited, u32 invalidate_key) const
    {
        wqe_.set(abi::SendWqe{
            .header = header(abi::kSendWqe, flags_, put_payload(sizeof(abi::SendWqe))),
            .variant = (work_.flags & HCA_SOLICITED) != 0 ? solicited : plain,
            .invalidate_key = invalidate_key,
            .length = length(),
        });
        return Errno::kOk;
    }

    Errno write(u32 more_flags) const
    {
        wqe_.set(abi::WriteWqe{
            .header = header(abi::kWriteWqe, flags_ | more_flags, put_payload(sizeof(abi::WriteWqe))),
            .immediate = more_flags != 0 ? work_.immediate : 0,
            .length = length(),
            .rkey = work_.rkey,
            .remote_address = work_.remote_address,
        });
        return Errno::kOk;
    }

    Errno read(u32 more_flags) const
    {
        if (sges_.size() > 1)
            return Errno::kInvalid;
        const Sge sink = sges_.empty() ? Sge{} : sges_[0];
        wqe_.set(abi::ReadWqe{
            .header = header(abi::kReadWqe, flags_ | more_flags, sizeof(abi::ReadWqe)),
            .lkey = sink.key,
            .address = sink.address,
            .length = sink.length,
            .rkey = work_.rkey,
            .remote_address = work_.remote_address,
        });
        return Errno::kOk;
    }

    Errno fast_register() const
    {
        wqe_.set(abi::FastRegisterWqe{
            .header = header(abi::kFastRegisterWqe, flags_, sizeof(abi::FastRegisterWqe)),
            .page_order = static_cast<u8>(work_.fast_reg.page_shift - std::countr_zero(abi::kPageBytes)),
            .has_address = (work_.fast_reg.access & HCA_ZERO_BASED) == 0,
            .permissions = static_cast<u8>(kAccessRights.to_t4(work_.fast_reg.access) | abi::kLocalRead),
            .key = work_.rkey,
            .length = work_.fast_reg.length,
            .address = work_.remote_address,
        });
        return Errno::kOk;
    }

    Errno invalidate() const
    {
        wqe_.set(abi::InvalidateWqe{
            .header = header(abi::kInvalidateWqe, flags_, sizeof(abi::InvalidateWqe)),
            .key = work_.invalidate_key,
        });
        return Errno::kOk;
    }

    const hca_work& work_;
    std::span<const Sge> sges_;
    u32 flags_;
    Wqe& wqe_;
};

}  // namespace

Errno encode_send(const hca_send_wr& wr, Wqe& wqe)
{
    return SendEncoder{wr, wqe}.encode();
}

void encode_receive(std::span<const Sge> sges, Wqe& wqe)
{
    wqe.set(header(abi::kReceiveWqe, 0, put_sges(sges, wqe, sizeof(abi::WqeHeader))));
}

}  // namespace softhca::t4
