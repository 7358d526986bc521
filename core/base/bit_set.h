// SPDX-License-Identifier: GPL-2.0
// A set of numbers, which are taken modulo `kSize`.
#pragma once

#include "core/base/types.h"

namespace softhca {

template <u32 kSize>
struct BitSet {
    static constexpr u32 kWords = kSize / 64;

    bool has(u32 index) const { return (words[index / 64 % kWords] >> index % 64 & 1) != 0; }
    void add(u32 index) { words[index / 64 % kWords] |= u64{1} << index % 64; }
    void remove(u32 index) { words[index / 64 % kWords] &= ~(u64{1} << index % 64); }
    bool empty() const { return next(0) == kSize; }

    // Bit `i` says whether it has `first + i`.
    u64 word_from(u32 first) const
    {
        const u64 low = words[first / 64 % kWords] >> first % 64;
        return first % 64 == 0 ? low : low | words[(first / 64 + 1) % kWords] << (64 - first % 64);
    }

    // Returns how many that took out.
    u32 remove_all(const BitSet& others)
    {
        u32 removed = 0;
        for (u32 i = 0; i < kWords; ++i) {
            removed += count_bits(words[i] & others.words[i]);
            words[i] &= ~others.words[i];
        }
        return removed;
    }

    // The first member from `index` on, or kSize.
    u32 next(u32 index) const
    {
        for (; index < kSize; index = (index | 63) + 1) {
            if (const u64 rest = words[index / 64] >> index % 64; rest != 0)
                return index + std::countr_zero(rest);
        }
        return kSize;
    }

    // std::popcount would call libgcc, which a module does not have.
    static u32 count_bits(u64 word)
    {
        word -= word >> 1 & 0x5555'5555'5555'5555;
        word = (word & 0x3333'3333'3333'3333) + (word >> 2 & 0x3333'3333'3333'3333);
        return ((word + (word >> 4)) & 0x0f0f'0f0f'0f0f'0f0f) * 0x0101'0101'0101'0101 >> 56;
    }

    std::array<u64, kWords> words{};
};

}  // namespace softhca
