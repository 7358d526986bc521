// SPDX-License-Identifier: GPL-2.0
// The kinds of registration.
#include "core/memory/registration.h"

#include "core/limits.h"
#include "core/memory/page_fault.h"

namespace softhca {
namespace {

Errno check(const hca_mr_spec& spec)
{
    const bool wraps = spec.address + spec.length < spec.address || spec.iova + (spec.length - 1) < spec.iova;
    if (!is_implicit(spec) && (spec.length > kCoreLimits.max_mr_bytes || (spec.length != 0 && wraps)))
        return Errno::kInvalid;
    return check_access(spec.access & ~HCA_ON_DEMAND);
}

// The caller has a reference to the region.
Result<MirrorRef> find_pages(const Region& region, PdNumber pd, const Sge& range, Fetch& fetch)
{
    if (region.pd != pd || (fetch.intent == Intent::kWrite && (region.access & HCA_LOCAL_WRITE) == 0))
        return Errno::kNotPermitted;
    if (region.is_window() || region.mapping.mirror == nullptr)
        return Errno::kInvalid;
    if (!region.mapping.covers(range.address, range.length))
        return Errno::kBadAddress;
    fetch.pages = region.mapping.pages_of(range.address, range.length);
    return MirrorRef{*region.mapping.mirror};
}

}  // namespace

Errno advise(KeyTable& keys, PdNumber pd, const Advice& advice, const Sge& range)
{
    Region* region = keys.acquire(Key{range.key});
    if (region == nullptr)
        return Errno::kNoEntry;
    Fetch fetch{.intent = Intent{advice.kind == HCA_PREFETCH_WRITE}, .faults = advice.kind != HCA_PREFETCH_NO_FAULT};
    Result<MirrorRef> mirror = find_pages(*region, pd, range, fetch);
    region->release();
    if (!mirror || range.length == 0)
        return mirror.error();
    return advice.waits ? PageJob::prefetch_and_wait(advice.giver, *mirror->get(), fetch)
                        : PageJob::prefetch(*mirror->get(), fetch);
}

Errno Registration::reserve(PdNumber pd, RegionKind kind)
{
    region_ = TRY_GET(keys_.create(kind, pd, for_kernel_, &page_lists_));
    key_ = region_->key;
    return Errno::kOk;
}

Errno Registration::register_pages(env_context* context, PdNumber pd, const hca_mr_spec& spec)
{
    context_ = context;
    has_pages_ = true;
    TRY(reserve(pd, RegionKind::kFixed));
    return back_and_assign(pd, spec);
}

Errno Registration::register_dmabuf(env_context* context, PdNumber pd, const hca_mr_spec& spec, int fd)
{
    if ((spec.access & HCA_ON_DEMAND) != 0)
        return Errno::kNotSupported;
    TRY(check(spec));
    TRY(backing_.map_dmabuf(context, fd, spec));
    TRY(reserve(pd, RegionKind::kFixed));
    return keys_.assign(*region_, pd, spec.access, backing_.mapping_of(spec));
}

Errno Registration::register_kernel(PdNumber pd, u32 access, const Mapping& mapping)
{
    TRY(check_access(access));
    TRY(reserve(pd, RegionKind::kFixed));
    return keys_.assign(*region_, pd, access, mapping);
}

Errno Registration::reserve_fast(PdNumber pd, u32 max_pages)
{
    TRY(page_lists_.allocate(max_pages));
    return reserve(pd, RegionKind::kFast);
}

Errno Registration::reregister(u32 changes, PdNumber pd, const hca_mr_spec& spec)
{
    if (!has_pages_ || (changes & ~(HCA_NEW_PAGES | HCA_NEW_PD | HCA_NEW_ACCESS)) != 0)
        return Errno::kNotSupported;
    if ((changes & HCA_NEW_PD) == 0)
        pd = region_->pd;
    hca_mr_spec wanted = (changes & HCA_NEW_PAGES) != 0 ? spec : spec_;
    wanted.access = (changes & HCA_NEW_ACCESS) != 0 ? spec.access : spec_.access;

    // Pages that were pinned for reading may be shared with others, so gaining the right to write pins them anew.
    const u32 gained = wanted.access & ~spec_.access;
    const bool changes_kind = ((wanted.access ^ spec_.access) & HCA_ON_DEMAND) != 0;
    if ((changes & HCA_NEW_PAGES) != 0 || changes_kind || (gained & (HCA_LOCAL_WRITE | HCA_MAY_BIND)) != 0)
        return back_and_assign(pd, wanted);

    TRY(check(wanted));
    TRY(keys_.assign(*region_, pd, wanted.access, backing_.mapping_of(wanted)));
    spec_ = wanted;
    return Errno::kOk;
}

Errno Registration::back_and_assign(PdNumber pd, const hca_mr_spec& spec)
{
    TRY(check(spec));
    Backing backing;
    TRY((spec.access & HCA_ON_DEMAND) != 0 ? backing.mirror(spec) : backing.pin(context_, spec));
    if (keys_.watches_pages())
        TRY(backing.watch(spec));
    TRY(keys_.assign(*region_, pd, spec.access, backing.mapping_of(spec)));
    backing_.swap(backing);
    spec_ = spec;
    return Errno::kOk;
}

Errno Registration::withdraw()
{
    if (region_ != nullptr)
        TRY(keys_.destroy(*region_));
    region_ = nullptr;
    return Errno::kOk;
}

}  // namespace softhca
