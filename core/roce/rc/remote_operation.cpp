// SPDX-License-Identifier: GPL-2.0
// Atomics are the processor's own, so they are atomic against other QPs, other devices and the application.
#include "core/roce/rc/responder.h"

namespace softhca::roce::rc {
namespace {

constexpr u8 kFlushToGlobalVisibility = 1;
constexpr u8 kFlushWholeRegion = 1;

}  // namespace

Verdict Responder::perform_atomic(const Packet& packet, u64& original)
{
    const Sge& remote = packet.remote;
    const u32 right = packet.opcode == kAtomicWrite ? HCA_REMOTE_WRITE : HCA_REMOTE_ATOMIC;
    const Verdict misaligned = Verdict::invalid("the peer's atomic was not on an aligned word");
    if (remote.length != sizeof(u64) || remote.address % sizeof(u64) != 0)
        return misaligned;
    if (const Verdict verdict = validator_.check(remote, right); !verdict.accepted())
        return verdict;
    u8* word = nullptr;
    const Reached reached = memory_.for_each_piece(validator_.buffer_at(remote, right), 0, 1,
                                                   [&](std::span<u8> first_byte) { word = first_byte.data(); });
    if (reached != Reached::kYes)
        return Verdict::of(memory_.outcome_of(reached));
    // A region's addresses need not be aligned as its memory is.
    if (reinterpret_cast<u64>(word) % sizeof(u64) != 0)
        return misaligned;

    const std::atomic_ref<u64> target{*reinterpret_cast<u64*>(word)};
    if (packet.opcode == kFetchAdd) {
        original = target.fetch_add(packet.swap_add);
    } else if (packet.opcode == kCompareSwap) {
        original = packet.compare;
        target.compare_exchange_strong(original, packet.swap_add);
    } else {
        target.store(load_unaligned<u64>(packet.payload.data()));
    }
    monitor_.count(hca_rx_atomic_requests);
    return {};
}

// No region is persistent, so making earlier writes visible is all that there is to do.
Verdict Responder::perform_flush(const Packet& packet)
{
    if (packet.flush_placement == 0 || packet.flush_selectivity > kFlushWholeRegion)
        return Verdict::invalid("the peer's FLUSH was malformed");
    const Sge range = packet.flush_selectivity == kFlushWholeRegion ? Sge{} : packet.remote;
    if (const Verdict verdict = validator_.check(range, HCA_FLUSH_GLOBAL); !verdict.accepted())
        return verdict;
    if (packet.flush_placement != kFlushToGlobalVisibility ||
        memory_.find_key(Key{packet.remote.key}, receives_.pd(), HCA_FLUSH_GLOBAL) == nullptr)
        return Verdict::denied();
    std::atomic_thread_fence(std::memory_order_seq_cst);
    return {};
}

Verdict Responder::perform(const Packet& packet, u64& original)
{
    if (packet.payload.size() != (packet.opcode == kAtomicWrite ? sizeof(u64) : 0))
        return Verdict::invalid("the peer's request had a payload of the wrong length");
    if (packet.opcode == kFlush)
        return perform_flush(packet);
    if (packet.opcode != kReadRequest)
        return perform_atomic(packet, original);
    const Verdict verdict = validator_.check(packet.remote, HCA_REMOTE_READ);
    if (verdict.accepted())
        monitor_.count(hca_rx_read_requests);
    return verdict;
}

}  // namespace softhca::roce::rc
