// SPDX-License-Identifier: GPL-2.0
// Matches registered memory with the queues that are created in it.
#include "hw/irdma/process.h"

namespace softhca::irdma {
namespace {

// A provider has one for each thread that is creating a queue. The limit bounds the search for one.
constexpr u32 kMaxUnattached = 1024;

}  // namespace

struct QueueRegion final : QueueMemory {
    QueueRegion(Process& owner, u64 start, QueuePages pinned) : process(owner), address(start), pages(std::move(pinned))
    {
    }
    ~QueueRegion() override { process.forget(*this); }

    Process& process;
    const u64 address;
    // The process's lock guards the rest.
    QueuePages pages;
    QueueRegion* next_unattached = nullptr;
    RegionUser* user = nullptr;
    bool listed = false;
};

Result<Owned<QueueMemory>> Process::claim_memory(u64 address, u64 length, Call call)
{
    auto shape = TRY_GET(call.request<abi::MemoryRequest>());
    if (shape.use == abi::kData)
        return Owned<QueueMemory>{};

    const u64 pages = shape.use == abi::kQpRings ? shape.send_pages + shape.receive_pages : shape.cq_pages;
    const u64 bytes = pages * abi::kPageBytes + abi::kShadowBytes;
    if (shape.use > abi::kCqRing || pages == 0 || bytes > length || address % abi::kPageBytes != 0)
        return Errno::kInvalid;

    auto memory = TRY_GET(SharedMemory::pin(owner(), address, bytes));
    auto region = TRY_GET(make<QueueRegion>(*this, address, QueuePages{std::move(memory), shape}));

    const Guard guard{lock_};
    if (unattached_count_ == kMaxUnattached)
        return Errno::kNoMemory;
    ++unattached_count_;
    region->listed = true;
    region->next_unattached = std::exchange(unattached_, region.get());
    return region;
}

// The provider stores a QPN. It also stores to arm a CQ, but the shadow area tells of that.
void Process::store(u32 offset, u64 value)
{
    if (offset == abi::kSendDoorbellOffset)
        doorbell_.ring(reorder<std::endian::little, u32>(value));
}

// No QP has the number 0. The exchange orders the look at the valid bits after the store that announced them.
bool Process::scan()
{
    const bool stored = page_.load_acquire<u32>(abi::kSendDoorbellOffset) != 0;
    return doorbell_.scan(stored ? reorder<std::endian::little>(page_.exchange<u32>(abi::kSendDoorbellOffset, 0)) : 0);
}

QueueRegion* Process::find_unattached(u64 address, Pages pages) const
{
    QueueRegion* region = unattached_;
    while (region != nullptr && (region->address != address || Pages{region->pages.memory.size() != 0} != pages))
        region = region->next_unattached;
    return region;
}

void Process::unlist(QueueRegion& region)
{
    if (!std::exchange(region.listed, false))
        return;
    QueueRegion** link = &unattached_;
    while (*link != &region)
        link = &(*link)->next_unattached;
    *link = region.next_unattached;
    --unattached_count_;
}

Result<QueuePages> Process::take_pages(u64 address, abi::MemoryUse use)
{
    const Guard guard{lock_};
    QueueRegion* region = find_unattached(address, Pages::kPresent);
    if (region == nullptr || region->pages.shape.use != use)
        return Errno::kInvalid;
    return std::move(region->pages);
}

Errno Process::attach(RegionUser& user, u64 address)
{
    const Guard guard{lock_};
    QueueRegion* region = find_unattached(address, Pages::kTaken);
    if (region == nullptr)
        return Errno::kInvalid;
    unlist(*region);
    region->user = &user;
    user.region_ = region;
    return Errno::kOk;
}

void Process::detach(RegionUser& user)
{
    const Guard guard{lock_};
    if (user.region_ != nullptr)
        std::exchange(user.region_, nullptr)->user = nullptr;
}

void Process::forget(QueueRegion& region)
{
    const Guard guard{lock_};
    unlist(region);
    if (region.user != nullptr) {
        region.user->region_ = nullptr;
        region.user->region_deregistered();
    }
}

}  // namespace softhca::irdma
