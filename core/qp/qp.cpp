// SPDX-License-Identifier: GPL-2.0
// The run: take what has arrived, publish what it completed, send what is due, and flush if the QP has failed.
#include "core/qp/qp.h"

namespace softhca {
namespace {

constexpr Nanoseconds kSoonestAttempt = 50 * kMicrosecond;
constexpr Nanoseconds kLatestAttempt = 10 * kMillisecond;

}  // namespace

Errno Qp::create(QueueFactory& factory, QpSpec& spec)
{
    const u32 wanted = spec.caps.max_send_wr;
    auto halves = TRY_GET(factory.create_qp(spec));
    endpoint_.queues = std::move(halves.device);
    endpoint_.caps = spec.caps;
    poster_ = halves.host;
    doorbells_ = halves.doorbells;

    service_ = TRY_GET(make_service(endpoint_.traits));
    TRY(endpoint_.receive.allocate(endpoint_.srq != nullptr ? kMaxSge : spec.caps.max_recv_sge));
    return endpoint_.sends.allocate(wanted, spec.caps);
}

void Qp::run(hca_run& given)
{
    Endpoint& ep = endpoint_;
    Run run{ep, given};
    if (ep.queues->take_corrupt())
        ep.fail("its rings are corrupt", HCA_EVENT_QP_FATAL);
    if (fatal_injected_.load(std::memory_order_relaxed) && fatal_injected_.exchange(false)) {
        run.count(hca_injected_faults);
        ep.fail("a fault was injected", HCA_EVENT_QP_FATAL);
    }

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
        stop();
        deadline = flush_all(run);
        run.completions.publish();
    } else {
        deadline = min(deadline, min(next_attempt(run), ep.pacer.take_deadline()));
    }
    given.deadline = deadline.since_boot;
    given.more = run.cut_short();
}

void Qp::stop()
{
    service_->stop();
    endpoint_.path.withdraw();
}

void Qp::receive(Run& run)
{
    service_->resume(run);
    hca_arrival arrival;
    while (run.may_receive() && env_receive(endpoint_.owner, &arrival)) {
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
    {
        const Guard guard{endpoint_.cqs.send->lock()};
        endpoint_.cqs.send->overflow();
    }
    inject_fatal();
}

}  // namespace softhca
