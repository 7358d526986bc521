// SPDX-License-Identifier: GPL-2.0
// The host half of a send queue: it posts WQEs, and turns CQEs into completions in the order of posting.
#pragma once

#include "hw/t4/host_queue.h"

namespace softhca::t4 {

class HostSendQueue : public HostQueue {
public:
    using HostQueue::HostQueue;
    Errno allocate() { return requests_.allocate(circle().size()); }

    Errno post(const hca_send_wr& wr, bool signal_all);

    // Takes a CQE from the send queue, or a READ response.
    void accept(const Cqe& cqe, SoftwareCq& out);
    // Ends every request before `stop`, the last `unexecuted` of which the device never finished.
    void flush(u32 stop, u32 unexecuted, SoftwareCq& out);
    void restart(Cursor cursor);

private:
    struct Request {
        bool is_read() const { return kReads.has(operation); }
        // Whether later completions wait for this one's CQE.
        bool awaited() const { return !reported && (signalled || is_read()); }
        bool visible() const { return signalled || outcome.error != abi::kNoError; }

        u64 wr_id;
        u32 length;
        u8 operation;
        bool signalled;
        bool reported;  // Its CQE has come, with this outcome.
        Outcome outcome;
    };

    void accept_read_response(const Cqe& cqe, SoftwareCq& out);
    void report(u32 index, Outcome outcome, SoftwareCq& out);
    void retire(SoftwareCq& out);

    Array<Request> requests_;
    u32 parked_ = 0;       // Outstanding requests that have been reported.
    u32 read_search_ = 0;  // No outstanding READ before this index waits for its response.
};

}  // namespace softhca::t4
