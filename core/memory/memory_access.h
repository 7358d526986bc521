// SPDX-License-Identifier: GPL-2.0
// One run's way to registered memory. Every byte that the protocol reads or writes is checked here.
#pragma once

#include "core/memory/key_table.h"
#include "core/memory/page_fault.h"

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

// Whether some bytes are the last of their message.
enum class Ending : bool { kNo, kYes };

// Holds the regions that it has met until the run ends, so that a train costs one lookup. Between runs the protocol
// keeps keys, never pointers, and so notices a deregistration at its next packet.
class MemoryAccess : Immovable {
public:
    // `refusal` is told why, whenever a key is refused.
    MemoryAccess(KeyTable& keys, u64 qp_serial, KeyRefusal& refusal, Paging& paging, Instant now)
        : keys_(keys), qp_serial_(qp_serial), refusal_(refusal), paging_(paging), now_(now)
    {
    }
    ~MemoryAccess() { release_all(); }

    // The region that grants `rights` to all of `sge`, or null. It stays held until the next call at least.
    const Region* find(const Sge& sge, PdNumber pd, u32 rights)
    {
        const Region* region = granting(Key{sge.key}, pd, rights);
        if (region == nullptr || !region->mapping.covers(sge.address, sge.length)) [[unlikely]]
            return refuse(sge, pd, rights);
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
    Reached write(const Buffer& buffer, u32 offset, std::span<const u8> data, Ending ending = Ending::kNo);
    // Whether using a range now would have to wait for a page, which is then on its way. Its keys have been checked.
    bool lacks_page(const Buffer& buffer, u32 offset, u32 bytes)
    {
        return paging_.in_use && look_for_pages(buffer, offset, bytes) == Reached::kAbsent;
    }
    // Whether a page is absent and not on its way, for lack of memory.
    bool starved() const { return starved_; }

    // For changing what a key opens, which our own holds would prevent.
    KeyTable& keys_unheld()
    {
        release_all();
        return keys_;
    }

private:
    const Region* granting(Key key, PdNumber pd, u32 rights)
    {
        const Region* region = latest_ != nullptr && latest_->key == key ? latest_ : hold(key);
        return region != nullptr && region->grants({pd, qp_serial_}, rights) ? region : nullptr;
    }

    std::nullptr_t refuse(const Sge& sge, PdNumber pd, u32 rights);
    Reached miss(const Mapping& mapping, const Sge& wanted, Intent intent);
    Reached look_for_pages(const Buffer& buffer, u32 offset, u32 bytes);
    const Region* hold(Key key);
    void release_all();

    KeyTable& keys_;
    u64 qp_serial_;
    KeyRefusal& refusal_;
    Paging& paging_;
    Instant now_;
    Region* latest_ = nullptr;
    u32 count_ = 0;
    bool starved_ = false;
    std::array<Region*, 4> held_{};
    std::array<u8, 4> sides_{};  // On which each one's mirror was entered, if it has one.
};

}  // namespace softhca
