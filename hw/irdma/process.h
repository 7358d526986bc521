// SPDX-License-Identifier: GPL-2.0
// One process's open device: its doorbell, and the memory that its provider has registered to hold queues.
//
// The provider registers a buffer, then creates a queue that names it by address. The queue takes the pinned pages for
// good, so they outlive a region that is deregistered too early; that only fails the queue.
#pragma once

#include "core/queue/format.h"
#include "hw/doorbell.h"
#include "hw/irdma/work_ring.h"

namespace softhca::irdma {

class Process;
struct QueueRegion;

// A queue that lives in a region's pages.
class RegionUser {
public:
    // The region has gone. Called with the process's lock held.
    virtual void region_deregistered() = 0;

protected:
    ~RegionUser() = default;

private:
    friend class Process;
    QueueRegion* region_ = nullptr;
};

// What a region held when a queue took it.
struct QueuePages {
    SharedMemory memory;  // The rings, and then the shadow area.
    abi::MemoryRequest shape;
};

class Process final : public Context {
public:
    Process(env_context* owner, SharedMemory doorbell_page)
        : Context(owner, {.trap_offset = doorbell_page.mmap_offset()}), page_(std::move(doorbell_page))
    {
    }

    Doorbell& doorbell() { return doorbell_; }

    Errno announce_pd(u32 number, Call call) override { return call.reply(abi::NumberReply{number, 0}); }
    Errno announce_ah(u32 number, Call call) override { return call.reply(abi::NumberReply{number, 0}); }
    Result<Owned<QueueMemory>> claim_memory(u64 address, u64 length, Call call) override;
    void store(u32 offset, u64 value) override;
    bool scan() override;
    std::optional<u32> pollable_posts() override { return doorbell_.count_posts(); }
    // In user_queues.cpp. The provider gives the sizes of the rings that it has made, not the entries that it wants.
    Result<CqHalves> create_cq(CqSpec& spec) override;
    Result<QpHalves> create_qp(QpSpec& spec) override;

    // A queue is built in two steps, since it needs its pages before it exists. The second fails if the region has been
    // deregistered in between.
    Result<QueuePages> take_pages(u64 address, abi::MemoryUse use);
    Errno attach(RegionUser& user, u64 address);
    void detach(RegionUser& user);

private:
    friend struct QueueRegion;
    enum class Pages : bool { kTaken, kPresent };

    QueueRegion* find_unattached(u64 address, Pages pages) const;
    void unlist(QueueRegion& region);
    void forget(QueueRegion& region);

    SharedMemory page_;
    Doorbell doorbell_;
    SpinLock lock_{ENV_LOCK_CONTEXT};
    QueueRegion* unattached_ = nullptr;  // Regions that no queue is attached to yet, newest first.
    u32 unattached_count_ = 0;
};

}  // namespace softhca::irdma
