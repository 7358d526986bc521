// SPDX-License-Identifier: GPL-2.0
// Grows and prunes a page table.
#include "core/memory/page_table.h"

namespace softhca {
namespace {

bool is_empty(const PageTable::Node& node)
{
    for (const std::atomic<u64>& slot : node.slots) {
        if (slot.load(std::memory_order_relaxed) != 0)
            return false;
    }
    return true;
}

}  // namespace

// The link lacks kPresent, so a find() takes it for an empty slot.
void PageTable::Pruned::add(Node* node)
{
    node->slots[0] = reinterpret_cast<u64>(std::exchange(first_, node));
}

PageTable::Pruned::~Pruned()
{
    while (first_ != nullptr)
        delete std::exchange(first_, node_of(first_->slots[0]));
}

PageTable::~PageTable()
{
    Pruned pruned;
    remove(0, (u64{1} << (levels_ * kLevelBits)) - 1, pruned);
}

bool PageTable::fill(u64 first, std::span<const u64> addresses, Intent intent, Owned<Node>& spare)
{
    std::atomic<u64>* slot = &root_;
    for (u32 level = levels_; level-- != 0; slot = &slot_in(*slot, first, level)) {
        if (*slot == 0 && !spare)
            return false;
        if (*slot == 0)
            *slot = reinterpret_cast<u64>(spare.release()) | kPresent;
    }
    for (const u64 address : addresses) {
        const u64 kept = (*slot & ~kFlags) == address ? *slot & kWritable : 0;
        *slot++ = address | flags_for(intent) | kept;
    }
    return true;
}

// Each round goes down as far as the tree does, clears what is there, and prunes on the way back.
bool PageTable::remove(u64 first, u64 last, Pruned& pruned)
{
    bool changed = false;
    while (first <= last) {
        std::array<std::atomic<u64>*, kMostLevels + 1> path{};  // Element N leads to a node of level N - 1.
        u32 depth = levels_;
        for (path[depth] = &root_; depth > 1 && *path[depth] != 0; --depth)
            path[depth - 1] = &slot_in(*path[depth], first, depth - 1);

        const u64 end = min(first | ((u64{1} << (depth * kLevelBits)) - 1), last) + 1;
        for (u64 page = first; *path[depth] != 0 && page != end; ++page)
            changed |= slot_in(*path[depth], page, 0).exchange(0) != 0;

        for (; depth <= levels_; ++depth) {
            if (*path[depth] == 0)
                continue;
            const bool has_more_to_visit = end <= last && end % (u64{1} << (depth * kLevelBits)) != 0;
            if (has_more_to_visit || !is_empty(*node_of(*path[depth])))
                break;
            pruned.add(node_of(path[depth]->exchange(0)));
            changed = true;
        }
        first = end;
    }
    return changed;
}

}  // namespace softhca
