// SPDX-License-Identifier: GPL-2.0
// On a lossy path most packets are held for a moment, so slots are used again while losses keep coming.
#include "core/roce/rc/held_packets.h"

namespace softhca::roce::rc {
namespace {

constexpr Nanoseconds kPacketLife = 1000 * kMillisecond;
constexpr Nanoseconds kSpareLife = 100 * kMillisecond;
constexpr u32 kMostSpares = 512;
// What an allocator takes for each.
constexpr u32 kSlotBytes = 128;
constexpr u32 kIndexBytes = 4096;

}  // namespace

HeldPackets::Added HeldPackets::add(Psn awaited, Psn psn, u32 psns, const Packet& packet)
{
    if (covers(psn))
        return Added::kAlready;
    const bool fits = psn - awaited + psns <= psn_span(connection_.mtu()) && packet.payload.size() <= connection_.mtu();
    Slot* slot = fits && (index_ || make_index()) ? make_slot() : nullptr;
    if (!expiry_.running() || (slot != nullptr && empty()))
        expiry_.start(kPacketLife);
    if (slot == nullptr) {
        monitor_.count(hca_rx_drop_hold_full);
        return Added::kNoRoom;
    }

    slot->psn = psn;
    slot->packet = packet;
    slot->packet.payload = slot->payload.span().first(packet.payload.size());
    if (!packet.payload.empty())
        copy_bytes(slot->payload.data(), packet.payload.data(), packet.payload.size());
    slot->next = std::exchange(index_->chains[psn.count() % index_->chains.size()], slot);

    if (count_++ == 0)
        begin_ = end_ = awaited;
    end_ = max(end_, psn + psns);
    for (u32 i = 0; i < psns; ++i)
        index_->covered.add(psn.count() + i);
    monitor_.count(hca_rx_held_packets);
    return Added::kYes;
}

bool HeldPackets::make_index()
{
    static_assert(sizeof(Index) <= kIndexBytes && sizeof(Slot) <= kSlotBytes);
    if (!path_.peer().charge_held(kIndexBytes))
        return false;
    index_ = make<Index, Sleep::kForbidden>().take();
    if (!index_)
        path_.peer().uncharge_held(kIndexBytes);
    return bool{index_};
}

HeldPackets::Slot* HeldPackets::make_slot()
{
    if (spares_ != nullptr) {
        --spare_count_;
        return std::exchange(spares_, spares_->next);
    }
    if (!path_.peer().charge_held(kSlotBytes + connection_.mtu()))
        return nullptr;
    Slot* slot = make<Slot, Sleep::kForbidden>().take().release();
    if (slot != nullptr && slot->payload.allocate(connection_.mtu(), Sleep::kForbidden) == Errno::kOk)
        return slot;
    free_slot(slot);
    return nullptr;
}

void HeldPackets::free_slot(Slot* slot)
{
    delete slot;
    path_.peer().uncharge_held(kSlotBytes + connection_.mtu());
}

HeldPackets::Slot** HeldPackets::link_to(Psn psn) const
{
    Slot** link = &index_->chains[psn.count() % index_->chains.size()];
    while (*link != nullptr && (*link)->psn != psn)
        link = &(*link)->next;
    return link;
}

const Packet* HeldPackets::at(Psn psn) const
{
    const Slot* slot = covers(psn) ? *link_to(psn) : nullptr;
    return slot != nullptr ? &slot->packet : nullptr;
}

u64 HeldPackets::word_from(Psn first) const
{
    const u64 word = index_->covered.word_from(first.count());
    return end_ - first >= 64 ? word : word & ((u64{1} << (end_ - first)) - 1);
}

void HeldPackets::drop_before(Psn psn)
{
    if (empty() || !(begin_ < psn))
        return;
    for (; begin_ < end_ && (begin_ < psn || empty()); begin_ += 1) {
        index_->covered.remove(begin_.count());
        Slot** link = link_to(begin_);
        if (*link == nullptr)
            continue;
        Slot* slot = std::exchange(*link, (*link)->next);
        --count_;
        if (spare_count_ == kMostSpares) {
            free_slot(slot);
        } else {
            slot->next = std::exchange(spares_, slot);
            ++spare_count_;
        }
    }
    expiry_.start(empty() ? kSpareLife : kPacketLife);
}

void HeldPackets::release()
{
    drop_before(end_);
    for (; spare_count_ != 0; --spare_count_)
        free_slot(std::exchange(spares_, spares_->next));
    if (std::exchange(index_, {}))
        path_.peer().uncharge_held(kIndexBytes);
    expiry_.stop();
}

}  // namespace softhca::roce::rc
