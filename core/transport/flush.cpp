// SPDX-License-Identifier: GPL-2.0
// The flush: sends in order, then receives in order, and only then the events that say so.
#include "core/transport/flush.h"

#include "core/transport/send_work.h"

namespace softhca {
namespace {

constexpr Nanoseconds kSoonestLook = kMillisecond;
constexpr Nanoseconds kLatestLook = 500 * kMillisecond;

}  // namespace

bool Flusher::flush_sends(Run& run)
{
    SendQueue& sends = run.qp.sends;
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
bool Flusher::flush_receives(Run& run)
{
    ReceiveQueue& receives = run.qp.receives;
    while (receives.holding() || (receives.shared() == nullptr && receives.fetch(*run.qp.rings) == Fetched::kRequest)) {
        if (!run.may_work())
            return false;
        run.charge();
        run.completions.fail_receive(HCA_FLUSHED);
    }
    return true;
}

Nanoseconds Flusher::flush_all(Run& run)
{
    Endpoint& qp = run.qp;
    if (failed_at_ == kNever) {
        failed_at_ = run.now;
        // Whoever posts after this sees the state, and wakes the QP.
        const Guard barrier{qp.rings->post_lock()};
    }
    if (!flush_sends(run) || !flush_receives(run))
        return kNever;
    run.completions.publish();
    qp.rings->flushed();

    if (const std::optional<hca_event> event = std::exchange(qp.owed_event, {}))
        env_qp_event(qp.owner, *event);
    if (qp.receives.shared() != nullptr && !std::exchange(last_wqe_reported_, true))
        env_qp_event(qp.owner, HCA_EVENT_LAST_WQE);
    if (!qp.rings->receives_are_silent())
        return kNever;
    return run.now + min(max((run.now - failed_at_) / 4, kSoonestLook), kLatestLook);
}

}  // namespace softhca
