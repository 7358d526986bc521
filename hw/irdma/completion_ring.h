// SPDX-License-Identifier: GPL-2.0
// The device half of a CQ: a ring of 32-byte slots, and the shadow area through which its consumer answers.
#pragma once

#include <optional>

#include "core/queue/format.h"
#include "hw/irdma/cqe.h"

namespace softhca::irdma {

class WrLog;

// A place in a ring of any size, which also counts the slots that came before it.
struct SlotCursor {
    u64 valid_bit() const { return abi::kValid(even_lap); }
    SlotCursor next(u32 slots) const
    {
        return index + 1 == slots ? SlotCursor{count + 1, 0, !even_lap} : SlotCursor{count + 1, index + 1, even_lap};
    }

    u64 count = 0;
    u32 index = 0;
    bool even_lap = true;
};

// Everything here is called with the lock held.
class CompletionRing : public CompletionQueue {
public:
    // Each entry may need an extension, and a ring is never full.
    static constexpr u32 slots_for(u32 entries) { return 2 * (entries + 1); }

    // `log` is the kernel consumer's record of the queue that the entry is for, and null for a process.
    virtual Published publish(const Cqe& cqe, WrLog* log);
    SlotCursor producer() const { return producer_; }

    // ---- Entries that were published at `place` ----

    bool is_consumed(SlotCursor place);
    // As the consumer left it, unless the slot has been used again.
    std::optional<u32> wqe_index_at(SlotCursor place) const;
    // Has the provider skip the entry, unless it is too late.
    bool withdraw(SlotCursor place);

protected:
    // The shadow area is at the end of `memory`.
    CompletionRing(const CqSpec& spec, SharedMemory memory, u32 slots);

    u32 slots() const { return slots_; }
    Slot read(SlotCursor place) const { return memory_.snapshot<Slot>(place.index * sizeof(Slot)); }
    void hand_back(SlotCursor consumer) const;

private:
    bool take_arm(Notify entries) final;
    u32 count_unconsumed();
    void write(SlotCursor place, const Slot& slot, u64 valid_bit) const;

    SharedMemory memory_;
    SharedView shadow_;
    u32 slots_;
    u32 known_free_ = 0;
    SlotCursor producer_;
};

}  // namespace softhca::irdma
