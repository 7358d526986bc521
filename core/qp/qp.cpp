// SPDX-License-Identifier: GPL-2.0
// The run: take what has arrived, publish what it completed, send what is due, and flush if the QP has failed.
#include "core/qp/qp.h"

#include "core/endpoint/xrc.h"

namespace softhca {
namespace {

constexpr Nanoseconds kSoonestAttempt = 50 * kMicrosecond;
constexpr Nanoseconds kLatestAttempt = 10 * kMillisecond;

void collect_faults(Run& run)
{
    for (PageFault* fault : {&run.ep.paging.reading, &run.ep.paging.writing})
        run.count(hca_page_faults, fault->collect(run.now, run.ep.page_patience()) ? 1 : 0);
}

Instant end_of_patience(const Run& run)
{
    Instant end = kNever;
    for (const PageFault* fault : {&run.ep.paging.reading, &run.ep.paging.writing}) {
        if (run.is_parked(*fault))
            end = min(end, fault->since() + run.ep.page_patience());
    }
    return end;
}

}  // namespace

Errno Qp::create(QpHalves halves, const QpSpec& spec, u32 wanted_sends)
{
    endpoint_.queues = std::move(halves.device);
    endpoint_.caps = spec.caps;
    poster_ = halves.host;
    doorbells_ = halves.doorbells;

    service_ = TRY_GET(make_service(endpoint_.traits));
    const bool uses_srqs = endpoint_.srq != nullptr || spec.type == HCA_QP_XRC_TARGET;
    TRY(endpoint_.receive.allocate(uses_srqs ? kMaxSge : spec.caps.max_recv_sge));
    return endpoint_.sends.allocate(wanted_sends, spec.caps, endpoint_.queues->least_payload_bytes());
}

void Qp::run(hca_run& given)
{
    Endpoint& ep = endpoint_;
    Run run{ep, given};
    if (ep.traits.xrc()) [[unlikely]]
        resume_srq(run);
    if (ep.queues->take_corrupt())
        ep.fail("its rings are corrupt", HCA_EVENT_QP_FATAL);
    if (fatal_injected_.load(std::memory_order_relaxed) && fatal_injected_.exchange(false)) {
        run.count(hca_injected_faults);
        ep.fail("a fault was injected", HCA_EVENT_QP_FATAL);
    }

    if (ep.paging.pending()) [[unlikely]]
        collect_faults(run);
    const bool parked = run.arrivals_parked();
    if (!parked) [[likely]]
        receive(run);
    // The peer must not hear that a message has arrived before its receiver can.
    run.completions.publish();
    Instant deadline = ep.state() >= HCA_RTR && ep.state() < HCA_SQE ? service_->transmit(run) : kNever;
    run.writer.flush();
    if (ep.state() == HCA_SQE)
        flush_sends(run);
    run.completions.publish();
    notice_drain();

    if (ep.failed()) {
        if (parked || run.puts_back())
            run.run_again();
        stop();
        deadline = flush_all(run);
        run.completions.publish();
    } else {
        deadline = min(deadline, min(next_attempt(run), ep.pacer.take_deadline()));
        if (ep.paging.pending()) [[unlikely]]
            deadline = min(deadline, end_of_patience(run));
    }
    if (ep.traits.xrc()) [[unlikely]]
        release_srq(run);
    given.deadline = deadline.since_boot;
    given.more = run.cut_short();
}

void Qp::stop()
{
    service_->stop();
    endpoint_.path.withdraw();
    endpoint_.paging.reading.abandon();
    endpoint_.paging.writing.abandon();
}

void Qp::receive(Run& run)
{
    service_->resume(run);
    // The gate takes a run that has asked for no arrival to have found the inbox empty.
    if (!run.may_receive())
        return run.run_again();
    hca_arrival arrival;
    while (run.may_receive() && !run.puts_back() && env_receive(endpoint_.owner, &arrival)) {
        Incoming packets{run, arrival};
        run.charge_received(arrival.end - arrival.begin, packets.reader().packets());
        service_->receive(run, packets);
    }
}

// Nothing tells a QP when the network has room again, or a region's holds have gone. So it tries again, and the longer
// it has been blocked the longer it waits.
Instant Qp::next_attempt(const Run& run)
{
    if (!run.blocked()) [[likely]] {
        blocked_since_ = kNever;
        return kNever;
    }
    if (blocked_since_ == kNever || run.writer.has_sent())
        blocked_since_ = run.now;
    return run.now + min(max((run.now - blocked_since_) / 4, kSoonestAttempt), kLatestAttempt);
}

void Qp::inject_fatal()
{
    fatal_injected_.store(true);
    env_qp_wake(endpoint_.owner);
}

void Qp::inject_cq_error()
{
    if (endpoint_.cqs.send != nullptr) {
        const Guard guard{endpoint_.cqs.send->lock()};
        endpoint_.cqs.send->overflow();
    }
    inject_fatal();
}

}  // namespace softhca
