// SPDX-License-Identifier: GPL-2.0
// Spending retries, and the statuses with which a request fails at its peer.
#include "core/roce/path/retries.h"

#include "core/roce/wire/syndrome.h"

namespace softhca::roce {

void Retries::fail(hca_counter counter, hca_status status)
{
    monitor_.count(counter);
    sends_.fail_oldest(status);
}

bool Retries::spend()
{
    if (left_ == 0) {
        fail(hca_req_transport_retries_exceeded, HCA_RETRY_EXCEEDED);
        return false;
    }
    --left_;
    return true;
}

bool Retries::spend_rnr()
{
    constexpr u8 kEndless = 7;
    monitor_.count(hca_rnr_nak_retry_err);
    if (rnr_left_ == 0) {
        fail(hca_req_rnr_retries_exceeded, HCA_RNR_RETRY_EXCEEDED);
        return false;
    }
    if (attr_.rnr_retry != kEndless)
        --rnr_left_;
    left_ = attr_.retry_cnt;
    return true;
}

void Retries::give_up(u8 nak_syndrome)
{
    switch (nak_syndrome) {
    case kNakInvalidRequest:
        return fail(hca_req_remote_invalid_request, HCA_REMOTE_INVALID_REQUEST);
    case kNakRemoteAccess:
        return fail(hca_req_remote_access_errors, HCA_REMOTE_ACCESS_ERROR);
    case kNakRemoteOperation:
        return fail(hca_req_remote_operation_errors, HCA_REMOTE_OPERATION_ERROR);
    default:
        return sends_.fail_oldest(HCA_BAD_RESPONSE);
    }
}

}  // namespace softhca::roce
