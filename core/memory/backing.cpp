// SPDX-License-Identifier: GPL-2.0
// Takes each kind of backing from the environment, and gives it back. An empty region has none.
#include "core/memory/backing.h"

namespace softhca {

// The address space counts as two pages.
Mapping kernel_mapping(u64 iova, u64 length, const void* memory)
{
    static constexpr std::array<u64, 2> kHalves = {0, u64{1} << 63};
    return {iova, length, kHalves.data(), reinterpret_cast<u64>(memory), 63};
}

Backing::~Backing()
{
    if (watch_ != nullptr)
        env_watch_destroy(watch_);
    if (is_dmabuf_)
        env_dmabuf_unmap(&pages_);
    else if (pages_.addresses != nullptr)
        env_pages_unpin(&pages_);
    if (mirror_.get() != nullptr)
        mirror_->close();
}

Errno Backing::pin(env_context* context, const hca_mr_spec& spec)
{
    env_pages pages{};
    if (spec.length != 0)
        TRY(from_env(env_pages_pin(context, spec.address, spec.length, spec.access, &pages)));
    pages_ = pages;
    return Errno::kOk;
}

Errno Backing::watch(const hca_mr_spec& spec)
{
    return pages_.addresses != nullptr ? from_env(env_watch_create(&pages_, spec.address, spec.length, &watch_))
                                       : Errno::kOk;
}

Errno Backing::mirror(const hca_mr_spec& spec)
{
    if (spec.length != 0)
        mirror_ = TRY_GET(Mirror::create(spec.address, spec.length));
    return Errno::kOk;
}

// A window may grant more than its region does, but no writes unless the region allows local ones.
Errno Backing::map_dmabuf(env_context* context, int fd, const hca_mr_spec& spec)
{
    const bool writing = (spec.access & HCA_LOCAL_WRITE) != 0;
    TRY(from_env(env_dmabuf_map(context, fd, spec.address, spec.length, writing, &pages_)));
    is_dmabuf_ = true;
    return Errno::kOk;
}

Mapping Backing::mapping_of(const hca_mr_spec& spec) const
{
    const u64 iova = (spec.access & HCA_ZERO_BASED) != 0 ? 0 : spec.iova;
    const u32 page_shift = mirror_.get() != nullptr ? mirror_->page_shift() : pages_.page_shift;
    const u64 skew = spec.address & ((u64{1} << page_shift) - 1);
    return {iova, spec.length, pages_.addresses, skew, page_shift, mirror_.get(), watch_};
}

void Backing::swap(Backing& other)
{
    std::swap(pages_, other.pages_);
    std::swap(mirror_, other.mirror_);
    std::swap(watch_, other.watch_);
    std::swap(is_dmabuf_, other.is_dmabuf_);
}

}  // namespace softhca
