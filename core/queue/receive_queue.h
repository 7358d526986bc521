// SPDX-License-Identifier: GPL-2.0
// Where a QP's receives come from, its own ring or an SRQ, and the private copy of the one that it is filling.
#pragma once

#include "core/memory/memory_access.h"
#include "core/queue/format.h"

namespace softhca {

class SharedReceiveQueue : Immovable {
public:
    SharedReceiveQueue(env_srq* owner, PdNumber pd, const hca_limits& limits) : owner_(owner), pd_(pd), limits_(limits)
    {
    }

    Errno create(const Format& format, SrqSpec& spec);
    Errno modify(hca_srq_attr& attr, u32 mask, Call call);
    hca_srq_attr query() const;
    Errno post(const env_recv_wr*& chain);

    Fetched fetch(ReceiveRequest& request, std::span<Sge> sges);
    void abandon(const ReceiveRequest& request);

    SharedReceiveRing& ring() const { return *ring_; }
    PdNumber pd() const { return pd_; }

private:
    env_srq* owner_;
    PdNumber pd_;
    const hca_limits& limits_;
    Owned<SharedReceiveRing> ring_;

    // Under the ring's lock.
    hca_srq_attr attr_{};
    bool corrupt_ = false;
};

class ReceiveQueue : Immovable {
public:
    ReceiveQueue(SharedReceiveQueue* shared, PdNumber pd) : shared_(shared), pd_(shared != nullptr ? shared->pd() : pd)
    {
    }
    ~ReceiveQueue() { abandon(); }

    Errno allocate(u32 most_sges) { return sges_.allocate(shared_ != nullptr ? kMaxSge : most_sges); }

    SharedReceiveQueue* shared() const { return shared_; }
    bool holding() const { return holding_; }

    // Takes the next request, when none is held.
    Fetched fetch(WorkQueues& rings);
    // The held request is about to complete.
    void release() { holding_ = false; }
    // The held request, if any, will never complete.
    void abandon();

    // These describe the held request.
    ReceiveRequest& request() { return request_; }
    u32 length() const { return length_; }
    Buffer buffer() const { return {sges_.span().first(request_.sge_count), pd_, HCA_LOCAL_WRITE}; }

private:
    SharedReceiveQueue* shared_;
    PdNumber pd_;
    bool holding_ = false;
    u32 length_ = 0;
    ReceiveRequest request_{};
    Array<Sge> sges_;
};

}  // namespace softhca
