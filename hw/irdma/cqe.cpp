// SPDX-License-Identifier: GPL-2.0
// The two directions of the CQE codec.
#include "hw/irdma/cqe.h"

#include "hw/irdma/wqe.h"

namespace softhca::irdma {
namespace {

namespace field = abi::cqe;

// The nearest code that every version of the provider knows.
constexpr std::pair<hca_status, abi::Minor> kMinorCodes[] = {
    {HCA_FLUSHED, abi::kFlushed},
    {HCA_LOCAL_LENGTH_ERROR, abi::kLengthError},
    {HCA_LOCAL_OPERATION_ERROR, abi::kOperationError},
    {HCA_LOCAL_PROTECTION_ERROR, abi::kProtectionError},
    {HCA_LOCAL_ACCESS_ERROR, abi::kProtectionError},
    {HCA_BIND_ERROR, abi::kBindError},
    {HCA_REMOTE_INVALID_REQUEST, abi::kRemoteInvalidRequest},
    {HCA_REMOTE_ACCESS_ERROR, abi::kRemoteAccessError},
    {HCA_REMOTE_OPERATION_ERROR, abi::kRemoteOperationError},
    {HCA_RETRY_EXCEEDED, abi::kRetriesExceeded},
    {HCA_RNR_RETRY_EXCEEDED, abi::kRetriesExceeded},
};

void add(Slot& slot, size_t word, u64 fields)
{
    slot[word] = slot[word] | fields;
}

void extend(Cqe& cqe, u64 flag, size_t word, u64 value)
{
    add(cqe.entry, abi::kHeaderWord, field::kExtended(1));
    add(cqe.extension, abi::kHeaderWord, flag);
    add(cqe.extension, word, value);
}

Cqe begin_entry(const Origin& origin, u32 wqe_index, u8 operation)
{
    const u8 received = operation == HCA_WRITE_IMM ? abi::kReceivedWriteImmediate : abi::kReceivedSend;
    const u8 opcode = origin.sends ? static_cast<u8>(opcode_for(operation)) : received;
    Cqe cqe{};
    cqe.entry = {0, origin.context, field::kQpn(origin.qpn),
                 field::kWqeIndex(wqe_index) | field::kOpcode(opcode) | field::kSendQueue(origin.sends)};
    return cqe;
}

void encode_arrival(const Completion& completion, bool datagrams, Cqe& cqe)
{
    const hca_wc& wc = completion.wc;
    add(cqe.entry, abi::kHeaderWord, field::kSolicited(completion.solicited));
    if ((wc.flags & HCA_WC_IMMEDIATE) != 0)
        extend(cqe, abi::extension::kHasImmediate(1), 0, reorder<std::endian::big>(wc.immediate));
    if (datagrams) {
        add(cqe.entry, 2, field::kKeyOrSource(wc.source_qpn));
        add(cqe.entry, abi::kHeaderWord, field::kIpv4(wc.ip_version == 4));
        if (wc.vlan != HCA_NO_VLAN)
            extend(cqe, abi::extension::kHasVlan(1), 2, abi::extension::kVlan(wc.vlan));
    } else if ((wc.flags & HCA_WC_INVALIDATED) != 0) {
        add(cqe.entry, 2, field::kKeyOrSource(wc.invalidated_key));
        add(cqe.entry, abi::kHeaderWord, field::kInvalidated(1));
    }
}

void decode_arrival(const Cqe& cqe, bool datagrams, hca_wc& wc)
{
    const u64 extras = cqe.extension[abi::kHeaderWord];
    if (field::kOpcode.of(cqe.header()) == abi::kReceivedWriteImmediate)
        wc.opcode = HCA_WC_RECEIVE_WRITE_IMM;
    if (abi::extension::kHasImmediate.set_in(extras)) {
        wc.flags |= HCA_WC_IMMEDIATE;
        wc.immediate = reorder<std::endian::big, u32>(abi::extension::kImmediate.of(cqe.extension[0]));
    }
    if (datagrams) {
        wc.flags |= HCA_WC_GRH;
        wc.source_qpn = field::kKeyOrSource.of(cqe.entry[2]);
        wc.ip_version = field::kIpv4.set_in(cqe.header()) ? 4 : 6;
        wc.vlan = HCA_NO_VLAN;
        if (abi::extension::kHasVlan.set_in(extras))
            wc.vlan = abi::extension::kVlan.of(cqe.extension[2]);
    } else if (field::kInvalidated.set_in(cqe.header())) {
        wc.flags |= HCA_WC_INVALIDATED;
        wc.invalidated_key = field::kKeyOrSource.of(cqe.entry[2]);
    }
}

}  // namespace

Cqe encode_success(const Origin& origin, u32 wqe_index, const Completion& completion)
{
    Cqe cqe = begin_entry(origin, wqe_index, completion.operation);
    cqe.entry[0] = field::kLength(completion.wc.length);
    if (!origin.sends)
        encode_arrival(completion, origin.datagrams, cqe);
    return cqe;
}

Cqe encode_failure(const Origin& origin, u32 wqe_index, const Failure& failure)
{
    Cqe cqe = begin_entry(origin, wqe_index, failure.operation);
    cqe.entry[0] = field::kRequests(failure.requests);
    add(cqe.entry, 2, field::kStatus(failure.status));
    add(cqe.entry, abi::kHeaderWord,
        field::kError(1) | field::kMajor(abi::kFlushMajor) |
            field::kMinor(look_up(kMinorCodes, failure.status, abi::kFatalError)));
    return cqe;
}

void decode_completion(const Cqe& cqe, bool datagrams, u32 nth, hca_wc& wc)
{
    const u64 header = cqe.header();
    wc.qpn = field::kQpn.of(cqe.entry[2]);
    wc.length = field::kLength.of(cqe.entry[0]);
    if (field::kError.set_in(header)) {
        wc.status = nth == 0 ? field::kStatus.of(cqe.entry[2]) : u64{HCA_FLUSHED};
        wc.vendor_error = (header & field::kMajor.mask()) | look_up(kMinorCodes, wc.status, abi::kFatalError);
    } else if (!field::kSendQueue.set_in(header)) {
        decode_arrival(cqe, datagrams, wc);
    }
}

}  // namespace softhca::irdma
