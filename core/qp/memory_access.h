// SPDX-License-Identifier: GPL-2.0
// A QP's way to registered memory. Every byte that a transport reads or writes is checked here.
#pragma once

#include "core/memory/key_table.h"
#include "core/memory/page_fault.h"
#include "core/qp/budget.h"
#include "core/qp/monitor.h"
#include "core/qp/timers.h"

namespace softhca {

// A message's place in memory, and the right by which it is reached.
struct Buffer {
    std::span<const Sge> sges;
    PdNumber pd;
    u32 rights;

    Intent intent() const { return Intent{(rights & (HCA_LOCAL_WRITE | HCA_REMOTE_WRITE | HCA_REMOTE_ATOMIC)) != 0}; }
};

enum class [[nodiscard]] Reached : u8{
    kYes, kRefused,
    kAbsent,  // A page of an on-demand region is on its way, and the QP will run again when it has come.
};

// What became of bytes that have arrived. If a page is absent they are *parked*: the transport leaves them, and all
// that came after them, where they are, and the QP runs again when the page has come. Its patience is limited, since a
// page may never come and the peer must hear something. After that they are dropped, as if they had been lost.
enum class [[nodiscard]] Placed : u8{kYes, kRefused, kParked, kDropped};

// Whether some bytes are the last of their message.
enum class Ending : bool { kNo, kYes };

// Keeps references to the regions that it has met until the run ends, so that a train costs one lookup. Between runs
// a transport keeps keys, never pointers, and so notices a deregistration at its next packet.
class MemoryAccess : Immovable {
public:
    MemoryAccess(KeyTable& keys, env_qp* owner, u64 qp_serial, Timers& timers, Budget& budget)
        : keys_(keys), owner_(owner), qp_serial_(qp_serial), timers_(timers), budget_(budget)
    {
    }

    // The region that grants `rights` to all of `sge`, or null. It lasts until the next call at least.
    const Region* find(const Sge& sge, PdNumber pd, u32 rights)
    {
        const Region* region = granting(Key{sge.key}, pd, rights);
        if (region == nullptr || !region->mapping.covers(sge.address, sge.length)) [[unlikely]]
            return refuse(sge, pd, rights);
        if (region->mapping.watch != nullptr) [[unlikely]]
            show_checker(*region, sge, rights);
        return region;
    }

    const Region* find_key(Key key, PdNumber pd, u32 rights)
    {
        const Region* region = granting(key, pd, rights);
        return region != nullptr ? region : refuse({.key = static_cast<u32>(key)}, pd, rights);
    }

    [[nodiscard]] bool check(const Buffer& buffer);

    // Calls `visit` on each contiguous piece of a range, until it is done or meets an SGE or a page that it cannot
    // have. A fault brings in the rest of the SGE too, unless the range `ends` its message.
    template <typename Visit>
    Reached for_each_piece(const Buffer& buffer, u32 offset, u32 bytes, Visit visit, bool ends = false)
    {
        for (const Sge& sge : buffer.sges) {
            if (bytes == 0)
                break;
            if (offset >= sge.length) {
                offset -= sge.length;
                continue;
            }
            const Region* region = find(sge, buffer.pd, buffer.rights);
            if (region == nullptr)
                return Reached::kRefused;
            const Mapping& mapping = region->mapping;
            while (bytes != 0 && offset < sge.length) {
                const u64 address = sge.address + offset;
                const u32 most = min(bytes, sge.length - offset);
                const u64 index = mapping.page_of(address);
                const bool pinned = mapping.mirror == nullptr;
                const u64 page = pinned ? mapping.pages[index] : mapping.mirror->find(index, buffer.intent());
                if (!pinned && page == 0) [[unlikely]]
                    return miss(mapping, {address, ends ? most : sge.length - offset, sge.key}, buffer.intent());
                const std::span<u8> piece = mapping.piece(page, address, most);
                visit(piece);
                offset += piece.size();
                bytes -= piece.size();
            }
            offset = 0;
        }
        return bytes == 0 ? Reached::kYes : Reached::kRefused;
    }

    // Applications poll memory. So a short message shows in ascending order, and of a long one the last word shows
    // last.
    Placed write(const Buffer& buffer, u32 offset, std::span<const u8> data, Ending ending = Ending::kNo);
    // For a write that was made through for_each_piece().
    Placed outcome_of(Reached reached) const
    {
        if (reached == Reached::kAbsent) [[unlikely]]
            return is_parked() ? Placed::kParked : Placed::kDropped;
        return reached == Reached::kYes ? Placed::kYes : Placed::kRefused;
    }

    // Binds, registers or invalidates, as a request in `pd` says. If another QP's run is using the region that cannot
    // finish, and the QP tries again later.
    KeyChange change_key(PdNumber pd, const hca_work& work);
    // Why a key was last refused.
    const KeyRefusal& last_refusal() const { return refusal_; }

    // ---- On-demand paging. What is read and what is written each have one fault, so that neither starves the other
    // ----

    // Whether the QP has ever met an on-demand region.
    bool uses_paging() const { return uses_paging_; }
    // Whether using a range now would have to wait for a page, which is then on its way. Its keys have been checked.
    bool lacks_page(const Buffer& buffer, u32 offset, u32 bytes)
    {
        return uses_paging_ && look_for_pages(buffer, offset, bytes) == Reached::kAbsent;
    }
    bool awaits_page(Intent intent) const { return fault(intent).pending(); }
    bool is_overdue(Intent intent) const { return awaits_page(intent) && timers_.now() >= end_of_patience(intent); }
    // Whether what has arrived must stay parked.
    bool is_parked() const { return awaits_page(Intent::kWrite) && !is_overdue(Intent::kWrite); }
    void set_patience(Nanoseconds patience) { patience_ = patience; }

private:
    friend class Qp;

    void begin_run(const Monitor& monitor);
    void end_run();
    void abandon_faults();
    bool awaits_page() const { return awaits_page(Intent::kRead) || awaits_page(Intent::kWrite); }

    const PageFault& fault(Intent intent) const { return faults_[intent == Intent::kWrite ? 1 : 0]; }
    PageFault& fault(Intent intent) { return faults_[intent == Intent::kWrite ? 1 : 0]; }
    Instant end_of_patience(Intent intent) const { return fault(intent).since() + patience_; }

    const Region* granting(Key key, PdNumber pd, u32 rights)
    {
        const Region* region = latest_ != nullptr && latest_->key == key ? latest_ : acquire(key);
        return region != nullptr && region->grants({pd, qp_serial_}, rights) ? region : nullptr;
    }

    std::nullptr_t refuse(const Sge& sge, PdNumber pd, u32 rights);
    void show_checker(const Region& region, const Sge& sge, u32 rights) const;
    Reached miss(const Mapping& mapping, const Sge& wanted, Intent intent);
    Reached look_for_pages(const Buffer& buffer, u32 offset, u32 bytes);
    const Region* acquire(Key key);
    void release_all();

    KeyTable& keys_;
    env_qp* const owner_;
    const u64 qp_serial_;
    Timers& timers_;
    Budget& budget_;
    Checker* checker_ = nullptr;

    Region* latest_ = nullptr;
    u32 count_ = 0;
    std::array<Region*, 4> in_use_{};
    std::array<u8, 4> sides_{};  // On which each one's mirror was entered, if it has one.
    KeyRefusal refusal_;

    bool uses_paging_ = false;
    Nanoseconds patience_ = 500 * kMillisecond;
    std::array<PageFault, 2> faults_;
};

}  // namespace softhca
