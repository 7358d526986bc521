// SPDX-License-Identifier: GPL-2.0
// The life of a key: creation, registration, binding, invalidation and destruction.
#include "core/memory/key_table.h"

#include "core/limits.h"

namespace softhca {
namespace {

constexpr u32 kWindowRights = HCA_REMOTE_WRITE | HCA_REMOTE_READ | HCA_REMOTE_ATOMIC;

// A peer may change only memory that its owner may.
bool writes_without_local_write(u32 remote_access, u32 region_access)
{
    return (remote_access & (HCA_REMOTE_WRITE | HCA_REMOTE_ATOMIC)) != 0 && (region_access & HCA_LOCAL_WRITE) == 0;
}

// The window is closed and has no holds. Until then its holders are using its parent's pages.
void unbind(Region& window)
{
    if (window.parent != nullptr)
        --std::exchange(window.parent, nullptr)->windows;
    window.bound_qp = 0;
}

bool may_bind(const Region& window, const hca_work& work)
{
    const u8 type = window.kind == RegionKind::kWindow1 ? 1 : 2;
    if (!window.is_window() || (work.bind.type != 0 && work.bind.type != type))
        return false;
    if (type == 1)
        return (work.bind.access & HCA_ZERO_BASED) == 0;
    return !window.is_open() && work.bind.length != 0;
}

bool may_carry_window(const Region& region, const hca_work& work)
{
    return region.is_open() && !region.is_window() && region.key == Key{work.bind.region_key} &&
           (region.access & HCA_MAY_BIND) != 0 && !writes_without_local_write(work.bind.access, region.access) &&
           region.mapping.covers(work.remote_address, work.bind.length);
}

}  // namespace

Errno check_access(u32 access)
{
    constexpr u32 kKnown =
        HCA_LOCAL_WRITE | kRemoteRights | HCA_MAY_BIND | HCA_ZERO_BASED | HCA_HUGE_PAGES | HCA_ACCESS_HINTS;
    if ((access & ~kKnown) != 0)
        return Errno::kNotSupported;
    return writes_without_local_write(access, access) ? Errno::kInvalid : Errno::kOk;
}

KeyTable::~KeyTable()
{
    while (spares_ != nullptr)
        delete std::exchange(spares_, spares_->parent);
}

Region* KeyTable::hold(Key key) const
{
    Region* region = directory_.find(index_of(key));
    if (region == nullptr || !region->try_hold())
        return nullptr;
    if (region->key == key)
        return region;
    region->release();
    return nullptr;
}

KeyTable::Quota KeyTable::quota_of(RegionKind kind)
{
    if (kind == RegionKind::kWindow1 || kind == RegionKind::kWindow2)
        return {windows_, limits_.max_mw};
    return {regions_, limits_.max_mr};
}

Region* KeyTable::take_spare()
{
    if (spares_ == nullptr)
        return nullptr;
    Region* region = spares_;
    spares_ = std::exchange(region->parent, nullptr);
    return region;
}

void KeyTable::retire(Region& region)
{
    --quota_of(region.kind).used;
    region.pd = {};
    region.parent = std::exchange(spares_, &region);
}

Result<Region*> KeyTable::create(RegionKind kind, PdNumber pd, PageLists* page_lists)
{
    static_assert(kCoreLimits.max_mr + kCoreLimits.max_mw < kSlots);
    auto fresh = TRY_GET(make<Region>());

    Region* region = nullptr;
    {
        const Guard guard{lock_};
        const Quota quota = quota_of(kind);
        if (quota.used == quota.most)
            return Errno::kNoMemory;
        ++quota.used;
        region = spares_ != nullptr ? take_spare() : fresh.release();
        region->kind = kind;
    }

    // Until it has a PD, a work request that stumbles on the region can do nothing with it.
    Result<Key> key = place(*region);
    const Guard guard{lock_};
    if (!key) {
        retire(*region);
        return key.error();
    }
    region->key = *key;
    region->pd = pd;
    region->page_lists = page_lists;
    return region;
}

// The quotas leave a slot vacant, and an odd stride visits them all. No key is zero, which callers use for "none".
Result<Key> KeyTable::place(Region& region)
{
    const u32 stride = env_random() | 1;
    for (u32 index = env_random();; index += stride) {
        index &= index_end_ - 1;
        TRY(directory_.prepare(index, Sleep::kAllowed));
        if (directory_.find(index) == nullptr && directory_.store_if_vacant(index, &region))
            return Key{index << 8 | (1 + env_random() % 255)};
    }
}

// A hold lasts for one run at most. The wait for it is a sleep, with the lock dropped.
template <typename Change>
Errno KeyTable::change_when_unheld(Region& region, Change change)
{
    for (;; env_pause()) {
        const Guard guard{lock_};
        if (region.windows != 0)
            return Errno::kBusy;
        region.claimed = !region.close();
        if (!region.claimed) {
            change();
            return Errno::kOk;
        }
    }
}

Errno KeyTable::assign(Region& region, PdNumber pd, u32 access, const Mapping& mapping)
{
    return change_when_unheld(region, [&] {
        region.pd = pd;
        region.access = access;
        region.mapping = mapping;
        region.open();
    });
}

Errno KeyTable::destroy(Region& region)
{
    return change_when_unheld(region, [&] {
        unbind(region);
        directory_.store(index_of(region.key), nullptr);
        retire(region);
    });
}

void KeyTable::count(hca_census& census)
{
    const Guard guard{lock_};
    census.mrs = regions_;
    census.mws = windows_;
}

Region* KeyTable::find_for_change(const Accessor& accessor, Key key) const
{
    Region* region = directory_.find(index_of(key));
    const bool found =
        region != nullptr && !region->claimed && region->belongs_to(accessor) && index_of(region->key) == index_of(key);
    return found ? region : nullptr;
}

KeyChange KeyTable::fast_register(const Accessor& accessor, const hca_work& work)
{
    const auto& wanted = work.fast_reg;
    if (check_access(wanted.access) != Errno::kOk || wanted.page_shift >= 64 ||
        (limits_.page_sizes >> wanted.page_shift & 1) == 0)
        return KeyChange::kRefused;

    const Guard guard{lock_};
    Region* region = find_for_change(accessor, Key{work.rkey});
    if (region == nullptr || region->kind != RegionKind::kFast || region->is_open())
        return KeyChange::kRefused;
    if (!region->close())
        return KeyChange::kStillHeld;
    const std::span<const u64> pages = region->page_lists->make_live();
    const u64 skew = work.remote_address & ((u64{1} << wanted.page_shift) - 1);
    const u64 room = pages.size() << wanted.page_shift;
    if (wanted.length > room || skew > room - wanted.length)
        return KeyChange::kRefused;

    region->key = Key{work.rkey};
    region->access = wanted.access;
    region->mapping = {(wanted.access & HCA_ZERO_BASED) != 0 ? 0 : work.remote_address, wanted.length, pages.data(),
                       skew, wanted.page_shift};
    region->open();
    return KeyChange::kDone;
}

// A region with windows cannot be closed, so whoever holds the window may use the region's pages.
KeyChange KeyTable::bind(const Accessor& accessor, const hca_work& work)
{
    const Guard guard{lock_};
    Region* window = find_for_change(accessor, Key{work.rkey});
    if (window == nullptr || !may_bind(*window, work))
        return KeyChange::kRefused;
    const bool unbinding = work.bind.length == 0;
    Region* region = find_for_change(accessor, Key{work.bind.region_key});
    if (!unbinding && (region == nullptr || !may_carry_window(*region, work)))
        return KeyChange::kRefused;

    if (!window->close())
        return KeyChange::kStillHeld;
    unbind(*window);
    window->key = Key{work.rkey};
    if (unbinding)
        return KeyChange::kDone;

    window->parent = region;
    ++region->windows;
    window->access = work.bind.access & kWindowRights;
    window->bound_qp = window->kind == RegionKind::kWindow2 ? accessor.qp_serial : 0;
    window->mapping = region->mapping;
    window->mapping.skew += work.remote_address - region->mapping.iova;
    window->mapping.iova = (work.bind.access & HCA_ZERO_BASED) != 0 ? 0 : work.remote_address;
    window->mapping.length = work.bind.length;
    window->open();
    return KeyChange::kDone;
}

// Invalidating what is already invalid is no error.
KeyChange KeyTable::invalidate(const Accessor& accessor, Key key)
{
    const Guard guard{lock_};
    Region* region = find_for_change(accessor, key);
    if (region == nullptr || (region->kind != RegionKind::kFast && region->kind != RegionKind::kWindow2))
        return KeyChange::kRefused;
    if (region->windows != 0 || (region->is_open() && region->key != key))
        return KeyChange::kRefused;
    if (!region->close())
        return KeyChange::kStillHeld;
    unbind(*region);
    return KeyChange::kDone;
}

}  // namespace softhca
