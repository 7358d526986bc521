// SPDX-License-Identifier: GPL-2.0
// Pages that come and go: what a kernel does to the memory behind on-demand regions, and its workers.
#pragma once

#include <set>

#include "kunit/host/sim/memory.h"

struct env_mirror {
    hca_mirror* owner;
    sim::u64 first, last;
    sim::u64 sequence = 0;
};

namespace sim {

// Addresses are those of pages. Memory is mapped, writable and resident unless it is named here.
struct Paging {
    // Tells the mirrors, and moves the page, so that the sanitizer sees any use of the old one. No region may pin it.
    void evict(u64 page);
    void evict(const Memory& memory);
    // An address at which a process has nothing.
    static constexpr u64 kHole = u64{0x1000} << 32;

    std::set<u64> evicted;
    std::set<u64> read_only;
    std::set<u64> stuck;  // A fault there does not resolve.
    std::function<Time()> fault_time = [] { return 30 * kMicrosecond; };
    std::function<void()> after_read;  // Stands for another CPU, between finding pages and entering them.

    // ---- For the simulator's own use ----

    // Runs the jobs that are left, when the world ends.
    void drain();

    std::vector<env_mirror*> mirrors;
    std::vector<hca_page_job*> jobs;
};

}  // namespace sim
