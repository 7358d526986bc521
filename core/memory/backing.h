// SPDX-License-Identifier: GPL-2.0
// What a process's region has behind it: pinned pages, a mirror of the process's memory, or a dma-buf.
#pragma once

#include "core/memory/region.h"

namespace softhca {

// An implicit region is all of a process's memory, whatever that is at any moment.
inline bool is_implicit(const hca_mr_spec& spec)
{
    return (spec.access & HCA_ON_DEMAND) != 0 && spec.address == 0 && spec.iova == 0 && spec.length == ~u64{0};
}

class Backing : Immovable {
public:
    ~Backing();

    // One of these comes first.
    Errno pin(env_context* context, const hca_mr_spec& spec);
    Errno mirror(const hca_mr_spec& spec);
    Errno map_dmabuf(env_context* context, int fd, const hca_mr_spec& spec);
    // May follow pin().
    Errno watch(const hca_mr_spec& spec);

    Mapping mapping_of(const hca_mr_spec& spec) const;
    void swap(Backing& other);

private:
    env_pages pages_{};
    bool is_dmabuf_ = false;
    MirrorRef mirror_;
    env_watch* watch_ = nullptr;
};

// The kernel's own addresses, from `memory` on.
Mapping kernel_mapping(u64 iova, u64 length, const void* memory);

}  // namespace softhca
