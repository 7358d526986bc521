// SPDX-License-Identifier: GPL-2.0
// Changes of state, and what is logged and raised with them.
#include "core/qp/state.h"

#include "core/qp/observer.h"

namespace softhca {

void QpState::move_to(hca_qp_state next, const char* cause)
{
    const hca_qp_state previous = state_.exchange(next, std::memory_order_release);
    if (previous == next)
        return;
    failure_ = next >= HCA_SQE ? cause : nullptr;
    env_trace_state(owner_, previous, next, cause);
}

void QpState::fail(const char* cause, std::optional<hca_event> event, const Culprit& culprit)
{
    if (failed())
        return;
    owed_event_ = event;
    log(cause, culprit);
    observer_.failed(culprit);
    move_to(HCA_ERR, cause);
}

void QpState::fail_sending(const char* cause, const Culprit& culprit)
{
    if (failed())
        return;
    log(cause, culprit);
    observer_.failed(culprit);
    move_to(type_.state_after_send_error, cause);
}

void QpState::note_established()
{
    if (state() == HCA_RTR && !std::exchange(established_, true))
        env_qp_event(owner_, HCA_EVENT_ESTABLISHED);
}

void QpState::log(const char* cause, const Culprit& culprit) const
{
    std::array<char, ENV_FAILURE_BYTES> text;
    describe_failure(text, type_.type, cause, culprit, rings_have_wr_id_);
    const bool has_peer = type_.connected() && attr_.dest_qp_num != 0;
    env_qp_failed(owner_, has_peer ? &attr_.av : nullptr, attr_.dest_qp_num, text.data());
}

}  // namespace softhca
