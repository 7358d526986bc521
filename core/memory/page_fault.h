// SPDX-License-Identifier: GPL-2.0
// A run never sleeps, so a page that it misses is fetched by a job in a worker, which then wakes the QP.
#pragma once

#include "core/base/lock.h"
#include "core/base/time.h"
#include "core/memory/mirror.h"

struct hca_page_job {};

namespace softhca {

// No teardown waits for a job, since its fault may never resolve. It can outlast its QP, its region and its device.
class PageJob : public Allocated, public hca_page_job {
public:
    enum class Outcome : u8 { kPending, kPresent, kUnmappable };

    PageJob(Mirror& mirror, const Fetch& fetch, env_qp* waiter)
        : mirror_(mirror), fetch_(fetch), is_fault_(waiter != nullptr), waiter_(waiter)
    {
    }

    // Fetches in the background, as far as that goes well.
    static Errno prefetch(Mirror& mirror, const Fetch& fetch);
    static Errno prefetch_and_wait(env_context* caller, Mirror& mirror, const Fetch& fetch);

    // See hca_page_job_run().
    Errno run();

    // ---- For the waiter. Once it has had an outcome, or has abandoned the job, that is gone ----

    Outcome collect();
    void abandon();

private:
    bool is_wanted();
    void finish(Outcome outcome);

    MirrorRef mirror_;
    Fetch fetch_;
    const bool is_fault_;

    SpinLock lock_{ENV_LOCK_TABLE};
    env_qp* waiter_;
    Outcome outcome_ = Outcome::kPending;
};

// One fault of a QP at a time, and what became of the last.
class PageFault : Immovable {
public:
    ~PageFault() { abandon(); }

    // False if memory is short. While one is pending this does nothing, since the QP will run again when that ends.
    [[nodiscard]] bool raise(env_qp* qp, Mirror& mirror, const Fetch& fetch, Instant now);
    // At the start of a run. Returns whether the fault has ended. `patience` is how long its request stays parked.
    bool collect(Instant now, Nanoseconds patience);
    void abandon();

    bool pending() const { return job_ != nullptr; }
    Instant since() const { return since_; }
    bool is_unmappable(const Mirror& mirror, u64 page, Instant now) const
    {
        return now < unmappable_until_ && &mirror == mirror_ && page == page_;
    }

private:
    PageJob* job_ = nullptr;
    const Mirror* mirror_ = nullptr;  // Only to compare.
    u64 page_ = 0;
    Instant since_;
    Instant unmappable_until_;
};

}  // namespace softhca
