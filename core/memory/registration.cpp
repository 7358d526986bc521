// SPDX-License-Identifier: GPL-2.0
// The kinds of registration.
#include "core/memory/registration.h"

#include "core/limits.h"

namespace softhca {
namespace {

// The kernel's address space, as two pages.
constexpr std::array<u64, 2> kHalves = {0, u64{1} << 63};
constexpr Mapping kKernelMapping = {.iova = 0, .length = ~u64{0}, .pages = kHalves.data(), .skew = 0, .page_shift = 63};

Errno check(const hca_mr_spec& spec)
{
    const bool wraps = spec.address + spec.length < spec.address || spec.iova + (spec.length - 1) < spec.iova;
    if (spec.length > kCoreLimits.max_mr_bytes || (spec.length != 0 && wraps))
        return Errno::kInvalid;
    return check_access(spec.access);
}

}  // namespace

PinnedPages::~PinnedPages()
{
    if (pages_.addresses != nullptr)
        env_pages_unpin(&pages_);
}

Errno PinnedPages::pin(env_context* context, u64 address, u64 length, u32 access)
{
    if (length == 0)
        return Errno::kOk;
    env_pages pages{};
    TRY(from_env(env_pages_pin(context, address, length, access, &pages)));
    pages_ = pages;
    return Errno::kOk;
}

Mapping PinnedPages::mapping_of(const hca_mr_spec& spec) const
{
    const u64 skew = spec.address & ((u64{1} << pages_.page_shift) - 1);
    return {(spec.access & HCA_ZERO_BASED) != 0 ? 0 : spec.iova, spec.length, pages_.addresses, skew,
            pages_.page_shift};
}

Errno Registration::reserve(PdNumber pd, RegionKind kind)
{
    region_ = TRY_GET(keys_.create(kind, pd, &page_lists_));
    key_ = region_->key;
    return Errno::kOk;
}

Errno Registration::register_pages(env_context* context, PdNumber pd, const hca_mr_spec& spec)
{
    context_ = context;
    has_pages_ = true;
    TRY(reserve(pd, RegionKind::kFixed));
    return pin_and_assign(pd, spec);
}

Errno Registration::register_kernel(PdNumber pd, u32 access)
{
    TRY(check_access(access));
    TRY(reserve(pd, RegionKind::kFixed));
    return keys_.assign(*region_, pd, access, kKernelMapping);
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
    if ((changes & HCA_NEW_PAGES) != 0 || (gained & (HCA_LOCAL_WRITE | HCA_MAY_BIND)) != 0)
        return pin_and_assign(pd, wanted);

    TRY(check(wanted));
    TRY(keys_.assign(*region_, pd, wanted.access, pages_.mapping_of(wanted)));
    spec_ = wanted;
    return Errno::kOk;
}

Errno Registration::pin_and_assign(PdNumber pd, const hca_mr_spec& spec)
{
    TRY(check(spec));
    PinnedPages pages;
    TRY(pages.pin(context_, spec.address, spec.length, spec.access));
    TRY(keys_.assign(*region_, pd, spec.access, pages.mapping_of(spec)));
    pages_.swap(pages);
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
