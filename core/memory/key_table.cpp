// SPDX-License-Identifier: GPL-2.0
// The life of a key: creation, registration, binding, invalidation and destruction.
#include "core/memory/key_table.h"

#include "core/limits.h"

namespace softhca {
namespace {

constexpr u32 kWindowRights = HCA_REMOTE_WRITE | HCA_REMOTE_READ | HCA_REMOTE_ATOMIC;
constexpr const char* kOutOfRange = "the range is not all inside the region";

// A peer may change only memory that its owner may.
bool writes_without_local_write(u32 remote_access, u32 region_access)
{
    return (remote_access & (HCA_REMOTE_WRITE | HCA_REMOTE_ATOMIC)) != 0 && (region_access & HCA_LOCAL_WRITE) == 0;
}

// The window is closed and has no references. Until then runs may be using its parent's pages.
void unbind(Region& window)
{
    if (window.parent != nullptr)
        --std::exchange(window.parent, nullptr)->windows;
    window.bound_qp = 0;
}

// Each of the next functions names the first check that fails, or returns null.

const char* check_owner(const Region* region, const Accessor& accessor, Key key)
{
    if (region == nullptr || index_of(region->key) != index_of(key))
        return "no region has this key";
    if (region->claimed)
        return "the region is being deregistered or changed";
    if (region->pd != accessor.pd)
        return "the region is in another protection domain";
    return region->belongs_to(accessor) ? nullptr : "the window is bound through another QP";
}

const char* check_current(const Region& region, Key key)
{
    if (!region.is_open())
        return "the key has been invalidated, or was never made valid";
    return region.key == key ? nullptr : "the key's low byte is not the region's current one";
}

const char* check_rights(const Region& region, u32 rights)
{
    constexpr std::pair<hca_access, const char*> kLacks[] = {
        {HCA_LOCAL_WRITE, "the region does not allow local writes"},
        {HCA_REMOTE_WRITE, "the region does not allow remote writes"},
        {HCA_REMOTE_READ, "the region does not allow remote reads"},
        {HCA_REMOTE_ATOMIC, "the region does not allow remote atomics"},
        {HCA_FLUSH_GLOBAL, "the region does not allow FLUSH"},
        {HCA_MAY_BIND, "the region does not allow windows"},
    };
    if (region.is_window() && (rights & kRemoteRights) == 0)
        return "a window's key is no lkey";
    return look_up(kLacks, rights & ~region.access, nullptr);
}

const char* check_window(const Region& window, const hca_work& work)
{
    const u8 type = window.kind == RegionKind::kWindow1 ? 1 : 2;
    if (!window.is_window() || (work.bind.type != 0 && work.bind.type != type))
        return "the key is not that of a window of this type";
    if (type == 1)
        return (work.bind.access & HCA_ZERO_BASED) == 0 ? nullptr : "a type 1 window cannot be zero-based";
    if (window.is_open())
        return "the window is still bound";
    return work.bind.length != 0 ? nullptr : "a type 2 window cannot be empty";
}

const char* check_carrier(const Region& region, const hca_work& work)
{
    if (const char* check = check_current(region, Key{work.bind.region_key}))
        return check;
    if (const char* check = check_rights(region, HCA_MAY_BIND))
        return check;
    if (writes_without_local_write(work.bind.access, region.access))
        return check_rights(region, HCA_LOCAL_WRITE);
    return region.mapping.covers(work.remote_address, work.bind.length) ? nullptr : kOutOfRange;
}

KeyChange refuse(KeyRefusal& why, u32 key, const char* check)
{
    why = {.check = check, .wanted = {.key = key}};
    return KeyChange::kRefused;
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

Region* KeyTable::acquire(Key key) const
{
    Region* region = directory_.find(index_of(key));
    if (region == nullptr || !region->try_acquire())
        return nullptr;
    if (region->key == key)
        return region;
    region->release();
    return nullptr;
}

KeyRefusal KeyTable::explain(const Accessor& accessor, const Sge& wanted, u32 rights)
{
    const Key key{wanted.key};
    const Guard guard{lock_};
    const Region* region = directory_.find(index_of(key));
    const char* check = check_owner(region, accessor, key);
    check = check != nullptr ? check : check_current(*region, key);
    check = check != nullptr ? check : check_rights(*region, rights);
    if (check != nullptr)
        return {check, wanted};
    if (wanted.length != 0 && !region->mapping.covers(wanted.address, wanted.length))
        return {kOutOfRange, wanted, region->mapping.iova, region->mapping.length};
    return {"the key became valid only while it was in use", wanted};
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

Result<Region*> KeyTable::create(RegionKind kind, PdNumber pd, bool for_kernel, PageLists* page_lists)
{
    static_assert(kCoreLimits.max_mr + kCoreLimits.max_mw + 2 * kKernelRegionReserve < kSlots);
    auto fresh = TRY_GET(make<Region>());

    Region* region = nullptr;
    bool from_reserve = false;
    {
        const Guard guard{lock_};
        const Quota quota = quota_of(kind);
        if (quota.used >= quota.most + (for_kernel ? kKernelRegionReserve : 0))
            return Errno::kNoMemory;
        from_reserve = quota.used >= quota.most;
        ++quota.used;
        region = spares_ != nullptr ? take_spare() : fresh.release();
        region->kind = kind;
    }

    // Until it has a PD, a work request that stumbles on the region can do nothing with it.
    Result<Key> key = place(*region, from_reserve);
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
// If a provider knows only the first slots, its quota may need them all, so the reserve takes the same number beyond.
Result<Key> KeyTable::place(Region& region, bool from_reserve)
{
    const u32 base = from_reserve && index_end_ < kSlots ? index_end_ : 0;
    const u32 stride = env_random() | 1;
    for (u32 index = env_random();; index += stride) {
        index = base + (index & (index_end_ - 1));
        TRY(directory_.prepare(index, Sleep::kAllowed));
        if (directory_.find(index) == nullptr && directory_.store_if_vacant(index, &region))
            return Key{index << 8 | (1 + env_random() % 255)};
    }
}

// A reference lasts for one run at most. The wait for it is a sleep, with the lock dropped.
template <typename Change>
Errno KeyTable::change_when_unused(Region& region, Change change)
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
    return change_when_unused(region, [&] {
        region.pd = pd;
        region.access = access;
        region.mapping = mapping;
        region.open();
    });
}

Errno KeyTable::destroy(Region& region)
{
    return change_when_unused(region, [&] {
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

Region* KeyTable::find_for_change(const Accessor& accessor, Key key, KeyRefusal& why) const
{
    Region* region = directory_.find(index_of(key));
    const char* check = check_owner(region, accessor, key);
    if (check == nullptr)
        return region;
    (void)refuse(why, static_cast<u32>(key), check);
    return nullptr;
}

KeyChange KeyTable::fast_register(const Accessor& accessor, const hca_work& work, KeyRefusal& why)
{
    const auto& wanted = work.fast_reg;
    if (check_access(wanted.access) != Errno::kOk)
        return refuse(why, work.rkey, "a region cannot have these rights");
    if (wanted.page_shift >= 64 || (limits_.page_sizes >> wanted.page_shift & 1) == 0)
        return refuse(why, work.rkey, "the page size is not supported");

    const Guard guard{lock_};
    Region* region = find_for_change(accessor, Key{work.rkey}, why);
    if (region == nullptr)
        return KeyChange::kRefused;
    if (region->kind != RegionKind::kFast)
        return refuse(why, work.rkey, "the region is not one for fast registration");
    if (region->is_open())
        return refuse(why, work.rkey, "the region has not been invalidated");
    if (!region->close())
        return KeyChange::kInUse;
    const std::span<const u64> pages = region->page_lists->make_live();
    const u64 skew = work.remote_address & ((u64{1} << wanted.page_shift) - 1);
    const u64 room = pages.size() << wanted.page_shift;
    if (wanted.length > room || skew > room - wanted.length)
        return refuse(why, work.rkey, "the region is longer than its pages");

    region->key = Key{work.rkey};
    region->access = wanted.access;
    region->mapping = {(wanted.access & HCA_ZERO_BASED) != 0 ? 0 : work.remote_address, wanted.length, pages.data(),
                       skew, wanted.page_shift};
    region->open();
    return KeyChange::kDone;
}

// A region with windows cannot be closed, so whoever has a reference to the window may use the region's pages.
KeyChange KeyTable::bind(const Accessor& accessor, const hca_work& work, KeyRefusal& why)
{
    const Guard guard{lock_};
    Region* window = find_for_change(accessor, Key{work.rkey}, why);
    if (window == nullptr)
        return KeyChange::kRefused;
    if (const char* check = check_window(*window, work))
        return refuse(why, work.rkey, check);
    const bool unbinding = work.bind.length == 0;
    Region* region = unbinding ? nullptr : find_for_change(accessor, Key{work.bind.region_key}, why);
    if (!unbinding && region == nullptr)
        return KeyChange::kRefused;
    if (const char* check = unbinding ? nullptr : check_carrier(*region, work))
        return refuse(why, work.bind.region_key, check);

    if (!window->close())
        return KeyChange::kInUse;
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
KeyChange KeyTable::invalidate(const Accessor& accessor, Key key, KeyRefusal& why)
{
    const Guard guard{lock_};
    Region* region = find_for_change(accessor, key, why);
    if (region == nullptr)
        return KeyChange::kRefused;
    const u32 number = static_cast<u32>(key);
    if (region->kind != RegionKind::kFast && region->kind != RegionKind::kWindow2)
        return refuse(why, number, "only fast registrations and type 2 windows can be invalidated");
    if (region->windows != 0)
        return refuse(why, number, "windows are bound to the region");
    if (region->is_open() && region->key != key)
        return refuse(why, number, check_current(*region, key));
    if (!region->close())
        return KeyChange::kInUse;
    unbind(*region);
    return KeyChange::kDone;
}

}  // namespace softhca
