// SPDX-License-Identifier: GPL-2.0
// Moves WQEs into and out of a ring of slots.
#include "hw/t4/work_ring.h"

namespace softhca::t4 {

using abi::kSlotBytes;

Result<WorkRing> WorkRing::create(env_context* owner, u32 requests, u32 wqe_slots)
{
    WorkRing ring;
    ring.entries_ = Circle{requests + 1};
    ring.slots_ = Circle{ring.entries_.size() * wqe_slots};
    ring.wqe_slots_ = wqe_slots;

    ring.memory_ = TRY_GET(SharedMemory::create(owner, size_t{ring.slots_.size()} * kSlotBytes + sizeof(abi::Status)));
    return ring;
}

Fetched WorkRing::take(Cursor& cursor, u64 posted, Wqe& wqe) const
{
    if (posted == 0)
        return Fetched::kNothing;

    memory_.read(size_t{cursor.slot} * kSlotBytes, wqe.bytes, kSlotBytes);
    const u32 count = wqe.slots();
    if (count == 0 || count > wqe_slots_ || count > posted || posted > slots_.size())
        return Fetched::kCorrupt;

    for (u32 i = 1; i < count; ++i)
        memory_.read(size_t{slots_.after(cursor.slot, i)} * kSlotBytes, &wqe.bytes[size_t{i} * kSlotBytes], kSlotBytes);
    cursor = {slots_.after(cursor.slot, count), entries_.after(cursor.index)};
    return Fetched::kRequest;
}

void WorkRing::put(Cursor& cursor, Wqe& wqe) const
{
    wqe.set(static_cast<u16>(cursor.index), offsetof(abi::WqeHeader, index));

    const u32 count = wqe.slots();
    for (u32 i = 0; i < count; ++i)
        memory_.write(size_t{slots_.after(cursor.slot, i)} * kSlotBytes, &wqe.bytes[size_t{i} * kSlotBytes],
                      kSlotBytes);
    cursor = {slots_.after(cursor.slot, count), entries_.after(cursor.index)};
}

bool DoorbellReader::ring_doorbell(u32 slots)
{
    rung_.fetch_add(slots);
    // Read in this order, the two counts can understate the backlog but never overstate it.
    const u64 rung = rung_.load();
    return static_cast<s64>(rung - taken_.load()) <= s64{ring_.slots().size()};
}

Fetched DoorbellReader::take(Wqe& wqe)
{
    const u32 index = cursor_.index;
    if (const Fetched fetched = ring_.take(cursor_, posted(), wqe); fetched != Fetched::kRequest)
        return fetched;
    last_slots_ = wqe.slots();
    taken_.store(taken_.load(std::memory_order_relaxed) + last_slots_, std::memory_order_release);
    return wqe.header().index == index ? Fetched::kRequest : Fetched::kCorrupt;
}

void DoorbellReader::restart(From from)
{
    const u64 rung = rung_.load();
    const u64 skipped = rung - taken_.exchange(rung);
    const u32 size = ring_.slots().size();
    cursor_ = {.slot = from == From::kFirstSlot || size == 0 ? 0 : static_cast<u32>((cursor_.slot + skipped) % size)};
}

}  // namespace softhca::t4
