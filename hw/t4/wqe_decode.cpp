// SPDX-License-Identifier: GPL-2.0
// The device's reading of WQEs. It trusts no count or length beyond the units that a WQE says it takes.
#include "hw/t4/wqe.h"

namespace softhca::t4 {
namespace {

constexpr hca_status kMalformed = HCA_LOCAL_OPERATION_ERROR;

// The DataHeader at an offset, and what follows it in the WQE.
class Data {
public:
    Data(const Wqe& wqe, u32 offset) : wqe_(wqe), start_(offset + sizeof(abi::DataHeader))
    {
        if (start_ <= wqe.size())
            header_ = wqe.get<abi::DataHeader>(offset);
    }

    hca_status read_sges(std::span<Sge> sges, u8& count) const
    {
        const u32 listed = header_.sge_count;
        if (header_.kind != abi::kSgeList || listed > sges.size() || listed * sizeof(abi::Sge) > room())
            return kMalformed;
        for (u32 i = 0; i < listed; ++i) {
            const auto sge = wqe_.get<abi::Sge>(start_ + i * sizeof(abi::Sge));
            sges[i] = {.address = sge.address, .length = sge.length, .key = sge.key};
        }
        count = static_cast<u8>(listed);
        return HCA_SUCCESS;
    }

    hca_status read_payload(SendRequest& request, SendPayload payload) const
    {
        if (header_.kind != abi::kInlineData)
            return read_sges(payload.sges, request.sge_count);

        const u32 length = header_.inline_bytes;
        if (length > room())
            return kMalformed;
        if (length > payload.bytes.size())
            return HCA_LOCAL_LENGTH_ERROR;
        // The provider writes a request without SGEs as empty inline data.
        if (length != 0) {
            copy_bytes(payload.bytes.data(), &wqe_.bytes[start_], length);
            request.work.flags |= HCA_INLINE;
            request.length = length;
        }
        return HCA_SUCCESS;
    }

private:
    u32 room() const { return wqe_.size() - start_; }

    const Wqe& wqe_;
    u32 start_;
    abi::DataHeader header_{};  // Of no kind, if the WQE ends before it.
};

hca_status decode_message(const Wqe& wqe, SendRequest& request, SendPayload payload)
{
    const auto send = wqe.get<abi::SendWqe>();
    const u32 variant = send.variant;
    const bool invalidates = variant == abi::kSendInvalidate || variant == abi::kSolicitedSendInvalidate;

    request.work.operation = invalidates ? HCA_SEND_INV : HCA_SEND;
    if (variant < abi::kSend || variant > abi::kSolicitedSendInvalidate)
        return kMalformed;
    if (invalidates)
        request.work.invalidate_key = send.invalidate_key;
    return Data{wqe, sizeof(send)}.read_payload(request, payload);
}

hca_status decode_write(const Wqe& wqe, SendRequest& request, SendPayload payload)
{
    const auto write = wqe.get<abi::WriteWqe>();
    request.work.operation = (write.header.flags & abi::kHasImmediate) != 0 ? HCA_WRITE_IMM : HCA_WRITE;
    request.work.immediate = write.immediate;
    request.work.rkey = write.rkey;
    request.work.remote_address = write.remote_address;
    return Data{wqe, sizeof(write)}.read_payload(request, payload);
}

hca_status decode_read(const Wqe& wqe, Poster poster, SendRequest& request, std::span<Sge> sges)
{
    const auto read = wqe.get<abi::ReadWqe>();
    const bool invalidates = (read.header.flags & abi::kReadInvalidates) != 0;

    request.work.operation = invalidates ? HCA_READ_INV : HCA_READ;
    if (wqe.size() < sizeof(read) || sges.empty() || (invalidates && poster == Poster::kProcess))
        return kMalformed;
    // The provider keeps to itself whether a READ is signalled.
    if (poster == Poster::kProcess)
        request.work.flags |= HCA_SIGNALLED;
    request.work.rkey = read.rkey;
    request.work.remote_address = read.remote_address;
    sges[0] = {.address = read.address, .length = read.length, .key = read.lkey};
    // An empty READ comes with made-up keys.
    request.sge_count = read.length != 0 || invalidates ? 1 : 0;
    return HCA_SUCCESS;
}

hca_status decode_fast_register(const Wqe& wqe, hca_work& work)
{
    const auto fast = wqe.get<abi::FastRegisterWqe>();
    work.operation = HCA_FAST_REG;
    work.rkey = fast.key;
    work.remote_address = fast.address;
    work.fast_reg.length = fast.length;
    work.fast_reg.page_shift = static_cast<u8>(fast.page_order + std::countr_zero(abi::kPageBytes));
    work.fast_reg.access = to_verbs(kRights, fast.permissions) | (fast.has_address != 0 ? 0 : HCA_ZERO_BASED);
    return wqe.size() >= sizeof(fast) ? HCA_SUCCESS : kMalformed;
}

hca_status decode_operation(const Wqe& wqe, Poster poster, SendRequest& request, SendPayload payload)
{
    switch (wqe.header().opcode) {
    case abi::kSendWqe:
        return decode_message(wqe, request, payload);
    case abi::kWriteWqe:
        return decode_write(wqe, request, payload);
    case abi::kReadWqe:
        return decode_read(wqe, poster, request, payload.sges);
    case abi::kFastRegisterWqe:
        return poster == Poster::kProcess ? kMalformed : decode_fast_register(wqe, request.work);
    case abi::kInvalidateWqe:
        if (poster == Poster::kProcess)
            return kMalformed;
        request.work.operation = HCA_LOCAL_INV;
        request.work.invalidate_key = wqe.get<abi::InvalidateWqe>().key;
        return HCA_SUCCESS;
    default:
        return kMalformed;
    }
}

}  // namespace

void decode_send(const Wqe& wqe, Poster poster, SendRequest& request, SendPayload payload)
{
    request.work.flags = to_verbs(kSendFlags, wqe.header().flags);
    request.status = decode_operation(wqe, poster, request, payload);
}

void decode_receive(const Wqe& wqe, ReceiveRequest& request, std::span<Sge> sges)
{
    request.sge_count = 0;
    request.status = wqe.header().opcode == abi::kReceiveWqe
                         ? Data{wqe, sizeof(abi::WqeHeader)}.read_sges(sges, request.sge_count)
                         : kMalformed;
}

}  // namespace softhca::t4
