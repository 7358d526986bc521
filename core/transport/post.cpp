// SPDX-License-Identifier: GPL-2.0
// How work reaches a QP: a process's doorbell, or a kernel consumer's chain through the format's host half.
#include "core/transport/qp.h"
#include "core/transport/send_work.h"

namespace softhca {
namespace {

Errno check_send(const Endpoint& qp, const hca_send_wr& wr)
{
    const u8 operation = wr.work.operation;
    if (!operations_of(qp.type).has(operation))
        return Errno::kInvalid;
    if (kLocalOperations.has(operation))
        return Errno::kOk;
    const bool is_inline = (wr.work.flags & HCA_INLINE) != 0;
    const bool fits =
        is_inline ? total_length({wr.sges, wr.sge_count}) <= qp.caps.max_inline : wr.sge_count <= qp.caps.max_send_sge;
    return fits ? Errno::kOk : Errno::kInvalid;
}

Errno post_each(Endpoint& qp, const env_send_wr*& chain)
{
    if (qp.state() < HCA_RTS)
        return Errno::kInvalid;
    for (const env_send_wr* next = nullptr; chain != nullptr; chain = next) {
        hca_send_wr wr{};
        TRY(from_env(env_send_wr_read(chain, qp.type, &wr, &next)));
        // Hardware ignores the flag where the SGEs are a destination.
        if (!kMayBeInline.has(wr.work.operation))
            wr.work.flags &= ~HCA_INLINE;
        TRY(check_send(qp, wr));
        TRY(qp.rings->post_send(wr));
    }
    return Errno::kOk;
}

Errno post_each(Endpoint& qp, const env_recv_wr*& chain)
{
    if (qp.state() == HCA_RESET || qp.receives.shared() != nullptr)
        return Errno::kInvalid;
    for (const env_recv_wr* next = nullptr; chain != nullptr; chain = next) {
        hca_recv_wr wr{};
        TRY(from_env(env_recv_wr_read(chain, &wr, &next)));
        if (wr.sge_count > qp.caps.max_recv_sge)
            return Errno::kInvalid;
        TRY(qp.rings->post_receive(wr));
    }
    return Errno::kOk;
}

}  // namespace

Errno Qp::doorbell()
{
    if (qp_.state() < HCA_RTS) [[unlikely]] {
        const InGate gate{qp_.owner};
        if (qp_.state() < HCA_RTS) {
            qp_.rings->refuse_sends();
            return Errno::kInvalid;
        }
    }
    env_qp_doorbell(qp_.owner);
    return Errno::kOk;
}

Errno Qp::post_sends(const env_send_wr*& chain)
{
    const env_send_wr* first = chain;
    const Guard guard{qp_.rings->post_lock()};
    const Errno error = post_each(qp_, chain);
    if (chain != first) {
        qp_.rings->sends_posted();
        env_qp_posted(qp_.owner);
    }
    return error;
}

Errno Qp::post_receives(const env_recv_wr*& chain)
{
    const env_recv_wr* first = chain;
    const Guard guard{qp_.rings->post_lock()};
    const Errno error = post_each(qp_, chain);
    if (chain != first) {
        qp_.rings->receives_posted();
        if (qp_.failed())
            env_qp_wake(qp_.owner);
    }
    return error;
}

}  // namespace softhca
