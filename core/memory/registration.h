// SPDX-License-Identifier: GPL-2.0
// A consumer's handle on a region or a window. It owns the backing and page lists that the key table only points to.
#pragma once

#include "core/memory/backing.h"
#include "core/memory/key_table.h"

namespace softhca {

class Registration : public Allocated {
public:
    Registration(KeyTable& keys, bool for_kernel) : keys_(keys), for_kernel_(for_kernel) {}
    ~Registration() { INVARIANT(withdraw() == Errno::kOk); }

    // One of these comes first.
    Errno register_pages(env_context* context, PdNumber pd, const hca_mr_spec& spec);
    Errno register_dmabuf(env_context* context, PdNumber pd, const hca_mr_spec& spec, int fd);
    Errno register_kernel(PdNumber pd, u32 access, const Mapping& mapping = kernel_mapping(0, ~u64{0}, nullptr));
    Errno reserve_fast(PdNumber pd, u32 max_pages);
    // A key that opens nothing, until a window is bound.
    Errno reserve(PdNumber pd, RegionKind kind);

    // `changes` is of enum hca_reregister_bit. A failure changes nothing.
    Errno reregister(u32 changes, PdNumber pd, const hca_mr_spec& spec);
    Errno stage_page(u32 index, u64 address) { return page_lists_.stage(index, address); }
    // Takes the key back, unless a window is bound to it.
    Errno withdraw();

    Key key() const { return key_; }
    // These two change only by the consumer's verbs.
    PdNumber pd() const { return region_->pd; }
    RegionKind kind() const { return region_->kind; }

private:
    Errno back_and_assign(PdNumber pd, const hca_mr_spec& spec);

    KeyTable& keys_;
    const bool for_kernel_;
    Region* region_ = nullptr;
    Key key_{};
    PageLists page_lists_;

    // For a process's memory.
    bool has_pages_ = false;
    env_context* context_ = nullptr;
    hca_mr_spec spec_{};
    Backing backing_;
};

struct Advice {
    hca_advice kind;
    bool waits;
    env_context* giver;
};

// See hca_mr_advise(). This is for one range.
Errno advise(KeyTable& keys, PdNumber pd, const Advice& advice, const Sge& range);

}  // namespace softhca
