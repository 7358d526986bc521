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

    Errno create(QueueFactory& factory, SrqSpec& spec);
    Errno modify(hca_srq_attr& attr, u32 mask, Call call);
    hca_srq_attr query() const;
    Errno post(const env_recv_wr*& chain);

    Fetched fetch(ReceiveRequest& request, std::span<Sge> sges);
    void abandon(const ReceiveRequest& request);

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

// A QP holds one receive at a time, from a message's first packet to its last.
class HeldReceive : Immovable {
public:
    explicit HeldReceive(PdNumber qp_pd) : qp_pd_(qp_pd) {}
    ~HeldReceive() { abandon(); }

    Errno allocate(u32 most_sges) { return sges_.allocate(most_sges); }
    bool holding() const { return holding_; }

    // Takes the next request from `srq`, or without one from the QP's own ring. Each message may name another.
    Fetched fetch(WorkQueues& queues, SharedReceiveQueue* srq);
    // The held request is about to complete.
    void release() { holding_ = false; }
    // The held request, if any, will never complete.
    void abandon();

    // These describe the held request, or else the one that was held last.
    ReceiveRequest& request() { return request_; }
    const ReceiveRequest& request() const { return request_; }
    SharedReceiveQueue* srq() const { return srq_; }
    u32 length() const { return length_; }
    Buffer buffer() const
    {
        return {sges_.span().first(request_.sge_count), srq_ != nullptr ? srq_->pd() : qp_pd_, HCA_LOCAL_WRITE};
    }

private:
    PdNumber qp_pd_;
    bool holding_ = false;
    bool returnable_ = false;  // To its SRQ. One for XRC may have gone by then.
    u32 length_ = 0;
    SharedReceiveQueue* srq_ = nullptr;
    ReceiveRequest request_{};
    Array<Sge> sges_;
};

}  // namespace softhca
