// SPDX-License-Identifier: GPL-2.0
// A shared receive queue: a format's ring, and the limit that the core keeps for it.
#pragma once

#include "core/memory/region.h"
#include "core/queue/format.h"

namespace softhca {

class SharedReceiveQueue : Immovable {
public:
    SharedReceiveQueue(env_srq* owner, PdNumber pd, const hca_limits& limits) : owner_(owner), pd_(pd), limits_(limits)
    {
    }

    Errno create(QueueFactory& factory, SrqSpec& spec);
    Errno modify(hca_srq_attr& attr, u32 mask, Call call);
    hca_srq_attr query() const;
    Errno post(const env_recv_wr*& chain);

    Fetched fetch(ReceiveRequest& request, std::span<Sge> sges);
    // Returns a fetched receive that will never complete.
    void abandon(u32 cookie) const { (void)ring().complete_receive({.cookie = cookie}); }

    SharedReceiveRing& ring() const { return *ring_.device; }
    PdNumber pd() const { return pd_; }
    bool is_xrc() const { return is_xrc_; }

private:
    env_srq* owner_;
    PdNumber pd_;
    const hca_limits& limits_;
    SrqHalves ring_;
    bool is_xrc_ = false;

    // Under the ring's lock.
    hca_srq_attr attr_{};
    bool corrupt_ = false;
};

}  // namespace softhca
