// SPDX-License-Identifier: GPL-2.0
// A device's keys, and every change to what they open.
#pragma once

#include "core/api.h"
#include "core/base/directory.h"
#include "core/base/lock.h"
#include "core/memory/region.h"

namespace softhca {

// Whether a region may be registered with these rights.
Errno check_access(u32 access);

// Keys are drawn at random. All but hold() may wait for a region's holders, so their caller holds none itself.
class KeyTable : Immovable {
public:
    KeyTable(const hca_limits& limits, u32 index_end) : limits_(limits), index_end_(index_end) {}
    ~KeyTable();

    // The open region that has this key, held; or null. Takes no lock.
    Region* hold(u32 key) const;

    // ---- Verbs. create() may sleep ----

    // The region starts closed.
    Result<Region*> create(RegionKind kind, PdNumber pd, PageLists* page_lists = nullptr);
    // Opens a fixed region, or changes one.
    Errno assign(Region& region, PdNumber pd, u32 access, const Mapping& mapping);
    Errno destroy(Region& region);
    void count(hca_census& census);

    // ---- Work requests; false means that nothing has changed ----

    [[nodiscard]] bool fast_register(const Accessor& accessor, const hca_work& work);
    [[nodiscard]] bool bind(const Accessor& accessor, const hca_work& work);
    [[nodiscard]] bool invalidate(const Accessor& accessor, u32 key);

private:
    static constexpr u32 kSlots = 1U << 18;

    struct Quota {
        u32& used;
        u32 most;
    };
    Quota quota_of(RegionKind kind);
    Region* take_spare();
    void retire(Region& region);
    Result<u32> place(Region& region);
    Region* find_for_change(const Accessor& accessor, u32 key) const;

    const hca_limits& limits_;
    const u32 index_end_;
    Directory<Region, kSlots> directory_;

    SpinLock lock_{ENV_LOCK_TABLE};
    Region* spares_ = nullptr;
    u32 regions_ = 0;
    u32 windows_ = 0;
};

}  // namespace softhca
