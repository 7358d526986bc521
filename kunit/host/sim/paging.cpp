// SPDX-License-Identifier: GPL-2.0
// Mirrors, page jobs and dma-bufs for the core.
#include <algorithm>
#include <cerrno>

#include "kunit/host/sim/kernel.h"
#include "kunit/host/sim/world.h"

namespace sim {
namespace {

constexpr Time kInterruptedAfter = 100 * kMillisecond;

// The mirror's lock, which reclaim takes too.
void lock_mirror()
{
    kernel().check_may_sleep("a mirror's lock");
    require(!std::exchange(kernel().in_reclaim_lock, true), "a mirror was locked twice");
}

void run_later(hca_page_job* job, Time delay)
{
    World::current()->after(delay, [job] {
        if (hca_page_job_run(job) == -EAGAIN)
            run_later(job, kInterruptedAfter);
        else
            std::erase(kernel().paging.jobs, job);
    });
}

int start(hca_page_job* job)
{
    if (kernel().step_fails())
        return -ENOMEM;
    kernel().paging.jobs.push_back(job);
    run_later(job, kernel().paging.fault_time());
    return 0;
}

// Zero if the page is there, perhaps only now.
int find(u64 page, bool faulting, bool writing)
{
    Paging& paging = kernel().paging;
    if (World::current()->memory_at(page) == nullptr || (writing && paging.read_only.contains(page)))
        return -EFAULT;
    if (paging.stuck.contains(page) || (!faulting && paging.evicted.contains(page)))
        return -EINTR;
    paging.evicted.erase(page);
    return 0;
}

}  // namespace

void Paging::evict(u64 page)
{
    for (env_mirror* mirror : mirrors) {
        if (page < mirror->first || page > mirror->last)
            continue;
        lock_mirror();
        ++mirror->sequence;
        hca_mirror_forget(mirror->owner, page, page + kPageBytes - 1);
        env_mirror_unlock(mirror);
    }
    evicted.insert(page);
    World::current()->memory_at(page)->move_page(page);
}

void Paging::evict(const Memory& memory)
{
    for (u64 page = memory.address() & -u64{kPageBytes}; page < memory.address() + memory.size(); page += kPageBytes)
        evict(page);
}

void Paging::drain()
{
    after_read = nullptr;
    for (hca_page_job* job : std::exchange(jobs, {}))
        require(hca_page_job_run(job) != -EAGAIN, "a job went on after its QP and its region had gone");
}

}  // namespace sim

using namespace sim;

uint32_t env_page_shift()
{
    return kPageShift;
}

int env_mirror_create(hca_mirror* owner, uint64_t first, uint64_t last, env_mirror** mirror)
{
    kernel().check_may_sleep("creating a mirror");
    if (kernel().step_fails())
        return -ENOMEM;
    *mirror = kernel().paging.mirrors.emplace_back(new env_mirror{owner, first, last});
    return 0;
}

void env_mirror_close(env_mirror* /*mirror*/)
{
    kernel().check_may_sleep("closing a mirror");
}

void env_mirror_destroy(env_mirror* mirror)
{
    kernel().check_may_sleep("destroying a mirror");
    std::erase(kernel().paging.mirrors, mirror);
    delete mirror;
}

int env_mirror_read(env_mirror* mirror, uint64_t address, uint32_t needed, uint32_t most, bool writing,
                    env_page_batch* batch)
{
    kernel().check_may_sleep("a page fault");
    require(address >= mirror->first && address + most * u64{kPageBytes} - 1 <= mirror->last && needed <= most &&
                most <= ENV_BATCH_PAGES,
            "the core asked for pages outside its mirror");
    *batch = {.sequence = mirror->sequence};
    for (u64 page = address; batch->count != most; page += kPageBytes) {
        if (const int error = find(page, batch->count < needed, writing)) {
            if (batch->count == 0 && needed != 0)
                return error;
            break;
        }
        batch->addresses[batch->count++] = reinterpret_cast<u64>(World::current()->memory_at(page)->page_at(page));
    }
    if (kernel().paging.after_read)
        kernel().paging.after_read();
    return 0;
}

bool env_mirror_lock(env_mirror* mirror, const env_page_batch* batch)
{
    if (batch->sequence != mirror->sequence)
        return false;
    lock_mirror();
    return true;
}

void env_mirror_unlock(env_mirror* /*mirror*/)
{
    require(std::exchange(kernel().in_reclaim_lock, false), "a mirror was unlocked that was not locked");
}

int env_prefetch_start(env_mirror* /*mirror*/, hca_page_job* job)
{
    kernel().check_may_sleep("starting a prefetch");
    return start(job);
}

// Time stands still during a verb, so a caller whose page is stuck is killed at once.
int env_prefetch_wait(env_context* /*context*/, env_mirror* /*mirror*/, hca_page_job* job, int* outcome)
{
    kernel().check_may_sleep("waiting for a prefetch");
    *outcome = hca_page_job_run(job);
    if (*outcome != -EAGAIN)
        return 0;
    *outcome = -EINTR;
    return start(job);
}

int env_fault_start(env_mirror* /*mirror*/, hca_page_job* job)
{
    return start(job);
}

// A file descriptor is an index in Kernel::dmabufs.
int env_dmabuf_map(env_context* /*context*/, int fd, uint64_t offset, uint64_t bytes, bool /*writing*/,
                   env_pages* pages)
{
    kernel().check_may_sleep("mapping a dma-buf");
    if (kernel().step_fails())
        return -ENOMEM;
    Memory& whole = *kernel().dmabufs.at(fd);
    if (offset > whole.size() || bytes > whole.size() - offset)
        return -EINVAL;
    const u64 first = offset / kPageBytes, count = (offset + bytes + kPageBytes - 1) / kPageBytes - first;
    *pages = {.addresses = new u64[count], .page_shift = kPageShift};
    for (u64 i = 0; i < count; ++i)
        pages->addresses[i] = reinterpret_cast<u64>(whole.data()) + (first + i) * kPageBytes;
    ++kernel().borrowed.pins;
    return 0;
}

void env_dmabuf_unmap(env_pages* pages)
{
    kernel().check_may_sleep("unmapping a dma-buf");
    delete[] pages->addresses;
    --kernel().borrowed.pins;
}
