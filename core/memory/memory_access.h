// SPDX-License-Identifier: GPL-2.0
// One run's way to registered memory. Every byte that the protocol reads or writes is checked here.
#pragma once

#include "core/memory/key_table.h"

namespace softhca {

// A message's place in memory, and the right by which it is reached.
struct Buffer {
    std::span<const Sge> sges;
    PdNumber pd;
    u32 rights;
};

// Holds the regions that it has met until the run ends, so that a train costs one lookup. Between runs the protocol
// keeps keys, never pointers, and so notices a deregistration at its next packet.
class MemoryAccess : Immovable {
public:
    // `refusal` is told why, whenever a key is refused.
    MemoryAccess(KeyTable& keys, u64 qp_serial, KeyRefusal& refusal)
        : keys_(keys), qp_serial_(qp_serial), refusal_(refusal)
    {
    }
    ~MemoryAccess() { release_all(); }

    // The region that grants `rights` to all of `sge`, or null. It stays held until the next call at least.
    const Region* find(const Sge& sge, PdNumber pd, u32 rights)
    {
        const Region* region = granting(Key{sge.key}, pd, rights);
        return region != nullptr && region->mapping.covers(sge.address, sge.length) ? region : refuse(sge, pd, rights);
    }

    const Region* find_key(Key key, PdNumber pd, u32 rights)
    {
        const Region* region = granting(key, pd, rights);
        return region != nullptr ? region : refuse({.key = static_cast<u32>(key)}, pd, rights);
    }

    [[nodiscard]] bool check(const Buffer& buffer);

    // Calls `visit` on each contiguous piece of a range, until it is done or meets an SGE that is refused.
    template <typename Visit>
    [[nodiscard]] bool for_each_piece(const Buffer& buffer, u32 offset, u32 bytes, Visit visit)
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
                return false;
            while (bytes != 0 && offset < sge.length) {
                const std::span<u8> piece =
                    region->mapping.piece(sge.address + offset, min(bytes, sge.length - offset));
                visit(piece);
                offset += piece.size();
                bytes -= piece.size();
            }
            offset = 0;
        }
        return bytes == 0;
    }

    [[nodiscard]] bool write(const Buffer& buffer, u32 offset, std::span<const u8> data);
    // For the end of a message, on which applications poll: the last byte shows only after all that came before.
    [[nodiscard]] bool write_last(const Buffer& buffer, u32 offset, std::span<const u8> data);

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

    [[gnu::cold]] std::nullptr_t refuse(const Sge& sge, PdNumber pd, u32 rights);
    const Region* hold(Key key);
    void release_all();

    KeyTable& keys_;
    u64 qp_serial_;
    KeyRefusal& refusal_;
    Region* latest_ = nullptr;
    u32 count_ = 0;
    std::array<Region*, 4> held_{};
};

}  // namespace softhca
