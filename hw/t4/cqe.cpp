// SPDX-License-Identifier: GPL-2.0
// Translates completions into CQEs, and statuses both ways.
#include "hw/t4/cqe.h"

namespace softhca::t4 {
namespace {

// Local errors get the code that the provider turns back into them. The others get a code each, for `vendor_err`.
constexpr std::pair<hca_status, abi::Error> kNearestErrors[] = {
    {HCA_LOCAL_LENGTH_ERROR, abi::kOutOfBounds},
    {HCA_LOCAL_PROTECTION_ERROR, abi::kWrongPd},
    {HCA_LOCAL_ACCESS_ERROR, abi::kNoAccess},
    {HCA_BIND_ERROR, abi::kRegionHasWindows},
    {HCA_GENERAL_ERROR, abi::kAddressWraps},
    {HCA_FLUSHED, abi::kFlushed},
    {HCA_LOCAL_OPERATION_ERROR, abi::kBadOpcode},
    {HCA_REMOTE_ACCESS_ERROR, abi::kBadKey},
    {HCA_REMOTE_INVALID_REQUEST, abi::kBadPduLength},
    {HCA_RNR_RETRY_EXCEEDED, abi::kNoReceive},
    {HCA_RETRY_EXCEEDED, abi::kMsnGap},
    {HCA_BAD_RESPONSE, abi::kMsnOutOfRange},
};

constexpr std::pair<hca_operation, abi::Opcode> kRequestOpcodes[] = {
    {HCA_SEND, abi::kSend},     {HCA_SEND_INV, abi::kSendInvalidate}, {HCA_READ, abi::kRead},
    {HCA_READ_INV, abi::kRead}, {HCA_FAST_REG, abi::kFastRegister},   {HCA_LOCAL_INV, abi::kInvalidate},
};

// What the provider makes of each code.
constexpr std::pair<abi::Error, hca_status> kStatuses[] = {
    {abi::kBadKey, HCA_LOCAL_ACCESS_ERROR},
    {abi::kWrongQp, HCA_LOCAL_ACCESS_ERROR},
    {abi::kNoAccess, HCA_LOCAL_ACCESS_ERROR},
    {abi::kWrongPd, HCA_LOCAL_PROTECTION_ERROR},
    {abi::kAddressWraps, HCA_GENERAL_ERROR},
    {abi::kOutOfBounds, HCA_LOCAL_LENGTH_ERROR},
    {abi::kRegionShared, HCA_BIND_ERROR},
    {abi::kRegionHasWindows, HCA_BIND_ERROR},
    {abi::kFlushed, HCA_FLUSHED},
};

}  // namespace

Outcome Outcome::of(u8 status)
{
    return status == HCA_SUCCESS ? Outcome{} : Outcome{look_up(kNearestErrors, status, abi::kInternalError), status};
}

hca_status Outcome::status() const
{
    if (error == abi::kNoError)
        return HCA_SUCCESS;
    if (exact_status != 0)
        return static_cast<hca_status>(exact_status);
    return look_up(kStatuses, error, HCA_FATAL_ERROR);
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
        .opcode = look_up(kRequestOpcodes, completion.operation, abi::kWrite),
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
