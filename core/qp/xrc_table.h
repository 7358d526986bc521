// SPDX-License-Identifier: GPL-2.0
// A device's XRC SRQs, by the numbers with which a peer's requests name them.
#pragma once

#include "core/base/directory.h"
#include "core/qp/srq.h"

namespace softhca {

// Where a QP's receives come from and complete, and the PD in which its peer's keys are looked up.
struct ReceiveSource {
    PdNumber pd;
    SharedReceiveQueue* srq;  // Null for the QP's own ring.
    CompletionQueue* cq;
};

// No QP keeps an XRC SRQ alive, so a run takes a reference while it uses one, as it does to a region.
class XrcSrq : Immovable {
public:
    bool published() const { return serial_ != 0; }
    // Never used twice, unlike its number.
    u64 serial() const { return serial_; }
    const ReceiveSource& source() const { return source_; }
    void release() { --references_; }

private:
    friend class XrcTable;

    u64 domain_ = 0;
    u64 serial_ = 0;
    ReceiveSource source_{};
    std::atomic<u32> references_ = 0;
};

class XrcTable {
public:
    Errno publish(u32 number, XrcSrq& srq, u64 domain, const ReceiveSource& source)
    {
        TRY(directory_.prepare(number, Sleep::kAllowed));
        const Guard guard{lock_};
        srq.domain_ = domain;
        srq.source_ = source;
        srq.serial_ = ++serials_;
        directory_.store(number, &srq);
        return Errno::kOk;
    }

    // Sleeps until no run uses it.
    void withdraw(u32 number, const XrcSrq& srq)
    {
        {
            const Guard guard{lock_};
            directory_.store(number, nullptr);
        }
        while (srq.references_ != 0)
            env_pause();
    }

    // Null unless the domain has an SRQ of this number.
    XrcSrq* acquire(u32 number, u64 domain)
    {
        const Guard guard{lock_};
        XrcSrq* srq = number < kNumberEnd ? directory_.find(number) : nullptr;
        if (srq == nullptr || srq->domain_ != domain)
            return nullptr;
        ++srq->references_;
        return srq;
    }

private:
    static constexpr u32 kNumberEnd = std::bit_ceil(kCoreLimits.max_srq + 1);

    SpinLock lock_{ENV_LOCK_TABLE};
    Directory<XrcSrq, kNumberEnd> directory_;
    u64 serials_ = 0;
};

}  // namespace softhca
