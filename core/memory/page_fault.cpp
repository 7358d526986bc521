// SPDX-License-Identifier: GPL-2.0
// A job belongs to its worker until it has an outcome, and then to its waiter, if it still has one.
#include "core/memory/page_fault.h"

namespace softhca {
namespace {

constexpr u32 kMostPrefetches = 1024;  // For one region. It is only advice, so more is ignored.
// Longer than any RNR timer.
constexpr Nanoseconds kUnmappableMemory = 1000 * kMillisecond;

}  // namespace

Errno PageJob::prefetch(Mirror& mirror, const Fetch& fetch)
{
    if (mirror.users() > kMostPrefetches)
        return Errno::kOk;
    auto job = TRY_GET(make<PageJob>(mirror, fetch, nullptr));
    TRY(from_env(env_prefetch_start(mirror.source(), job.get())));
    (void)job.release();
    return Errno::kOk;
}

Errno PageJob::prefetch_and_wait(env_context* caller, Mirror& mirror, const Fetch& fetch)
{
    auto job = TRY_GET(make<PageJob>(mirror, fetch, nullptr));
    int outcome = 0;
    TRY(from_env(env_prefetch_wait(caller, mirror.source(), job.get(), &outcome)));
    (void)job.release();
    return from_env(outcome);
}

Errno PageJob::run()
{
    Errno error = Errno::kOk;
    if (!is_fault_)
        error = mirror_->fetch_all(fetch_);
    else if (is_wanted())
        error = mirror_->fetch_some(fetch_).error();
    if (is_fault_ && (error == Errno::kInterrupted || error == Errno::kNoMemory)) {
        fetch_.pages.last = fetch_.pages.first;  // The trouble may lie in a page that the QP will never need.
        return Errno::kAgain;
    }
    if (error == Errno::kInterrupted || error == Errno::kAgain)
        return Errno::kAgain;
    mirror_ = {};
    finish(error == Errno::kOk ? Outcome::kPresent : Outcome::kUnmappable);
    return error;
}

bool PageJob::is_wanted()
{
    const Guard guard{lock_};
    return waiter_ != nullptr && !mirror_->closed();
}

void PageJob::finish(Outcome outcome)
{
    {
        const Guard guard{lock_};
        outcome_ = outcome;
        if (waiter_ != nullptr)
            return env_qp_wake(waiter_);
    }
    delete this;
}

PageJob::Outcome PageJob::collect()
{
    Outcome outcome;
    {
        const Guard guard{lock_};
        outcome = outcome_;
    }
    if (outcome != Outcome::kPending)
        delete this;
    return outcome;
}

void PageJob::abandon()
{
    {
        const Guard guard{lock_};
        waiter_ = nullptr;
        if (outcome_ == Outcome::kPending)
            return;
    }
    delete this;
}

bool PageFault::raise(env_qp* qp, Mirror& mirror, const Fetch& fetch, Instant now)
{
    if (pending())
        return true;
    Owned<PageJob> job = make<PageJob, Sleep::kForbidden>(mirror, fetch, qp).take();
    if (!job || env_fault_start(mirror.source(), job.get()) != 0)
        return false;
    job_ = job.release();
    mirror_ = &mirror;
    page_ = fetch.pages.first;
    since_ = now;
    unmappable_until_ = {};
    return true;
}

// Nothing tells us when a hole is mapped, so a failure is kept only until its request can have been tried again.
bool PageFault::collect(Instant now, Nanoseconds patience)
{
    const PageJob::Outcome outcome = pending() ? job_->collect() : PageJob::Outcome::kPending;
    if (outcome == PageJob::Outcome::kPending)
        return false;
    job_ = nullptr;
    if (outcome == PageJob::Outcome::kUnmappable)
        unmappable_until_ = now + (now < since_ + patience ? 1 : kUnmappableMemory);
    return true;
}

void PageFault::abandon()
{
    if (pending())
        std::exchange(job_, nullptr)->abandon();
    unmappable_until_ = {};
}

}  // namespace softhca
