// SPDX-License-Identifier: GPL-2.0
// Memory, locks, rings and pins for the core, with a check of every rule that core/env.h sets for them.
#include "kunit/host/sim/kernel.h"

#include <cerrno>
#include <cstdlib>

#include "kunit/host/sim/world.h"

namespace sim {
namespace {

// Beyond this, the page allocator calls an order costly.
constexpr size_t kMostAtomicBytes = 32 * kKiB;
constexpr u64 kLockMagic = 0x10c4'ed00;

Process* process_of(env_context* context)
{
    return static_cast<Process*>(context);
}

// The handle of a ring that the core has made or pinned.
struct RingHandle {
    Process* process;
    std::shared_ptr<Ring> ring;
};

// The memory that has pages for all of a range, or null.
Memory* memory_over(u64 address, u64 bytes)
{
    Memory* memory = World::current()->memory_at(address);
    const bool covered = memory != nullptr && address + bytes >= address &&
                         memory->page_at(address + std::max<u64>(bytes, 1) - 1) != nullptr;
    return covered ? memory : nullptr;
}

// Starts a call that may sleep and may fail.
bool sleeps_and_fails(const char* what)
{
    kernel().check_may_sleep(what);
    return kernel().step_fails();
}

}  // namespace

Kernel& kernel()
{
    static Kernel instance;
    return instance;
}

bool Kernel::step_fails()
{
    if (!failing_step || (*failing_step)-- > 0)
        return false;
    failing_step.reset();
    return true;
}

void Kernel::check_may_sleep(const char* what) const
{
    if (atomic_depth != 0 || gate != nullptr || !locks.empty() || in_vector_section)
        fail(std::string{what} + " may sleep, and the core did it where it must not");
}

void Kernel::check_nothing_held(const char* when) const
{
    if (gate != nullptr || !locks.empty() || in_vector_section)
        die(std::string{"a gate, a lock or the FPU is still held "} + when);
}

}  // namespace sim

using namespace sim;

void* env_alloc(size_t bytes, bool may_sleep)
{
    Kernel& state = kernel();
    if (may_sleep)
        state.check_may_sleep("an allocation");
    require(!state.in_reclaim_lock, "the core allocated under a lock that reclaim takes");
    if (state.step_fails())
        return nullptr;
    if (!may_sleep && World::current() != nullptr && World::current()->random.chance(state.atomic_allocation_failure))
        return nullptr;
    if (Qp* qp = state.running) {
        require(qp->host.config.tid || !state.paging.mirrors.empty(), "a run allocated, with nothing to need it");
        require(bytes <= kMostAtomicBytes, "a run asked for more than a kernel gives without sleeping");
    }

    void* memory = std::calloc(1, bytes);
    state.allocations.emplace(memory, bytes);
    ++state.borrowed.allocations;
    state.borrowed.bytes += bytes;
    return memory;
}

void env_free(void* memory)
{
    if (memory == nullptr)
        return;
    const auto entry = kernel().allocations.extract(memory);
    if (entry.empty())
        die("the core freed what it had not allocated");
    --kernel().borrowed.allocations;
    kernel().borrowed.bytes -= entry.mapped();
    std::free(memory);
}

uint32_t env_random()
{
    static Random outside_any_world{0};
    World* world = World::current();
    if (world == nullptr)
        return outside_any_world.next();
    return world->random_for_core ? world->random_for_core() : world->random.next();
}

uint64_t env_now()
{
    return World::current()->now();
}

uint64_t env_wall_clock()
{
    return 1'800'000'000 * kSecond + env_now();
}

uint64_t env_cgroup()
{
    return 1;
}

void env_pause()
{
    kernel().check_may_sleep("a pause");
    if (!kernel().during_pause)
        die("the core waits for another CPU, and there is none: a hold has leaked");
    kernel().during_pause();
}

void env_broken(const char* file, int line)
{
    die("an invariant is broken at " + std::string{file} + ":" + std::to_string(line));
}

void env_lock_init(env_lock* lock, env_lock_class lock_class)
{
    *lock = {{kLockMagic, lock_class}};
}

void env_lock_acquire(env_lock* lock)
{
    std::vector<env_lock*>& held = kernel().locks;
    if (lock->opaque[0] != kLockMagic)
        die("the core took a lock that it had not initialised");
    if (!held.empty() && held.back()->opaque[1] >= lock->opaque[1])
        die("the core took a lock of class " + std::to_string(lock->opaque[1]) + " under one of class " +
            std::to_string(held.back()->opaque[1]));
    held.push_back(lock);
}

void env_lock_release(env_lock* lock)
{
    if (std::erase(kernel().locks, lock) != 1)
        die("the core released a lock that it did not hold");
}

env_vector env_vector_begin()
{
    require(!kernel().in_vector_section, "vector sections were nested");
#ifdef __x86_64__
    const Qp* qp = kernel().running;
    if ((qp == nullptr || !qp->host.conditions.scalar) && __builtin_cpu_supports("pclmul")) {
        kernel().in_vector_section = true;
        const bool wide = __builtin_cpu_supports("vpclmulqdq") && __builtin_cpu_supports("avx2");
        return wide ? ENV_VECTOR_VPCLMUL : ENV_VECTOR_PCLMUL;
    }
#endif
    return ENV_VECTOR_NONE;
}

void env_vector_end()
{
    require(std::exchange(kernel().in_vector_section, false), "a vector section ended that had not begun");
}

int env_call_read(env_call* call, void* request, size_t bytes)
{
    if (sleeps_and_fails("reading a request"))
        return -EFAULT;
    std::memset(request, 0, bytes);
    std::copy_n(call->request.begin(), std::min(bytes, call->request.size()), static_cast<u8*>(request));
    return 0;
}

int env_call_reply(env_call* call, const void* reply, size_t bytes)
{
    if (sleeps_and_fails("a reply"))
        return -EFAULT;
    const auto* start = static_cast<const u8*>(reply);
    call->reply.assign(start, start + std::min(bytes, call->reply_room));
    return 0;
}

size_t env_call_reply_room(const env_call* call)
{
    return call->reply_room;
}

int env_call_write(env_call* /*call*/, uint64_t address, const void* data, size_t bytes)
{
    Memory* memory = memory_over(address, bytes);
    if (sleeps_and_fails("writing to a process") || memory == nullptr || address < memory->address() ||
        address + bytes > memory->address() + memory->size())
        return -EFAULT;
    memory->store(address - memory->address(), {static_cast<const u8*>(data), bytes});
    return 0;
}

int env_ring_create(env_context* context, size_t bytes, uint32_t flags, env_ring* ring)
{
    static u64 next_offset = kPageBytes;
    require(bytes != 0 && ((flags & ENV_RING_TRAP) == 0 || bytes <= kPageBytes), "a ring has an impossible size");
    if (sleeps_and_fails("creating a ring"))
        return -ENOMEM;
    auto* handle = new RingHandle{process_of(context), std::make_shared<Ring>(bytes, flags)};
    *ring = {.memory = handle->ring->bytes.data(), .offset = ring->offset, .handle = handle};
    if (context != nullptr) {
        if (ring->offset == 0)
            ring->offset = std::exchange(next_offset, next_offset + handle->ring->bytes.size());
        handle->process->rings.emplace(ring->offset, handle->ring);
    }
    ++kernel().borrowed.rings;
    return 0;
}

int env_ring_pin(env_context* /*context*/, uint64_t address, size_t bytes, env_ring* ring)
{
    if (sleeps_and_fails("pinning a ring"))
        return -ENOMEM;
    const Memory* memory = memory_over(address, bytes);
    if (memory == nullptr || memory->data() == nullptr)
        return -EFAULT;
    *ring = {.memory = memory->page_at(address) + address % kPageBytes, .handle = new RingHandle{}};
    ++kernel().borrowed.rings;
    return 0;
}

void env_ring_destroy(env_ring* ring)
{
    kernel().check_may_sleep("destroying a ring");
    const std::unique_ptr<RingHandle> handle{static_cast<RingHandle*>(ring->handle)};
    if (handle->process != nullptr)
        handle->process->rings.erase(ring->offset);
    --kernel().borrowed.rings;
}

int env_pages_pin(env_context* /*context*/, uint64_t address, uint64_t bytes, uint32_t /*access*/, env_pages* pages)
{
    if (sleeps_and_fails("pinning pages"))
        return -ENOMEM;
    const Memory* memory = memory_over(address, bytes);
    if (memory == nullptr)
        return -EFAULT;
    const size_t count = (address % kPageBytes + bytes + kPageBytes - 1) / kPageBytes;
    auto* addresses = new u64[count];
    for (size_t i = 0; i < count; ++i)
        addresses[i] = reinterpret_cast<u64>(memory->page_at(address + i * kPageBytes));
    *pages = {.addresses = addresses, .page_shift = kPageShift, .handle = addresses};
    ++kernel().borrowed.pins;
    return 0;
}

void env_pages_unpin(env_pages* pages)
{
    kernel().check_may_sleep("unpinning pages");
    delete[] static_cast<u64*>(pages->handle);
    --kernel().borrowed.pins;
}
