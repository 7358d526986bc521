// SPDX-License-Identifier: GPL-2.0
// The ring of slots under every T4 work queue, and the cursors with which its two ends walk it.
#pragma once

#include "core/base/shared_memory.h"
#include "core/queue/format.h"
#include "uapi/t4_ring.h"

namespace softhca::t4 {

// Arithmetic on the indices of a ring whose size need not be a power of two.
class Circle {
public:
    Circle() = default;
    constexpr explicit Circle(u32 size) : size_(size) {}

    constexpr u32 size() const { return size_; }
    // `steps` is at most one lap.
    constexpr u32 after(u32 index, u32 steps = 1) const { return index + steps - (index + steps < size_ ? 0 : size_); }
    constexpr u32 distance(u32 from, u32 to) const { return to - from + (to >= from ? 0 : size_); }

private:
    u32 size_ = 0;
};

// A first-in, first-out queue. Its user makes sure that there is room, or an item.
template <typename T>
class Backlog {
public:
    Errno allocate(u32 capacity) { return items_.allocate(capacity); }
    u32 size() const { return size_; }
    u32 capacity() const { return items_.size(); }

    T& push() { return items_[Circle{capacity()}.after(oldest_, size_++)]; }

    // The item stays until the next push.
    const T& pop()
    {
        --size_;
        return items_[std::exchange(oldest_, Circle{capacity()}.after(oldest_))];
    }

private:
    Array<T> items_;
    u32 oldest_ = 0;
    u32 size_ = 0;
};

// A private copy of one WQE.
struct Wqe {
    template <typename T>
    T get(size_t offset = 0) const
    {
        return load_unaligned<T>(&bytes[offset]);
    }

    template <typename T>
    void set(const T& value, size_t offset = 0)
    {
        store_unaligned(&bytes[offset], value);
    }

    abi::WqeHeader header() const { return get<abi::WqeHeader>(); }
    u32 size() const { return header().units * abi::kUnitBytes; }
    u32 slots() const { return divide_up(size(), abi::kSlotBytes); }

    alignas(u64) u8 bytes[abi::kSendSlots * abi::kSlotBytes];
};

// Where the next WQE starts, and the index of its request.
struct Cursor {
    u32 slot = 0;
    u32 index = 0;
};

class WorkRing {
public:
    // Holds `requests`, of at most `wqe_slots` each.
    static Result<WorkRing> create(env_context* owner, u32 requests, u32 wqe_slots);

    Circle entries() const { return entries_; }
    Circle slots() const { return slots_; }
    const SharedMemory& memory() const { return memory_; }
    SharedView status() const { return memory_.part(size_t{slots_.size()} * abi::kSlotBytes, sizeof(abi::Status)); }

    // Copies out the WQE at `cursor` and steps past it. It must lie within the `posted` slots that follow.
    Fetched take(Cursor& cursor, u64 posted, Wqe& wqe) const;
    // Copies a WQE in, under the index at `cursor`, and steps past it. The caller knows that there is room.
    void put(Cursor& cursor, Wqe& wqe) const;

private:
    SharedMemory memory_;
    Circle entries_;
    Circle slots_;
    u32 wqe_slots_ = 0;
};

// The device's end of a send or receive queue. A doorbell tells it how many more slots have been filled.
class DoorbellReader {
public:
    explicit DoorbellReader(const WorkRing& ring) : ring_(ring) {}

    // Any context. False if the ring cannot hold that many.
    bool ring_doorbell(u32 slots);
    bool has_work() const { return posted() != 0; }
    // An estimate of how many are posted, which supposes that each is as long as the last one taken.
    u32 requests() const { return divide_up<u64>(min<u64>(posted(), ring_.slots().size()), last_slots_); }
    Cursor cursor() const { return cursor_; }

    // A WQE that does not carry its own index is corrupt: the host would take its completion for another's.
    Fetched take(Wqe& wqe);
    // Forgets what is posted, and starts again at request 0.
    enum class From : bool { kFirstSlot, kNextFreeSlot };
    void restart(From from);

private:
    u64 posted() const { return rung_.load() - taken_.load(std::memory_order_relaxed); }

    const WorkRing& ring_;
    Cursor cursor_;
    u32 last_slots_ = 1;
    std::atomic<u64> rung_ = 0;
    std::atomic<u64> taken_ = 0;
};

}  // namespace softhca::t4
