// SPDX-License-Identifier: GPL-2.0
// Looks at the memory that a QP's requests name. It brings in no page and fails no request, and it sees only what the
// QP itself may read.
#pragma once

#include <optional>

#include "core/memory/key_table.h"

namespace softhca::strict {

// Whether the process has lost a page of `range`, which lies in the region, since that was pinned.
bool is_stale(const Region& region, const Sge& range);

// For a run.
class Buffers {
public:
    // Of a longer buffer, the first and the last half of this much are summed.
    static constexpr u32 kMostSummed = 4 << 20;

    Buffers(const KeyTable& keys, PdNumber pd) : keys_(keys), pd_(pd) {}

    // A checksum, unless some of the memory cannot be read now.
    std::optional<u64> sum(std::span<const Sge> sges) const;
    // The first address of `ours` that is in `theirs` too.
    std::optional<u64> overlap(std::span<const Sge> ours, std::span<const Sge> theirs) const;
    const Sge* find_stale(std::span<const Sge> sges) const;

private:
    template <typename Visit>
    bool for_each_piece(const Sge& range, Visit visit) const;
    const u8* locate(u64 address, u32 key) const;

    const KeyTable& keys_;
    const PdNumber pd_;
};

}  // namespace softhca::strict
