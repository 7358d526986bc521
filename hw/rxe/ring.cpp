// SPDX-License-Identifier: GPL-2.0
// A ring's slow paths: making it, reading the peer's index, and resizing.
#include "hw/rxe/ring.h"

namespace softhca::rxe {
namespace {

// A resize copies this much for each hold of the lock, which keeps interrupts off.
constexpr u32 kMoveBytes = 64 * 1024;

void copy_slot(const SharedView& to, const SharedView& from)
{
    using Line = std::array<u8, 64>;
    for (size_t offset = 0; offset < from.size(); offset += sizeof(Line))
        to.put(offset, from.snapshot<Line>(offset));
}

}  // namespace

Result<Ring> Ring::create(env_context* owner, u32 entries, size_t entry_bytes)
{
    const size_t slots = std::bit_ceil(size_t{entries} + 1);
    const size_t stride = std::bit_ceil(max(entry_bytes, 64));
    auto memory = TRY_GET(SharedMemory::create(owner, abi::kSlotsOffset + slots * stride));

    Ring ring;
    ring.memory_ = std::move(memory);
    ring.mask_ = static_cast<u32>(slots - 1);
    ring.log2_stride_ = static_cast<u32>(std::countr_zero(stride));
    ring.memory_.put(0, abi::Geometry{ring.log2_stride_, ring.mask_});
    return ring;
}

// An index outside the ring leaves no room, which for a CQ is an overflow.
bool Ring::find_room()
{
    const u32 index = memory_.load_acquire<u32>(abi::kConsumerOffset);
    if (index > mask_)
        return false;
    room_end_ = produced_ + ((index - produced_ - 1) & mask_);
    return room_end_ != produced_;
}

Fetched Ring::find_entries()
{
    const u32 index = memory_.load_acquire<u32>(abi::kProducerOffset);
    const u32 posted = (index - released_) & mask_;
    // An index that falls back among the entries we hold would have us take more than the ring's capacity.
    if (index > mask_ || posted < taken_ - released_) [[unlikely]]
        return Fetched::kCorrupt;
    ready_end_ = released_ + posted;
    return taken_ != ready_end_ ? Fetched::kRequest : Fetched::kNothing;
}

void Ring::discard()
{
    released_ = ready_end_ = taken_ += untaken();
    memory_.store_release(abi::kConsumerOffset, released_ & mask_);
}

void Ring::restart(u32 first, u32 end)
{
    released_ = taken_ = ready_end_ = first;
    produced_ = room_end_ = end;
    memory_.store_release(abi::kConsumerOffset, first & mask_);
    memory_.store_release(abi::kProducerOffset, end & mask_);
}

// An entry has the same count in both rings. So traffic, or even another resize, can go on while the lock is dropped.
Errno Ring::move_to(Ring& fresh, u32 most, End device, SpinLock& lock)
{
    u32 next = 0;
    for (bool started = false;; started = true) {
        Guard guard{lock};
        const u32 waiting = device == End::kProducer ? unconsumed() : untaken();
        if (waiting > most)
            return Errno::kInvalid;
        const u32 first = device == End::kProducer ? produced_ - waiting : taken_;
        const u32 end = first + waiting;
        if (!started || static_cast<s32>(next - first) < 0)
            next = first;

        const auto behind = static_cast<s32>(end - next);
        const auto batch = static_cast<s32>(kMoveBytes >> log2_stride_);
        for (s32 left = min(behind, batch); left > 0; --left, ++next)
            copy_slot(fresh.slot(next), slot(next));
        if (behind <= batch) {
            fresh.restart(first, end);
            std::swap(*this, fresh);
            return Errno::kOk;
        }
    }
}

}  // namespace softhca::rxe
