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

// Why a key did not open a range, or could not be changed.
struct KeyRefusal {
    const char* check = "";
    Sge wanted{};
    u64 region_address = 0;  // These two are zero unless the range was at fault.
    u64 region_bytes = 0;
};

// How a work request's change to a key went.
enum class [[nodiscard]] KeyChange : u8{
    kDone, kRefused,
    kInUse,  // The region is closed, but another run is still using it. Ask again later to finish.
};

// Keys are drawn at random. A change to a region cannot finish while it is in use, so the caller has no reference.
class KeyTable : Immovable {
public:
    KeyTable(const hca_limits& limits, u32 index_end, bool watches_pages)
        : limits_(limits), index_end_(index_end), watches_pages_(watches_pages)
    {
    }
    ~KeyTable();

    // Whether pinned pages are to have an env_watch.
    bool watches_pages() const { return watches_pages_; }

    // A reference to the open region that has this key, or null. Takes no lock.
    Region* acquire(Key key) const;
    // Which check keeps `accessor` from `rights` over `wanted`.
    KeyRefusal explain(const Accessor& accessor, const Sge& wanted, u32 rights);

    // ---- Verbs, which may sleep ----

    // The region starts closed.
    Result<Region*> create(RegionKind kind, PdNumber pd, bool for_kernel, PageLists* page_lists);
    // Opens a fixed region, or changes one.
    Errno assign(Region& region, PdNumber pd, u32 access, const Mapping& mapping);
    Errno destroy(Region& region);
    void count(hca_census& census);

    // ---- Work requests, which never wait ----

    KeyChange fast_register(const Accessor& accessor, const hca_work& work, KeyRefusal& why);
    KeyChange bind(const Accessor& accessor, const hca_work& work, KeyRefusal& why);
    KeyChange invalidate(const Accessor& accessor, Key key, KeyRefusal& why);

private:
    static constexpr u32 kSlots = 1U << 18;

    struct Quota {
        u32& used;
        u32 most;
    };
    Quota quota_of(RegionKind kind);
    Region* take_spare();
    void retire(Region& region);
    Result<Key> place(Region& region, bool from_reserve);
    template <typename Change>
    Errno change_when_unused(Region& region, Change change);
    Region* find_for_change(const Accessor& accessor, Key key, KeyRefusal& why) const;

    const hca_limits& limits_;
    const u32 index_end_;
    const bool watches_pages_;
    Directory<Region, kSlots> directory_;

    SpinLock lock_{ENV_LOCK_TABLE};
    Region* spares_ = nullptr;
    u32 regions_ = 0;
    u32 windows_ = 0;
};

}  // namespace softhca
