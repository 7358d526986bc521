// SPDX-License-Identifier: GPL-2.0
// One process's open device: its doorbell, and the memory that its provider has registered to hold queues.
//
// The provider registers a buffer, then creates a queue that names it by address. The queue takes the pinned pages for
// good, so they outlive a region that is deregistered too early; that only fails the queue.
#pragma once

#include "core/queue/format.h"
#include "hw/irdma/doorbell.h"

namespace softhca::irdma {

class Process;
class QueueRegion;

// A queue that lives in a region's pages.
class Tenant {
public:
    // The region has gone. Called with the process's lock held.
    virtual void evicted() = 0;

protected:
    ~Tenant() = default;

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
    Process(env_context* owner, SharedMemory doorbell_page) : Context(owner), doorbell_(std::move(doorbell_page)) {}

    Doorbell& doorbell() { return doorbell_; }

    Errno announce_pd(u32 number, Call call) override { return call.reply(abi::NumberReply{number, 0}); }
    Errno announce_ah(u32 number, Call call) override { return call.reply(abi::NumberReply{number, 0}); }
    Result<Owned<QueueMemory>> claim_memory(u64 address, u64 length, Call call) override;
    bool scan() override { return doorbell_.scan(); }

    // A queue is built in two steps, since it needs its pages before it exists. The second fails if the region has been
    // deregistered in between.
    Result<QueuePages> take_pages(u64 address, abi::MemoryUse use);
    Errno move_in(Tenant& tenant, u64 address);
    void move_out(Tenant& tenant);

private:
    friend class QueueRegion;

    QueueRegion* find_vacant(u64 address, bool has_pages) const;
    void unlist(QueueRegion& region);
    void forget(QueueRegion& region);

    Doorbell doorbell_;
    SpinLock lock_{ENV_LOCK_CONTEXT};
    QueueRegion* vacant_ = nullptr;  // Regions that no queue has moved into yet, newest first.
    u32 vacancies_ = 0;
};

}  // namespace softhca::irdma
