// SPDX-License-Identifier: GPL-2.0
// An SRQ's verbs and limit.
#include "core/qp/srq.h"

namespace softhca {

Errno SharedReceiveQueue::create(QueueFactory& factory, SrqSpec& spec)
{
    if (spec.attr.max_wr > limits_.max_srq_wr || spec.attr.max_sge > limits_.max_srq_sge)
        return Errno::kInvalid;
    ring_ = TRY_GET(factory.create_srq(spec));
    is_xrc_ = spec.cq != nullptr;
    // Only a modify arms the limit.
    attr_ = {.max_wr = spec.attr.max_wr, .max_sge = spec.attr.max_sge};
    return Errno::kOk;
}

Errno SharedReceiveQueue::modify(hca_srq_attr& attr, u32 mask, Call call)
{
    if ((mask & ~(HCA_SRQ_MAX_WR | HCA_SRQ_LIMIT)) != 0)
        return Errno::kInvalid;
    const bool resizing = (mask & HCA_SRQ_MAX_WR) != 0;
    const bool arming = (mask & HCA_SRQ_LIMIT) != 0;
    const hca_srq_attr now = query();
    if ((arming ? attr.limit : now.limit) > (resizing ? attr.max_wr : now.max_wr))
        return Errno::kInvalid;
    if (resizing) {
        if (attr.max_wr == 0 || attr.max_wr > limits_.max_srq_wr)
            return Errno::kInvalid;
        TRY(ring().resize(attr.max_wr, call));
    }

    const Guard guard{ring().lock()};
    if (resizing)
        attr_.max_wr = attr.max_wr;
    if (arming)
        attr_.limit = attr.limit;
    return Errno::kOk;
}

hca_srq_attr SharedReceiveQueue::query() const
{
    const Guard guard{ring().lock()};
    return attr_;
}

Errno SharedReceiveQueue::post(const env_recv_wr*& chain)
{
    const Guard guard{ring().lock()};
    return ring_.host != nullptr ? ring_.host->post_receives(chain, attr_.max_sge) : Errno::kInvalid;
}

Fetched SharedReceiveQueue::fetch(ReceiveRequest& request, std::span<Sge> sges)
{
    const Guard guard{ring().lock()};
    if (corrupt_)
        return Fetched::kCorrupt;
    const Fetched fetched = ring().fetch_receive(request, sges);
    if (fetched == Fetched::kCorrupt) {
        corrupt_ = true;
        env_srq_event(owner_, HCA_EVENT_SRQ_ERROR);
    } else if (fetched == Fetched::kRequest && attr_.limit != 0 && ring().receives_posted() < attr_.limit) {
        attr_.limit = 0;
        env_srq_event(owner_, HCA_EVENT_SRQ_LIMIT);
    }
    return fetched;
}

}  // namespace softhca
