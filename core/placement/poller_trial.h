// SPDX-License-Identifier: GPL-2.0
// Whether a process's doorbell page should trap, or be mapped and polled. With a CPU to spare the poller is quicker,
// and otherwise far slower. Only a trial shows which, so it is kept for as long as it lets the process post faster.
#pragma once

#include <atomic>

#include "core/base/lock.h"
#include "core/base/time.h"

namespace softhca {

class PollerTrial {
public:
    struct Progress {
        Instant now;
        u32 posts;  // A count that wraps.
    };

    // Counts a trap. If this returns true, begins() is to be asked.
    bool wants_progress();
    bool begins(Progress progress);
    // For the poller, now and then.
    bool goes_on(Progress progress);

private:
    SpinLock lock_{ENV_LOCK_CONTEXT};
    std::atomic<u32> traps_ = 0;   // Threads that race lose counts, which only puts a trial off.
    std::atomic<u32> trials_ = 0;  // Since one last paid.
    bool timing_ = false;
    Progress last_{};
    Nanoseconds per_post_ = 0;  // What the poller has to beat.
    s64 stake_ = 0;             // These are nanoseconds too.
    s64 saved_ = 0;
};

}  // namespace softhca
