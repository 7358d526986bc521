// SPDX-License-Identifier: GPL-2.0
// The device half of one work queue, send or receive: takes WQEs from its ring, and reports their fate as CQEs.
//
// Success takes a CQE for each signalled request. Failure takes one flush entry for the whole queue, which the consumer
// replays over its outstanding requests. The entry is held back until all that is posted has come back from the core.
#pragma once

#include "hw/irdma/completion_ring.h"
#include "hw/irdma/wqe.h"

namespace softhca::irdma {

// Called inside the QP's gate.
class WorkQueue : Immovable {
public:
    // `stride` is the size of a receive WQE, and 1 for a send queue, whose WQEs may start anywhere.
    WorkQueue(WorkRing ring, u32 stride, CompletionRing& cq, const Origin& origin, Ledger* ledger)
        : ring_(ring), stride_(stride), cq_(cq), origin_(origin), ledger_(ledger)
    {
    }

    const WorkRing& ring() const { return ring_; }
    // Where the next WQE will be.
    Position cursor() const { return cursor_; }

    Fetched fetch(Dialect dialect, SendRequest& request, SendPayload payload);
    Fetched fetch(ReceiveRequest& request, std::span<Sge> sges);
    // With the CQ's lock held.
    Published complete(const Completion& completion);
    // Publishes a flush entry that had to wait. It may take the CQ's lock.
    void catch_up();
    void flushed() { skipped_lap_ = false; }
    // Skips what is posted: a provider never rewinds its rings. Takes the CQ's lock.
    void reset();

private:
    struct FlushEntry {
        SlotCursor place;
        Position first_failed;
    };

    std::optional<u64> next_header();
    u32 take(u32 quanta);
    void record_failure(const Completion& completion, Position at);
    void settle_failure();
    void publish_failure();
    u32 replay_index(Position at) const { return ring_.index(at) / stride_; }

    WorkRing ring_;
    u32 stride_;
    CompletionRing& cq_;
    Origin origin_;
    Ledger* ledger_;

    // In the order in which they trail each other.
    Position cursor_ = 0;
    Position returned_ = 0;  // The end of the last request that the core gave back.
    Position reported_ = 0;  // The end of the last one that the consumer was, or will be, told of.
    u32 in_core_ = 0;
    bool skipped_lap_ = false;

    Failure failure_{};                      // Not published yet.
    Position first_failed_ = 0;              // Where its first request is.
    Position before_last_failed_ = 0;        // Where the request before its last one ends.
    std::optional<FlushEntry> flush_entry_;  // A process's latest, unless something has succeeded since.
};

}  // namespace softhca::irdma
