// SPDX-License-Identifier: GPL-2.0
// The flush: sends in order, then receives in order, and only then the events that say so.
#include "core/qp/qp.h"

#include "core/endpoint/send_work.h"

namespace softhca {
namespace {

constexpr Nanoseconds kSoonestLook = kMillisecond;
constexpr Nanoseconds kLatestLook = 500 * kMillisecond;

}  // namespace

bool Qp::flush_sends(Run& run)
{
    SendQueue& sends = run.ep.sends;
    for (;;) {
        if (sends.empty())
            fetch_sends(run);
        if (sends.empty())
            return true;
        if (!run.may_work())
            return false;
        run.charge();
        run.completions.complete_send(HCA_FLUSHED);
    }
}

// An SRQ's requests belong to no QP until one takes them.
bool Qp::flush_receives(Run& run)
{
    Endpoint& ep = run.ep;
    while (ep.receive.holding() ||
           (ep.has_receive_queue && ep.receive.fetch(*ep.queues, nullptr) == Fetched::kRequest)) {
        if (!run.may_work())
            return false;
        run.charge();
        run.completions.fail_receive(HCA_FLUSHED);
    }
    return true;
}

Instant Qp::flush_all(Run& run)
{
    Endpoint& ep = run.ep;
    if (failed_at_ == kNever) {
        failed_at_ = run.now;
        // Whoever posts after this sees the state, and wakes the QP.
        const Guard barrier{ep.queues->post_lock()};
    }
    if (!flush_sends(run) || !flush_receives(run))
        return kNever;
    run.completions.publish();
    ep.queues->flushed();

    if (const std::optional<hca_event> event = std::exchange(ep.owed_event, {}))
        env_qp_event(ep.owner, *event);
    if (ep.srq != nullptr && !ep.traits.xrc() && !std::exchange(last_wqe_reported_, true))
        env_qp_event(ep.owner, HCA_EVENT_LAST_WQE);
    // Receives that a process posts with no doorbell must be looked for. The longer ago the failure, the more seldom.
    const bool silent = poster_ == nullptr && ep.has_receive_queue && !ep.device.format.receives_ring_doorbell;
    return silent ? run.now + min(max((run.now - failed_at_) / 4, kSoonestLook), kLatestLook) : kNever;
}

}  // namespace softhca
