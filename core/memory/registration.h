// SPDX-License-Identifier: GPL-2.0
// A consumer's handle on a region or a window. It owns the pins and page lists that the key table only points to.
#pragma once

#include "core/memory/key_table.h"

namespace softhca {

class PinnedPages : Immovable {
public:
    ~PinnedPages();

    Errno pin(env_context* context, u64 address, u64 length, u32 access);
    void swap(PinnedPages& other) { std::swap(pages_, other.pages_); }
    Mapping mapping_of(const hca_mr_spec& spec) const;

private:
    env_pages pages_{};
};

class Registration : public Allocated {
public:
    explicit Registration(KeyTable& keys) : keys_(keys) {}
    ~Registration() { INVARIANT(withdraw() == Errno::kOk); }

    // One of these comes first.
    Errno register_pages(env_context* context, PdNumber pd, const hca_mr_spec& spec);
    Errno register_kernel(PdNumber pd, u32 access);
    Errno reserve_fast(PdNumber pd, u32 max_pages);
    // A key that opens nothing, until a window is bound.
    Errno reserve(PdNumber pd, RegionKind kind);

    // `changes` is of enum hca_reregister_bit. A failure changes nothing.
    Errno reregister(u32 changes, PdNumber pd, const hca_mr_spec& spec);
    Errno stage_page(u32 index, u64 address) { return page_lists_.stage(index, address); }
    // Takes the key back, unless a window is bound to it.
    Errno withdraw();

    Key key() const { return key_; }

private:
    Errno pin_and_assign(PdNumber pd, const hca_mr_spec& spec);

    KeyTable& keys_;
    Region* region_ = nullptr;
    Key key_{};
    PageLists page_lists_;

    // For a process's memory.
    bool has_pages_ = false;
    env_context* context_ = nullptr;
    hca_mr_spec spec_{};
    PinnedPages pages_;
};

}  // namespace softhca
