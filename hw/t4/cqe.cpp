// SPDX-License-Identifier: GPL-2.0
// Translates completions into CQEs, and statuses both ways.
#include "hw/t4/cqe.h"

namespace softhca::t4 {
namespace {

// Local errors get the code that the provider turns back into them. The others get a code each, for `vendor_err`.
abi::Error nearest_error(u8 status)
{
    switch (status) {
    case HCA_LOCAL_LENGTH_ERROR:
        return abi::kOutOfBounds;
    case HCA_LOCAL_PROTECTION_ERROR:
        return abi::kWrongPd;
    case HCA_LOCAL_ACCESS_ERROR:
        return abi::kNoAccess;
    case HCA_BIND_ERROR:
        return abi::kRegionHasWindows;
    case HCA_GENERAL_ERROR:
        return abi::kAddressWraps;
    case HCA_FLUSHED:
        return abi::kFlushed;
    case HCA_LOCAL_OPERATION_ERROR:
        return abi::kBadOpcode;
    case HCA_REMOTE_ACCESS_ERROR:
        return abi::kBadKey;
    case HCA_REMOTE_INVALID_REQUEST:
        return abi::kBadPduLength;
    case HCA_RNR_RETRY_EXCEEDED:
        return abi::kNoReceive;
    case HCA_RETRY_EXCEEDED:
        return abi::kMsnGap;
    case HCA_BAD_RESPONSE:
        return abi::kMsnOutOfRange;
    default:
        return abi::kInternalError;
    }
}

abi::Opcode request_opcode(u8 operation)
{
    switch (operation) {
    case HCA_SEND:
        return abi::kSend;
    case HCA_SEND_INV:
        return abi::kSendInvalidate;
    case HCA_READ:
    case HCA_READ_INV:
        return abi::kRead;
    case HCA_FAST_REG:
        return abi::kFastRegister;
    case HCA_LOCAL_INV:
        return abi::kInvalidate;
    default:
        return abi::kWrite;
    }
}

}  // namespace

Outcome Outcome::of(u8 status)
{
    return status == HCA_SUCCESS ? Outcome{} : Outcome{nearest_error(status), status};
}

hca_status Outcome::status() const
{
    if (error == abi::kNoError)
        return HCA_SUCCESS;
    if (exact_status != 0)
        return static_cast<hca_status>(exact_status);

    switch (error) {
    case abi::kBadKey:
    case abi::kWrongQp:
    case abi::kNoAccess:
        return HCA_LOCAL_ACCESS_ERROR;
    case abi::kWrongPd:
        return HCA_LOCAL_PROTECTION_ERROR;
    case abi::kAddressWraps:
        return HCA_GENERAL_ERROR;
    case abi::kOutOfBounds:
        return HCA_LOCAL_LENGTH_ERROR;
    case abi::kRegionShared:
    case abi::kRegionHasWindows:
        return HCA_BIND_ERROR;
    case abi::kFlushed:
        return HCA_FLUSHED;
    default:
        return HCA_FATAL_ERROR;
    }
}

Cqe Cqe::for_send(const Completion& completion)
{
    const hca_wc& wc = completion.wc;
    // A READ that succeeds shows as the arrival of its response, which names no request. One that fails cannot,
    // because the provider ignores a response's status.
    if (kReads.has(completion.operation) && wc.status == HCA_SUCCESS)
        return {.qpn = wc.qpn, .opcode = abi::kReadResponse, .length = wc.length};

    return {
        .qpn = wc.qpn,
        .from_send_queue = true,
        .opcode = request_opcode(completion.operation),
        .outcome = Outcome::of(wc.status),
        .index = completion.cookie,
    };
}

Cqe Cqe::for_receive(const Completion& completion, u32 msn, u32 srq_entry)
{
    const hca_wc& wc = completion.wc;
    // A solicited SEND shows as a plain one too: the provider's poll fails on kSolicitedSend.
    Cqe cqe{.qpn = wc.qpn, .opcode = abi::kSend, .outcome = Outcome::of(wc.status), .msn = msn, .srq_entry = srq_entry};
    if (wc.status != HCA_SUCCESS)
        return cqe;

    cqe.length = wc.length;
    if ((wc.flags & HCA_WC_IMMEDIATE) != 0) {
        cqe.opcode = abi::kWriteImmediate;
        cqe.immediate = wc.immediate;
    } else if ((wc.flags & HCA_WC_INVALIDATED) != 0) {
        cqe.opcode = completion.solicited ? abi::kSolicitedSendInvalidate : abi::kSendInvalidate;
        cqe.key = wc.invalidated_key;
    }
    return cqe;
}

}  // namespace softhca::t4
