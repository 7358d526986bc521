// SPDX-License-Identifier: GPL-2.0
// Memory that a test registers, laid out so that a stray access is noticed.
#pragma once

#include "kunit/host/sim/basics.h"

namespace sim {

constexpr u32 kPageShift = 12;
constexpr u32 kPageBytes = 1U << kPageShift;
constexpr size_t kToEnd = ~size_t{0};

enum class Layout {
    kScattered,   // Each page is an allocation of its own, and the address means nothing to the CPU.
    kContiguous,  // The address is real: it serves for inline data, the DMA region and a provider's own rings.
    kAliased,     // Scattered, with a few pages repeated, so that it can be huge.
};

// It starts out with random contents. The rest of its first and last pages must never change.
class Memory : Pinned {
public:
    static constexpr size_t kAliasedPages = 61;

    Memory(size_t size, Layout layout, u32 page_offset, u64 virtual_base, Random& random);
    ~Memory();

    u64 address() const { return base_ + page_offset_; }
    size_t size() const { return size_; }
    // Null unless it is contiguous.
    u8* data() const;
    // The page that holds `address`, or null.
    u8* page_at(u64 address) const;
    // Gives that page a new place, if the memory is scattered.
    void move_page(u64 address);

    Bytes bytes(size_t offset = 0, size_t length = kToEnd) const;
    void store(size_t offset, std::span<const u8> bytes);
    u64 word(size_t offset = 0) const;
    void set_word(size_t offset, u64 value);

    bool margins_are_guarded = true;  // Whether the rest of its first and last pages must stay as it is.
    std::vector<u64> unmapped;        // An address in each page that its process has lost, though it is still pinned.

private:
    size_t page_count() const { return (page_offset_ + size_ + kPageBytes - 1) / kPageBytes; }
    std::span<u8> piece(size_t offset, size_t most) const;
    std::array<std::span<u8>, 2> margins() const;

    std::vector<u8*> blocks_;
    size_t size_;
    Layout layout_;
    u32 page_offset_;
    u64 base_;
};

}  // namespace sim
