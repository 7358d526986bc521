// SPDX-License-Identifier: GPL-2.0
// A device's XRC SRQs, by the numbers with which a peer's requests name them.
#pragma once

#include "core/base/directory.h"
#include "core/queue/receive_queue.h"

namespace softhca {

// No QP keeps one alive, so a run holds it while it uses it, as it does a region.
struct XrcSrq {
    u64 domain = 0;
    u64 serial = 0;  // Never used twice, unlike its number.
    SharedReceiveQueue* queue = nullptr;
    CompletionQueue* cq = nullptr;
    std::atomic<u32> holds = 0;
};

class XrcTable {
public:
    Errno publish(u32 number, XrcSrq& srq)
    {
        TRY(directory_.prepare(number, Sleep::kAllowed));
        const Guard guard{lock_};
        srq.serial = ++serials_;
        directory_.store(number, &srq);
        return Errno::kOk;
    }

    // Sleeps until the holds have gone.
    void withdraw(u32 number, const XrcSrq& srq)
    {
        {
            const Guard guard{lock_};
            directory_.store(number, nullptr);
        }
        while (srq.holds != 0)
            env_pause();
    }

    // Null unless the domain has an SRQ of this number.
    XrcSrq* hold(u32 number, u64 domain)
    {
        const Guard guard{lock_};
        XrcSrq* srq = number < kNumberEnd ? directory_.find(number) : nullptr;
        if (srq == nullptr || srq->domain != domain)
            return nullptr;
        ++srq->holds;
        return srq;
    }

private:
    static constexpr u32 kNumberEnd = std::bit_ceil(kCoreLimits.max_srq + 1);

    SpinLock lock_{ENV_LOCK_TABLE};
    Directory<XrcSrq, kNumberEnd> directory_;
    u64 serials_ = 0;
};

}  // namespace softhca
