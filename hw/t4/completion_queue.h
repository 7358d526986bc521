// SPDX-License-Identifier: GPL-2.0
// T4 completion queues, as the core sees them: a process's, and a kernel consumer's with our host half attached.
#pragma once

#include "hw/t4/host_cq.h"

namespace softhca::t4 {

constexpr u32 kMaxCqCapacity = abi::kMaxCqEntries - 1;

Result<Owned<CompletionQueue>> create_completion_queue(CqSpec& spec);

// Everything is called with the lock held.
class DeviceCq : public CompletionQueue {
public:
    DeviceCq(const CqSpec& spec, CqeRing ring) : CompletionQueue(spec), ring_(std::move(ring)) {}

    // A CQE that is not `signalled` is for the host half alone.
    virtual Published publish(const Cqe& cqe, bool signalled) = 0;
    // Tells the provider that one of this CQ's QPs has its error flag set.
    void raise_error_flag();

    bool take_arm(bool urgent) override { return arm_.take(urgent); }

protected:
    CqeRing& ring() { return ring_; }
    void latch_arm(bool solicited_only) { arm_.set(solicited_only); }

private:
    CqeRing ring_;
    ArmLatch arm_;
};

class KernelCq final : public DeviceCq {
public:
    using DeviceCq::DeviceCq;

    HostCq& host() { return host_; }
    // Follows the host half's additions to the software CQ.
    void check_overflow();

    Published publish(const Cqe& cqe, bool signalled) override;
    Published append(const hca_wc& wc) override;
    bool arm(bool solicited_only) override;
    u32 poll(std::span<hca_wc> out) override;

private:
    HostCq host_{ring()};
};

}  // namespace softhca::t4
