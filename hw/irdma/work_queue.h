// SPDX-License-Identifier: GPL-2.0
// The device half of one work queue, send or receive: takes WQEs from its ring, and reports their fate as CQEs.
//
// Success takes a CQE for each signalled request. Failure takes one *flush entry* for the whole queue, which the
// provider *replays*: it reports the same CQE once for each request that it has outstanding, the first with the entry's
// error and the others as flushed. The entry is held back until all that is posted has come back from the core.
//
// Five positions follow each other round the ring. When all is well there are three:
//
//              reported_               returned_               cursor_
//   ---------------|-----------------------|----------------------|------------------>
//    the provider  | succeeded unsignalled,|  fetched, and still  |  not fetched
//    has been told | and so not told yet   |  in the core         |
//
// While failures wait for their flush entry, which will tell of them all, there are two more:
//
//             first_failed_       before_last_failed_     returned_ = reported_       cursor_
//   ---------------|-----------------------|----------------------|----------------------|----->
//     succeeded    |   failed or flushed   |  the latest of those |  still in the core   |
#pragma once

#include "hw/irdma/completion_ring.h"
#include "hw/irdma/wqe.h"

namespace softhca::irdma {

// Called inside the QP's gate.
class WorkQueue : Immovable {
public:
    // `stride` is the size of a receive WQE, and 1 for a send queue, whose WQEs may start anywhere.
    WorkQueue(WorkRing ring, u32 stride, CompletionRing& cq, const Origin& origin, WrLog* log)
        : ring_(ring), stride_(stride), cq_(cq), origin_(origin), log_(log)
    {
    }

    const WorkRing& ring() const { return ring_; }
    // Where the next WQE will be.
    const Position& cursor() const { return cursor_; }

    Fetched fetch(Dialect dialect, SendRequest& request, SendPayload payload);
    Fetched fetch(ReceiveRequest& request, std::span<Sge> sges);
    u32 count_receives() const;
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
    WrLog* log_;

    Position cursor_ = 0;
    Position returned_ = 0;
    Position reported_ = 0;
    Position first_failed_ = 0;
    Position before_last_failed_ = 0;
    u32 in_core_ = 0;  // Requests.
    bool skipped_lap_ = false;
    Failure failure_{};                      // Not published yet.
    std::optional<FlushEntry> flush_entry_;  // A process's latest, unless something has succeeded since.
};

}  // namespace softhca::irdma
