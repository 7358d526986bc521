// SPDX-License-Identifier: GPL-2.0
// Matches registered memory with the queues that are created in it.
#include "hw/irdma/process.h"

namespace softhca::irdma {
namespace {

// A provider has one for each thread that is creating a queue. The limit bounds the search for one.
constexpr u32 kMaxVacancies = 1024;

}  // namespace

class QueueRegion final : public QueueMemory {
public:
    QueueRegion(Process& process, u64 address, QueuePages pages)
        : process_(process), address_(address), pages_(std::move(pages))
    {
    }

    ~QueueRegion() override { process_.forget(*this); }

private:
    friend class Process;

    Process& process_;
    u64 address_;
    QueuePages pages_;
    QueueRegion* next_vacant_ = nullptr;
    Tenant* tenant_ = nullptr;
    bool vacant_ = false;
};

Result<Owned<QueueMemory>> Process::claim_memory(u64 address, u64 length, Call call)
{
    auto shape = call.request<abi::MemoryRequest>();
    TRY(shape.error());
    if (shape->use == abi::kData)
        return Owned<QueueMemory>{};

    const u64 pages = shape->use == abi::kQpRings ? shape->send_pages + shape->receive_pages : shape->cq_pages;
    const u64 bytes = pages * abi::kPageBytes + abi::kShadowBytes;
    if (shape->use > abi::kCqRing || pages == 0 || bytes > length || address % abi::kPageBytes != 0)
        return Errno::kInvalid;

    auto memory = SharedMemory::pin(owner(), address, bytes);
    TRY(memory.error());
    auto region = make<QueueRegion>(*this, address, QueuePages{memory.take(), *shape});
    if (!region)
        return Errno::kNoMemory;

    const Guard guard{lock_};
    if (vacancies_ == kMaxVacancies)
        return Errno::kNoMemory;
    ++vacancies_;
    region->vacant_ = true;
    region->next_vacant_ = std::exchange(vacant_, region.get());
    return region;
}

QueueRegion* Process::find_vacant(u64 address, bool has_pages) const
{
    QueueRegion* region = vacant_;
    while (region != nullptr && (region->address_ != address || (region->pages_.memory.size() != 0) != has_pages))
        region = region->next_vacant_;
    return region;
}

void Process::unlist(QueueRegion& region)
{
    if (!std::exchange(region.vacant_, false))
        return;
    QueueRegion** link = &vacant_;
    while (*link != &region)
        link = &(*link)->next_vacant_;
    *link = region.next_vacant_;
    --vacancies_;
}

Result<QueuePages> Process::take_pages(u64 address, abi::MemoryUse use)
{
    const Guard guard{lock_};
    QueueRegion* region = find_vacant(address, true);
    if (region == nullptr || region->pages_.shape.use != use)
        return Errno::kInvalid;
    return std::move(region->pages_);
}

Errno Process::move_in(Tenant& tenant, u64 address)
{
    const Guard guard{lock_};
    QueueRegion* region = find_vacant(address, false);
    if (region == nullptr)
        return Errno::kInvalid;
    unlist(*region);
    region->tenant_ = &tenant;
    tenant.region_ = region;
    return Errno::kOk;
}

void Process::move_out(Tenant& tenant)
{
    const Guard guard{lock_};
    if (tenant.region_ != nullptr)
        std::exchange(tenant.region_, nullptr)->tenant_ = nullptr;
}

void Process::forget(QueueRegion& region)
{
    const Guard guard{lock_};
    unlist(region);
    if (region.tenant_ != nullptr) {
        region.tenant_->region_ = nullptr;
        region.tenant_->evicted();
    }
}

}  // namespace softhca::irdma
