// SPDX-License-Identifier: GPL-2.0
// Writes and reads CQEs. The exact status travels in the stamp's low byte, where the provider sees a time.
#include "hw/t4/cqe_ring.h"

namespace softhca::t4 {
namespace {

constexpr size_t kConsumerOffset = offsetof(abi::Status, consumer);

abi::Cqe pack(const Cqe& cqe)
{
    abi::Cqe packed{
        .header = cqe.qpn << abi::kQpnShift | u32{cqe.outcome.error} << abi::kErrorShift |
                  (cqe.from_send_queue ? abi::kFromSendQueue : 0) | cqe.opcode,
        .length = cqe.length,
        .key = cqe.key,
        .msn = cqe.msn,
        .immediate = cqe.immediate,
        .srq_entry = cqe.srq_entry,
    };
    if (cqe.from_send_queue)
        packed.send = {.index = static_cast<u16>(cqe.index)};
    return packed;
}

Cqe unpack(const abi::Cqe& packed, u64 stamp)
{
    const u32 header = packed.header;
    const bool from_send_queue = (header & abi::kFromSendQueue) != 0;
    return {
        .qpn = header >> abi::kQpnShift,
        .from_send_queue = from_send_queue,
        .opcode = static_cast<abi::Opcode>(header & abi::kOpcodeMask),
        .outcome = {static_cast<abi::Error>(header >> abi::kErrorShift & abi::kErrorMask), static_cast<u8>(stamp)},
        .length = packed.length,
        .key = packed.key,
        .index = from_send_queue ? packed.send.index : 0U,
        .msn = from_send_queue ? 0 : u32{packed.msn},
        .immediate = packed.immediate,
        .srq_entry = packed.srq_entry,
    };
}

}  // namespace

Result<CqeRing> CqeRing::create(env_context* owner, u32 capacity, u32 cqe_bytes)
{
    CqeRing ring;
    // One entry stays free: the provider takes any change to the one that it consumed last for an overflow.
    ring.entries_ = Circle{capacity + 1};
    ring.cqe_bytes_ = cqe_bytes;

    ring.memory_ = TRY_GET(SharedMemory::create(owner, size_t{ring.entries_.size()} * cqe_bytes + sizeof(abi::Status)));
    return ring;
}

bool CqeRing::produce(const Cqe& cqe)
{
    if (!has_room())
        return false;

    const SharedView vacant = entry(producer_);
    vacant.put(0, pack(cqe));
    vacant.store_release(stamp_offset(), reorder<std::endian::big>(producer_.generation | cqe.outcome.exact_status));
    step(producer_);
    return true;
}

bool CqeRing::consume(Cqe& cqe)
{
    const SharedView oldest = entry(consumer_);
    const u64 stamp = reorder<std::endian::big>(oldest.load_acquire<u64>(stamp_offset()));
    if ((stamp & abi::kGeneration) != consumer_.generation)
        return false;

    cqe = unpack(oldest.snapshot<abi::Cqe>(0), stamp);
    step(consumer_);
    status().store_release(kConsumerOffset, static_cast<u16>(consumer_.index));
    return true;
}

void CqeRing::step(End& end) const
{
    end.index = entries_.after(end.index);
    if (end.index == 0)
        end.generation ^= abi::kGeneration;
}

bool CqeRing::has_room()
{
    const u32 next = entries_.after(producer_.index);
    if (next != known_consumer_)
        return true;

    const u32 consumer = status().load_acquire<u16>(kConsumerOffset);
    if (consumer >= entries_.size())
        return false;
    known_consumer_ = consumer;
    return next != consumer;
}

}  // namespace softhca::t4
