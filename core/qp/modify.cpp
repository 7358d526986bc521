// SPDX-License-Identifier: GPL-2.0
// The verbs that change a QP's state, and those that report it.
#include "core/qp/qp.h"

namespace softhca {

hca_qp_attr Qp::attributes_after(const hca_qp_attr& attr, u32 mask)
{
    const InGate gate{state_};
    hca_qp_attr after = state_.attr();
    copy_attributes(after, attr, mask);
    return after;
}

Errno Qp::modify(const hca_qp_attr& attr, u32 mask)
{
    Result<bool> was_doorbell = queues().intercept_modify(attr, mask);
    if (!was_doorbell || *was_doorbell)
        return was_doorbell.error();
    const bool has_state = (mask & HCA_ATTR_STATE) != 0;
    if (has_state && attr.state > HCA_ERR)
        return Errno::kInvalid;
    // Draining a QP moves it to ERR, and the kernel takes a failure of that for a bug.
    if (!has_state || attr.state != HCA_ERR)
        TRY(monitor_.faults_.verb(Site::kModifyQp, monitor_.subject_));
    const auto preparation = TRY_GET(fabric_.prepare(state_.type(), attributes_after(attr, mask), mask));

    const InGate gate{state_};
    const hca_qp_state previous = state_.state();
    const hca_qp_state next = has_state ? static_cast<hca_qp_state>(attr.state) : previous;
    if (const std::optional<ModifyError> error = check_modify(state_, format_.info.limits, next, attr, mask)) {
        observer_.refused_modify(*error);
        return Errno::kInvalid;
    }
    if (preparation)
        preparation->commit(*transport_);
    copy_attributes(state_.attr_, attr, mask);
    state_.attr_.en_sqd_async_notify = (mask & HCA_ATTR_EN_SQD_ASYNC_NOTIFY) != 0 && attr.en_sqd_async_notify;
    state_.attr_.sq_draining = previous == HCA_RTS && next == HCA_SQD;

    state_.move_to(next, "its owner changed its state");
    if (next == HCA_RESET)
        reset();
    else
        transport_->modified(previous);
    observer_.modified(state_);
    notice_drain();
    env_qp_wake(state_.owner());
    return Errno::kOk;
}

void Qp::reset()
{
    {
        // Whoever posts after this sees the state, and is refused.
        const Guard barrier{queues().post_lock()};
    }
    transport_->reset();
    if (checker_)
        checker_->reset();
    memory_.abandon_faults();
    receives_.abandon();
    sends_.clear();
    queues().reset();
    state_.attr_ = {};
    state_.owed_event_.reset();
    state_.established_ = false;
    failed_at_ = kNever;
    last_wqe_reported_ = false;
}

void Qp::query(hca_qp_attr& attr, hca_qp_caps& caps)
{
    const InGate gate{state_};
    caps = caps_;
    attr = state_.attr();
    attr.state = attr.current_state = state_.state();
    transport_->query(attr);
}

bool Qp::hasten()
{
    const InGate gate{state_};
    const bool holds_completions = checker_ && checker_->hasten();
    return (!state_.failed() && transport_->hasten()) || holds_completions;
}

void Qp::count_into(u64* counters)
{
    const InGate gate{state_};
    monitor_.own_counters_ = counters;
}

void Qp::report(struct hca_qp_report& report)
{
    const InGate gate{state_};
    const char* if_ready = sends_.empty() ? "work" : "room in the network";
    report = {
        .format = format_.info.name,
        .tid = "off",
        .waiting_for = state_.state() == HCA_RTS ? if_ready : "a change of state",
        .failure = state_.failure_,
        .requests_in_flight = static_cast<u32>(sends_.started() - sends_.head()),
    };
    transport_->report(report);
    if (memory_.awaits_page())
        report.waiting_for = "a page";
}

}  // namespace softhca
