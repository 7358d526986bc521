// SPDX-License-Identifier: GPL-2.0
// Publishes CQEs and answers arming.
#include "hw/irdma/completion_ring.h"

namespace softhca::irdma {
namespace {

size_t word_offset(SlotCursor place, size_t word)
{
    return place.index * sizeof(Slot) + word * sizeof(u64);
}

}  // namespace

CompletionRing::CompletionRing(const CqSpec& spec, SharedMemory memory, u32 slots)
    : CompletionQueue(spec.owner), memory_(std::move(memory)),
      shadow_(memory_.part(memory_.size() - abi::kShadowBytes, abi::kShadowBytes)), slots_(slots)
{
}

// A consumer index that makes no sense reads as a full ring.
u32 CompletionRing::count_unconsumed()
{
    const u64 consumer = little_endian(shadow_.load_acquire<u64>(abi::kConsumerOffset));
    if (consumer >= slots_)
        return slots_ - 1;
    return producer_.index - consumer + (consumer > producer_.index ? slots_ : 0);
}

void CompletionRing::write(SlotCursor place, const Slot& slot, u64 valid_bit) const
{
    memory_.write(word_offset(place, 0), slot.data(), abi::kHeaderWord * sizeof(u64));
    memory_.store_release(word_offset(place, abi::kHeaderWord), little_endian(slot[abi::kHeaderWord] | valid_bit));
}

Published CompletionRing::publish(const Cqe& cqe, WrLog* /*log*/)
{
    // The shadow area is in the consumer's cache, so it is read only when the last reading has been used up.
    if (known_free_ < cqe.slots())
        known_free_ = slots_ - 1 - count_unconsumed();
    if (known_free_ < cqe.slots())
        return Published::kOverflow;
    known_free_ -= cqe.slots();

    const SlotCursor place = std::exchange(producer_, producer_.next(slots_));
    if (cqe.extended()) {
        write(producer_, cqe.extension, producer_.valid_bit());
        producer_ = producer_.next(slots_);
    }
    write(place, cqe.entry, place.valid_bit());
    return Published::kEntry;
}

bool CompletionRing::is_consumed(SlotCursor place)
{
    return producer_.count - place.count > count_unconsumed();
}

std::optional<u32> CompletionRing::wqe_index_at(SlotCursor place) const
{
    if (producer_.count - place.count > slots_)
        return std::nullopt;
    return abi::cqe::kWqeIndex.of(read(place)[abi::kHeaderWord]);
}

bool CompletionRing::withdraw(SlotCursor place)
{
    if (is_consumed(place))
        return false;
    memory_.store_release<u64>(word_offset(place, 1), 0);
    return true;
}

void CompletionRing::hand_back(SlotCursor consumer) const
{
    shadow_.store_release(abi::kConsumerOffset, little_endian(consumer.index));
}

bool CompletionRing::take_arm(Notify entries)
{
    // The consumer arms and then polls, and we publish and then look here. One of us must see the other.
    std::atomic_thread_fence(std::memory_order_seq_cst);
    const u64 arming = little_endian(shadow_.load_acquire<u64>(abi::kArmOffset));
    if (!abi::kArmed.set_in(arming) || !(entries == Notify::kSolicited || abi::kArmedForAny.set_in(arming)))
        return CompletionQueue::take_arm(entries);
    shadow_.fetch_and(abi::kArmOffset, little_endian(~(abi::kArmed.mask() | abi::kArmedForAny.mask())));
    return true;
}

}  // namespace softhca::irdma
