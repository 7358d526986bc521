// SPDX-License-Identifier: GPL-2.0
// What a kernel would know of the core: what it has borrowed, which locks it holds and whether it may sleep.
#pragma once

#include <unordered_map>
#include <utility>

#include "kunit/host/sim/objects.h"
#include "kunit/host/sim/paging.h"

namespace sim {

struct Kernel {
    struct Borrowed {
        size_t allocations = 0, bytes = 0, rings = 0, pins = 0;
        bool operator==(const Borrowed&) const = default;
    };

    // Of the steps that can fail (allocations, rings, pins, copies to and from a process), the one after the next
    // `skip` does.
    void fail_step(u32 skip) { failing_step = skip; }
    // Calls that off, and says whether it had happened.
    bool step_failed() { return !std::exchange(failing_step, std::nullopt).has_value(); }

    Borrowed borrowed;
    double atomic_allocation_failure = 0;  // The chance that an allocation which may not sleep fails.
    std::function<void()> during_pause;    // Stands for the other CPUs, while the core sleeps to wait for them.
    Paging paging;
    std::vector<Memory*> dmabufs;        // Contiguous ones, by file descriptor.
    env_process caller{1, 100, "test"};  // Who makes the verbs calls.
    u32 findings_logged = 0;
    std::vector<u32> stopped;  // The pids of the processes that the sanitizer has stopped.

    // ---- For the simulator's own use ----

    bool step_fails();
    void check_may_sleep(const char* what) const;
    void check_nothing_held(const char* when) const;

    std::optional<u32> failing_step;
    std::unordered_map<void*, size_t> allocations;
    std::vector<env_lock*> locks;
    u32 atomic_depth = 0;
    bool in_vector_section = false;
    bool in_reclaim_lock = false;
    Qp* gate = nullptr;     // Whose gate is held.
    Qp* running = nullptr;  // Whose run is under way.
    u32 reserved_room = 0;
};

Kernel& kernel();

// Marks a call that the core promises to serve in any context.
class AtomicContext : Pinned {
public:
    AtomicContext() { ++kernel().atomic_depth; }
    ~AtomicContext() { --kernel().atomic_depth; }
};

}  // namespace sim
