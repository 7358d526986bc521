// SPDX-License-Identifier: GPL-2.0
// A sparse array of pointers that can be read without a lock. It grows a page at a time and never shrinks.
#pragma once

#include <atomic>

#include "core/base/result.h"

namespace softhca {

// Indices are masked to `kSize`, so that an untrusted one is safe even under speculation.
template <typename T, u32 kSize>
class Directory : Immovable {
    static_assert(std::has_single_bit(kSize));

public:
    Directory() = default;

    ~Directory()
    {
        for (auto& leaf : leaves_)
            env_free(leaf.load());
    }

    T* find(u32 index) const
    {
        const Slot* leaf = leaves_[leaf_of(index)].load(std::memory_order_acquire);
        return leaf != nullptr ? leaf[index % kLeafSize].load(std::memory_order_acquire) : nullptr;
    }

    // Comes before the first store() to an index.
    Errno prepare(u32 index, Sleep sleep)
    {
        auto& leaf = leaves_[leaf_of(index)];
        if (leaf.load() != nullptr)
            return Errno::kOk;
        auto* fresh = static_cast<Slot*>(allocate(kLeafSize * sizeof(Slot), sleep));
        if (fresh == nullptr)
            return Errno::kNoMemory;
        if (Slot* none = nullptr; !leaf.compare_exchange_strong(none, fresh))
            env_free(fresh);
        return Errno::kOk;
    }

    void store(u32 index, T* item) { slot(index).store(item, std::memory_order_release); }

    bool store_if_vacant(u32 index, T* item)
    {
        T* none = nullptr;
        return slot(index).compare_exchange_strong(none, item);
    }

private:
    using Slot = std::atomic<T*>;
    static constexpr u32 kLeafSize = 512;

    static u32 leaf_of(u32 index) { return index % kSize / kLeafSize; }
    Slot& slot(u32 index) { return leaves_[leaf_of(index)].load()[index % kLeafSize]; }

    std::array<std::atomic<Slot*>, kSize / kLeafSize> leaves_{};
};

}  // namespace softhca
