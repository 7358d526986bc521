// SPDX-License-Identifier: GPL-2.0
// How work reaches a QP: a process's doorbell, or a kernel consumer's chain through the format's host half.
#include "core/qp/qp.h"

namespace softhca {
namespace {

Errno check_send(const Endpoint& ep, const hca_send_wr& wr)
{
    const u8 operation = wr.work.operation;
    if (!ep.traits.operations.has(operation) || (kProcessOperations | kNop).has(operation))
        return Errno::kInvalid;
    if (kLocalOperations.has(operation))
        return Errno::kOk;
    const bool is_inline = (wr.work.flags & HCA_INLINE) != 0;
    const bool fits =
        is_inline ? total_length({wr.sges, wr.sge_count}) <= ep.caps.max_inline : wr.sge_count <= ep.caps.max_send_sge;
    return fits ? Errno::kOk : Errno::kInvalid;
}

Errno post_each(const Endpoint& ep, QpPoster* poster, const env_send_wr*& chain)
{
    if (poster == nullptr || ep.state() < HCA_RTS)
        return Errno::kInvalid;
    for (const env_send_wr* next = nullptr; chain != nullptr; chain = next) {
        hca_send_wr wr{};
        TRY(from_env(env_send_wr_read(chain, ep.traits.type, &wr, &next)));
        // Hardware ignores the flag where the SGEs are a destination.
        if (!kMayBeInline.has(wr.work.operation))
            wr.work.flags &= ~HCA_INLINE;
        TRY(check_send(ep, wr));
        TRY(poster->post_send(wr));
    }
    return Errno::kOk;
}

}  // namespace

Errno Qp::doorbell()
{
    if (endpoint_.state() < HCA_RTS) [[unlikely]] {
        const InGate gate{endpoint_};
        if (endpoint_.state() < HCA_RTS) {
            if (doorbells_ != nullptr)
                doorbells_->refuse_sends();
            return Errno::kInvalid;
        }
    }
    env_qp_doorbell(endpoint_.owner);
    return Errno::kOk;
}

Errno Qp::post_sends(const env_send_wr*& chain)
{
    const env_send_wr* first = chain;
    Errno error;
    {
        const Guard guard{endpoint_.queues->post_lock()};
        error = post_each(endpoint_, poster_, chain);
    }
    if (chain != first)
        env_qp_posted(endpoint_.owner);
    return error;
}

Errno Qp::post_receives(const env_recv_wr*& chain)
{
    const env_recv_wr* first = chain;
    const Guard guard{endpoint_.queues->post_lock()};
    if (poster_ == nullptr || endpoint_.state() == HCA_RESET || !endpoint_.has_receive_queue)
        return Errno::kInvalid;
    const Errno error = poster_->post_receives(chain, endpoint_.caps.max_recv_sge);
    if (chain != first && endpoint_.failed())
        env_qp_wake(endpoint_.owner);
    return error;
}

}  // namespace softhca
