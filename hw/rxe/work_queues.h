// SPDX-License-Identifier: GPL-2.0
// Send, receive and shared receive queues in the rxe format.
#pragma once

#include "core/queue/format.h"

namespace softhca::rxe {

// All that these queues need of a CQ. So another format may use them, with CQs of its own, for the kernel QPs that its
// rings cannot express.
struct CompletionSink {
    // With the CQ's lock held.
    virtual Published append(const hca_wc& wc) = 0;
};

// These make a process's queues if they have a `mapper`, and otherwise a kernel consumer's.
Result<QpHalves> create_work_queues(env_context* mapper, QpSpec& spec, CqPair<CompletionSink> cqs);
Result<SrqHalves> create_shared_receives(env_context* mapper, SrqSpec& spec);

// Makes all of a kernel consumer's queues, CQs included.
struct KernelQueues final : QueueFactory {
    Result<CqHalves> create_cq(CqSpec& spec) override;
    Result<SrqHalves> create_srq(SrqSpec& spec) override { return create_shared_receives(nullptr, spec); }
    Result<QpHalves> create_qp(QpSpec& spec) override;
};
extern KernelQueues kernel_queues;

template <typename Cq>
Result<QpHalves> create_work_queues_on(env_context* mapper, QpSpec& spec)
{
    auto cqs = TRY_GET(spec.cqs_as<Cq>());
    return create_work_queues(mapper, spec, {cqs.send, cqs.receive});
}

}  // namespace softhca::rxe
