// SPDX-License-Identifier: GPL-2.0
// Access checks, and the events and counters of a responder's errors.
#include "core/roce/port/verdict.h"

namespace softhca::roce {

Verdict Validator::check(const Sge& remote, u32 right) const
{
    if ((qp_.attr().access & right) == 0)
        return Verdict::invalid("the peer asked for what the QP's access flags forbid");
    if (remote.length > kMaxMessageBytes)
        return Verdict::invalid("the peer's message was too long");
    if (remote.length != 0 && memory_.find(remote, receives_.pd(), right) == nullptr)
        return Verdict::denied();
    return {};
}

Verdict Validator::ask_fault_rules(u8 opcode) const
{
    const Fault fault = monitor_.inject(Site::kRequestPacket, opcode);
    if (!fault)
        return {};
    if (fault.action == Action::kRnr)
        return Verdict::not_ready();
    return {.syndrome = static_cast<u8>(fault.value), .cause = "a fault rule refused a request"};
}

void Validator::fail_qp(const Verdict& verdict) const
{
    hca_event event = HCA_EVENT_QP_FATAL;
    hca_counter counter = hca_resp_operation_errors;
    if (verdict.syndrome == kNakInvalidRequest) {
        event = HCA_EVENT_QP_REQUEST_ERROR;
        counter = hca_resp_invalid_request;
    } else if (verdict.syndrome == kNakRemoteAccess) {
        event = HCA_EVENT_QP_ACCESS_ERROR;
        counter = hca_resp_remote_access_errors;
    }
    monitor_.count(counter);
    qp_.fail(verdict.cause, verdict.completed ? std::nullopt : std::optional{event},
             {.peers_operation = verdict.operation,
              .receive = verdict.completed ? std::optional{receives_.as_culprit()} : std::nullopt,
              .key = verdict.by_key ? &memory_.last_refusal() : nullptr});
}

}  // namespace softhca::roce
