// SPDX-License-Identifier: GPL-2.0
// The host half of a queue encodes requests and decodes completions. Only a kernel consumer's queues have one: for a
// process, the stock provider does that work.
#pragma once

#include "core/base/result.h"

namespace softhca {

struct CqPoller {
    // With the CQ's lock held. Returns how many it stored.
    virtual u32 poll(std::span<hca_wc> out) = 0;
};

// Posting happens under the SRQ's lock or the QP's post lock, in a state that allows it. The operation suits the QP's
// type, and the SGEs or the inline data fit the queue's caps. kNoMemory means a full queue.
struct ReceivePoster {
    virtual Errno post_receive(const hca_recv_wr& wr) = 0;

    // The chain comes back at its first bad request.
    Errno post_receives(const env_recv_wr*& chain, u32 max_sge)
    {
        for (const env_recv_wr* next = nullptr; chain != nullptr; chain = next) {
            hca_recv_wr wr{};
            TRY(from_env(env_recv_wr_read(chain, &wr, &next)));
            if (wr.sge_count > max_sge)
                return Errno::kInvalid;
            TRY(post_receive(wr));
        }
        return Errno::kOk;
    }
};

struct QpPoster : ReceivePoster {
    virtual Errno post_send(const hca_send_wr& wr) = 0;
};

}  // namespace softhca
