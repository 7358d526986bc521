// SPDX-License-Identifier: GPL-2.0
// The pages of an on-demand region that are present: a radix tree, which has nodes only where there are pages.
#pragma once

#include <atomic>

#include "core/base/owned.h"

namespace softhca {

enum class Intent : bool { kRead, kWrite };

// Any number may call find() while one changes the table.
class PageTable : Immovable {
public:
    static constexpr u32 kLevelBits = 9;
    static constexpr u64 kFanOut = 1 << kLevelBits;

    struct Node : Allocated {
        std::array<std::atomic<u64>, kFanOut> slots{};
    };

    // Nodes that have left the tree, and that a find() may still be reading. They are freed with this.
    class Pruned : Immovable {
    public:
        ~Pruned();
        void add(Node* node);

    private:
        Node* first_ = nullptr;
    };

    explicit PageTable(u64 pages) : levels_(max<u32>(divide_up<u32>(std::bit_width(pages - 1), kLevelBits), 1)) {}
    ~PageTable();

    // Where a page is, or zero if it is not present for that purpose.
    u64 find(u64 page, Intent intent) const
    {
        u64 entry = root_.load();
        for (u32 level = levels_; level-- != 0 && (entry & kPresent) != 0;)
            entry = slot_in(entry, page, level).load();
        const u64 wanted = flags_for(intent);
        return (entry & wanted) == wanted ? entry & ~kFlags : 0;
    }

    // Enters pages that lie in one leaf. False if it has used up `spare`, and needs another node to go on.
    [[nodiscard]] bool fill(u64 first, std::span<const u64> addresses, Intent intent, Owned<Node>& spare);
    // Returns whether anything has changed.
    bool remove(u64 first, u64 last, Pruned& pruned);

private:
    // An entry is the address of a node or a page, with these.
    static constexpr u64 kPresent = 1;
    static constexpr u64 kWritable = 2;
    static constexpr u64 kFlags = kPresent | kWritable;
    static constexpr u32 kMostLevels = divide_up(64U, kLevelBits);

    static u64 flags_for(Intent intent) { return intent == Intent::kWrite ? kFlags : kPresent; }
    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    static Node* node_of(u64 entry) { return reinterpret_cast<Node*>(entry & ~kFlags); }
    // Leaves are level 0.
    static std::atomic<u64>& slot_in(u64 entry, u64 page, u32 level)
    {
        return node_of(entry)->slots[(page >> (level * kLevelBits)) % kFanOut];
    }

    const u32 levels_;
    std::atomic<u64> root_ = 0;
};

}  // namespace softhca
