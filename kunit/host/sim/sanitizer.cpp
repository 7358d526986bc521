// SPDX-License-Identifier: GPL-2.0
// What the sanitizer asks of a kernel: whose a QP is, which host has an address, and which pinned pages have gone.
#include <algorithm>

#include "core/strict/api.h"
#include "kunit/host/sim/kernel.h"
#include "kunit/host/sim/world.h"

using namespace sim;

struct env_watch {
    const Memory& memory;
    u64 first_page;
};

void env_identify(env_qp* qp, env_process* process)
{
    *process = qp != nullptr ? static_cast<Qp*>(qp)->creator : kernel().caller;
}

void env_finding_logged(const char* /*kind*/, const env_process* /*process*/)
{
    ++kernel().findings_logged;
}

void env_stop_process(env_qp* qp)
{
    env_process process;
    env_identify(qp, &process);
    kernel().stopped.push_back(process.pid);
}

hca_sanitizer* env_find_sanitizer(const hca_av* av)
{
    require(kernel().running != nullptr, "the core looked for another device outside a run");
    const Host* host = World::current()->host_at(std::to_array(av->destination));
    return host != nullptr && !host->is_remote ? hca_device_sanitizer(host->device) : nullptr;
}

int env_watch_create(const env_pages* /*pinned*/, uint64_t address, uint64_t /*bytes*/, env_watch** watch)
{
    kernel().check_may_sleep("watching pages");
    if (kernel().step_fails())
        return -ENOMEM;
    *watch = new env_watch{*World::current()->memory_at(address), address / kPageBytes};
    ++kernel().borrowed.pins;
    return 0;
}

void env_watch_destroy(env_watch* watch)
{
    kernel().check_may_sleep("ending a watch");
    delete watch;
    --kernel().borrowed.pins;
}

bool env_watch_has_lost(const env_watch* watch, uint64_t first, uint64_t last)
{
    return std::ranges::any_of(watch->memory.unmapped, [&](u64 address) {
        return address / kPageBytes - watch->first_page - first <= last - first;
    });
}
