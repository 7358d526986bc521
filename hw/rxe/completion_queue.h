// SPDX-License-Identifier: GPL-2.0
// A completion queue in the rxe format.
#pragma once

#include "hw/rxe/ring.h"
#include "hw/rxe/work_queues.h"

namespace softhca::rxe {

class CompletionRing : public CompletionQueue, public CompletionSink {
public:
    CompletionRing(env_context* mapper, const CqSpec& spec, Ring ring)
        : CompletionQueue(spec.owner), ring_(std::move(ring)), mapper_(mapper)
    {
    }

    Errno resize(u32& entries, Call call) final;
    Published append(const hca_wc& wc) final;
    u32 unpolled() const final { return ring_.unconsumed(); }

protected:
    Ring ring_;

private:
    env_context* mapper_;
};

class KernelCq final : public CompletionRing, public CqPoller {
public:
    using CompletionRing::CompletionRing;
    u32 poll(std::span<hca_wc> out) override;
};

// A process's if it has a `mapper`, and otherwise a KernelCq.
Result<CqHalves> create_completion_queue(env_context* mapper, CqSpec& spec);

}  // namespace softhca::rxe
