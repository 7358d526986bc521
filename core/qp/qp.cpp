// SPDX-License-Identifier: GPL-2.0
// The run, and the flush that ends it if the QP has failed.
#include "core/qp/qp.h"

namespace softhca {
namespace {

struct RunScratch {
    Transport::Scratch transport;
    Completions::Items completions;
};
static_assert(sizeof(RunScratch) <= HCA_SCRATCH_BYTES);

}  // namespace

Qp::Qp(const Surroundings& around, const QpSpec& spec, QpHalves queues, Observer& observer)
    : format_(around.format), fabric_(around.fabric), observer_(observer), halves_(std::move(queues)), caps_(spec.caps),
      send_cq_(spec.cqs.send), state_(spec.owner, spec.qpn, around.type, format_.rings_have_wr_id, observer),
      monitor_(spec.owner, around.faults, {spec.qpn, spec.type, env_cgroup()}),
      memory_(around.keys, spec.owner, around.serial, timers_, budget_),
      completions_(state_, *halves_.device, monitor_),
      sends_({around.pd, spec.cqs.send, format_.info.limits.max_message_bytes, spec.signal_all}, state_,
             *halves_.device, completions_, memory_, budget_, monitor_),
      receives_(
          {{around.pd, around.srq, spec.cqs.receive}, spec.has_receive_queue(), around.xrc_srqs, around.xrc_domain},
          state_, *halves_.device, completions_, monitor_)
{
}

Errno Qp::create(u32 wanted_sends, const QpSpec& granted)
{
    transport_ = TRY_GET(fabric_.make_transport(parts_));
    TRY(receives_.allocate(caps_.max_recv_sge));
    TRY(sends_.allocate(wanted_sends, granted));
    checker_ = TRY_GET(observer_.make_checker({parts_, completions_, send_cq_, queues(), caps_.max_send_wr,
                                               granted.unguarded_send_slots, granted.signal_all}));
    monitor_.checker_ = memory_.checker_ = checker_.get();
    return Errno::kOk;
}

void Qp::run(hca_run& given)
{
    auto& scratch = *static_cast<RunScratch*>(given.scratch);
    timers_.begin_run(Instant{given.now});
    budget_.begin_run(given);
    monitor_.begin_run(given);
    completions_.begin_run(scratch.completions);
    receives_.begin_run();
    if (memory_.awaits_page()) [[unlikely]]
        memory_.begin_run(monitor_);
    notice_fatal_errors();
    if (checker_) [[unlikely]]
        checker_->begin_run();

    transport_->run(given, scratch.transport);
    if (state_.state() == HCA_SQE)
        sends_.flush();
    completions_.publish();
    if (checker_) [[unlikely]]
        checker_->end_run();
    notice_drain();
    if (state_.failed())
        flush();
    else
        retry_if_blocked();

    receives_.end_run();
    memory_.end_run();
    given.deadline = timers_.first().since_boot;
    given.more = budget_.cut_short();
}

void Qp::notice_fatal_errors()
{
    if (queues().take_corrupt())
        state_.fail("its rings are corrupt", HCA_EVENT_QP_FATAL);
    if (fatal_injected_.load(std::memory_order_relaxed) && fatal_injected_.exchange(false)) {
        monitor_.count(hca_injected_faults);
        state_.fail("a fault was injected", HCA_EVENT_QP_FATAL);
    }
}

// In SQD the send queue has drained once the requests that had started have finished.
void Qp::notice_drain()
{
    hca_qp_attr& attr = state_.attr_;
    if (!attr.sq_draining || (state_.state() == HCA_SQD && sends_.has_started()))
        return;
    attr.sq_draining = false;
    if (attr.en_sqd_async_notify && state_.state() == HCA_SQD)
        env_qp_event(state_.owner(), HCA_EVENT_SQ_DRAINED);
}

void Qp::retry_if_blocked()
{
    const Instant now = timers_.now();
    if (!budget_.blocked_) [[likely]] {
        blocked_since_ = kNever;
        return;
    }
    if (blocked_since_ == kNever || budget_.progressed_)
        blocked_since_ = now;
    timers_.wake_by(now + polling_delay(now - blocked_since_, 50 * kMicrosecond, 10 * kMillisecond));
}

// Sends in order, then receives in order, and only then the events that say so.
void Qp::flush()
{
    const Instant now = timers_.now();
    // What was parked has still to be thrown away.
    if (memory_.is_parked())
        budget_.run_again();
    memory_.abandon_faults();
    transport_->stop();
    timers_.stop_all();
    if (failed_at_ == kNever) {
        failed_at_ = now;
        // Whoever posts after this sees the state, and wakes the QP.
        const Guard barrier{queues().post_lock()};
    }
    if (!sends_.flush() || !receives_.flush(budget_))
        return;
    completions_.publish();
    queues().flushed();

    if (const std::optional<hca_event> event = std::exchange(state_.owed_event_, {}))
        env_qp_event(state_.owner(), *event);
    if (receives_.uses_shared_queue() && !std::exchange(last_wqe_reported_, true))
        env_qp_event(state_.owner(), HCA_EVENT_LAST_WQE);
    // Receives that a process posts with no doorbell must be looked for.
    if (halves_.host == nullptr && receives_.has_own_queue() && !format_.receives_ring_doorbell)
        timers_.wake_by(now + polling_delay(now - failed_at_, kMillisecond, 500 * kMillisecond));
}

void Qp::inject_fatal()
{
    fatal_injected_.store(true);
    env_qp_wake(state_.owner());
}

void Qp::inject_cq_error()
{
    if (send_cq_ != nullptr) {
        const Guard guard{send_cq_->lock()};
        send_cq_->overflow();
    }
    inject_fatal();
}

}  // namespace softhca
