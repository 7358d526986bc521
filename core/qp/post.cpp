// SPDX-License-Identifier: GPL-2.0
// How work reaches a QP: a process's doorbell, or a kernel consumer's chain through the format's host half.
#include "core/qp/qp.h"

namespace softhca {
namespace {

Errno check_send(const QpType& type, const hca_qp_caps& caps, const hca_send_wr& wr)
{
    const u8 operation = wr.work.operation;
    if (!type.operations.has(operation) || (kProcessOperations | kNop).has(operation))
        return Errno::kInvalid;
    if (kLocalOperations.has(operation))
        return Errno::kOk;
    const bool is_inline = (wr.work.flags & HCA_INLINE) != 0;
    const bool fits =
        is_inline ? total_length({wr.sges, wr.sge_count}) <= caps.max_inline : wr.sge_count <= caps.max_send_sge;
    return fits ? Errno::kOk : Errno::kInvalid;
}

}  // namespace

Errno Qp::post_each(const env_send_wr*& chain)
{
    if (halves_.host == nullptr || state_.state() < HCA_RTS)
        return Errno::kInvalid;
    for (const env_send_wr* next = nullptr; chain != nullptr; chain = next) {
        hca_send_wr wr{};
        TRY(from_env(env_send_wr_read(chain, state_.type().type, &wr, &next)));
        // Hardware ignores the flag where the SGEs are a destination.
        if (!kMayBeInline.has(wr.work.operation))
            wr.work.flags &= ~HCA_INLINE;
        TRY(check_send(state_.type(), caps_, wr));
        TRY(halves_.host->post_send(wr));
    }
    return Errno::kOk;
}

Errno Qp::doorbell()
{
    if (state_.state() < HCA_RTS) [[unlikely]] {
        const InGate gate{state_};
        if (state_.state() < HCA_RTS) {
            queues().refuse_sends();
            observer_.refused_post(state_.state());
            return Errno::kInvalid;
        }
    }
    env_qp_doorbell(state_.owner());
    return Errno::kOk;
}

Errno Qp::post_sends(const env_send_wr*& chain)
{
    const env_send_wr* first = chain;
    Errno error;
    {
        const Guard guard{queues().post_lock()};
        error = post_each(chain);
    }
    if (chain != first)
        env_qp_posted(state_.owner());
    return error;
}

Errno Qp::post_receives(const env_recv_wr*& chain)
{
    const env_recv_wr* first = chain;
    const Guard guard{queues().post_lock()};
    if (halves_.host == nullptr || state_.state() == HCA_RESET || !receives_.has_own_queue())
        return Errno::kInvalid;
    const Errno error = halves_.host->post_receives(chain, caps_.max_recv_sge);
    if (chain != first && state_.failed())
        env_qp_wake(state_.owner());
    return error;
}

}  // namespace softhca
