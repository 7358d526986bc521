// SPDX-License-Identifier: GPL-2.0
// A kernel consumer's CQ: the device's ring, with our own host half to poll it.
#pragma once

#include "hw/irdma/completion_ring.h"
#include "hw/irdma/wr_log.h"

namespace softhca::irdma {

class HostCq final : public CompletionRing, public CqPoller {
public:
    static Result<CqHalves> create(CqSpec& spec);

    HostCq(const CqSpec& spec, SharedMemory memory, Array<WrLog*> logs);

    Published publish(const Cqe& cqe, WrLog* log) override;
    u32 poll(std::span<hca_wc> out) override;
    // Empties the log, and drops the entries that lead to it. Takes the lock.
    void forget(WrLog& log);

private:
    std::optional<Cqe> front() const;
    void pop(const Cqe& cqe);

    // For each slot, so that no ring carries a kernel pointer. Null for an entry that has been dropped.
    Array<WrLog*> logs_;
    u32 vacancies_;
    SlotCursor consumer_;
    u32 replayed_ = 0;  // How many of its requests the front entry has yielded.
};

}  // namespace softhca::irdma
