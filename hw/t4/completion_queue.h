// SPDX-License-Identifier: GPL-2.0
// T4 completion queues, as the core sees them: a process's, and a kernel consumer's with our host half attached.
#pragma once

#include "hw/rxe/work_queues.h"
#include "hw/t4/host_cq.h"

namespace softhca::t4 {

constexpr u32 kMaxCqCapacity = abi::kMaxCqEntries - 1;

// Everything is called with the lock held.
class DeviceCq : public CompletionQueue {
public:
    DeviceCq(const CqSpec& spec, CqeRing ring) : CompletionQueue(spec.owner), ring_(std::move(ring)) {}

    // Writes the CQE that stands for `completion`. If that is not signalled, the CQE is for the host half alone.
    virtual Published publish(const Cqe& cqe, const Completion& completion) = 0;

protected:
    CqeRing ring_;
};

class ProcessCq final : public DeviceCq {
public:
    static Result<CqHalves> create(env_context* mapper, CqSpec& spec);

    ProcessCq(const CqSpec& spec, CqeRing ring, SharedMemory arm_page)
        : DeviceCq(spec, std::move(ring)), arm_page_(std::move(arm_page))
    {
    }

    Published publish(const Cqe& cqe, const Completion& completion) override;
    // Tells the provider that one of this CQ's QPs has its error flag set.
    void raise_error_flag();

private:
    bool take_arm(Notify entries) override;

    SharedMemory arm_page_;
};

class KernelCq final : public DeviceCq, public CqPoller, public rxe::CompletionSink {
public:
    static Result<CqHalves> create(const CqSpec& spec);

    using DeviceCq::DeviceCq;

    HostCq& host() { return host_; }
    // Follows the host half's additions to the software CQ.
    void check_overflow();

    Published publish(const Cqe& cqe, const Completion& completion) override;
    Published append(const hca_wc& wc) override;
    u32 poll(std::span<hca_wc> out) override;

private:
    HostCq host_{ring_};
};

}  // namespace softhca::t4
