// SPDX-License-Identifier: GPL-2.0
// The circular buffer under every rxe queue, with both of its ends.
#pragma once

#include "core/base/shared_memory.h"
#include "core/queue/format.h"
#include "uapi/rxe_ring.h"

namespace softhca::rxe {

// The device is at one end. The other is a process, or our host half; the two ends need no common lock. Each counts
// entries privately, publishes its count as an index, and reads its peer's index only when the last reading is used up.
class Ring {
public:
    enum class End : u8 { kProducer, kConsumer };

    // Holds at least `entries`, each of at least `entry_bytes`.
    static Result<Ring> create(env_context* owner, u32 entries, size_t entry_bytes);

    // One slot stays empty, to tell a full ring from an empty one.
    u32 capacity() const { return mask_; }
    u32 stride() const { return 1U << log2_stride_; }
    abi::Mapping mapping() const { return {memory_.mmap_offset(), static_cast<u32>(memory_.size()), 0}; }

    // ---- The producer: has_room(), fill vacant_slot(), then produce() ----

    bool has_room() { return produced_ != room_end_ || find_room(); }
    SharedView vacant_slot() const { return slot(produced_); }
    void produce() { memory_.store_release(abi::kProducerOffset, ++produced_ & mask_); }
    // Entries that the consumer has not released.
    u32 unconsumed() const { return (produced_ - memory_.load_acquire<u32>(abi::kConsumerOffset)) & mask_; }

    // ---- The consumer: look(), copy from take(), and then or later release(), in the same order ----

    Fetched look() { return taken_ != ready_end_ ? Fetched::kRequest : find_entries(); }
    SharedView take() { return slot(taken_++); }
    void release() { memory_.store_release(abi::kConsumerOffset, ++released_ & mask_); }
    // Entries that take() has not reached.
    u32 untaken() const { return (memory_.load_acquire<u32>(abi::kProducerOffset) - taken_) & mask_; }
    // Skips and releases all that was produced.
    void discard();

    // Moves the entries to `fresh` and trades places with it, unless there are more than `most`. It takes `lock`,
    // which guards both ends, and may sleep. The consumer must be one that releases each entry as it takes it.
    Errno move_to(Ring& fresh, u32 most, End device, SpinLock& lock);

private:
    SharedView slot(u32 count) const
    {
        return memory_.part(abi::kSlotsOffset + (size_t{count & mask_} << log2_stride_), stride());
    }

    bool find_room();
    Fetched find_entries();
    void restart(u32 first, u32 end);

    SharedMemory memory_;
    u32 mask_ = 0;
    u32 log2_stride_ = 0;

    // These count without wrapping at the ring's end.
    u32 produced_ = 0;
    u32 room_end_ = 0;
    u32 released_ = 0;
    u32 taken_ = 0;
    u32 ready_end_ = 0;
};

}  // namespace softhca::rxe
