// SPDX-License-Identifier: GPL-2.0
// The life of a send request on any kind of QP: fetched, checked, started in order, and completed in order or not.
#pragma once

#include "core/qp/completions.h"
#include "core/qp/memory_access.h"

namespace softhca {

// Some of a message: `bytes` from our own memory, and then `length` bytes of a buffer.
struct Payload {
    std::span<const u8> bytes;
    Buffer buffer{};
    u32 offset = 0;
    u32 length = 0;
};

class Sends : public SendQueue, Immovable {
public:
    struct Settings {
        PdNumber pd;
        CompletionQueue* cq;
        u64 max_message_bytes;
        bool signal_all;
    };

    Sends(const Settings& settings, QpState& qp, WorkQueues& queues, Completions& completions, MemoryAccess& memory,
          Budget& budget, const Monitor& monitor)
        : settings_(settings), qp_(qp), queues_(queues), completions_(completions), memory_(memory), budget_(budget),
          monitor_(monitor)
    {
    }

    // Copies posted requests into the private queue until it is full. A corrupt ring fails the QP.
    void fetch();
    // The next request that is for the wire, if it may start now. Local operations before it are carried out.
    SendEntry* next_to_start();
    // Completes finished requests from the head. One that has failed there stops the QP, or just its send queue.
    void retire();
    void fail_oldest(hca_status status);
    // For a transport that promises no order, on a format that needs none: completes a request that has started, ahead
    // of any before it. An error fails that request alone. Its place is free once the earlier ones have completed.
    void complete_alone(u64 index, hca_status status);

    // For a transport whose requests are done once they are sent. `begin` hears of each, and `send` is then called
    // until it returns true, for all of it, or has failed the request.
    template <typename Begin, typename Send>
    void send_each(Begin begin, Send send)
    {
        if (qp_.state() == HCA_RTS)
            fetch();
        while (qp_.state() < HCA_SQE) {
            if (!has_started()) {
                SendEntry* fresh = next_to_start();
                if (fresh == nullptr)
                    return;
                begin(*fresh);
                start();
            }
            SendEntry& entry = (*this)[head()];
            if (send(entry))
                entry.finish();
            else if (!entry.failed())
                return;
            retire();
        }
    }

    PdNumber pd() const { return settings_.pd; }
    // Where a request's data comes from, or goes to.
    Buffer buffer_of(const SendEntry& entry) const
    {
        return {entry.sges(), settings_.pd, entry.is(kReads | kAtomics) ? u32{HCA_LOCAL_WRITE} : kLocalRead};
    }

    Payload payload_of(const SendEntry& entry, u32 offset, u32 bytes) const
    {
        const std::span<const u8> own = entry.inline_data();
        if (offset >= own.size())
            return {.buffer = buffer_of(entry), .offset = static_cast<u32>(offset - own.size()), .length = bytes};
        const u32 taken = min<size_t>(bytes, own.size() - offset);
        return {.bytes = own.subspan(offset, taken), .buffer = buffer_of(entry), .length = bytes - taken};
    }

private:
    friend class Qp;

    // False if the budget has run out.
    bool flush();
    hca_status check(SendEntry& entry) const;
    bool must_wait(const SendEntry& entry) const;
    bool change_key(SendEntry& entry);
    void complete(u64 index, u8 status);

    const Settings settings_;
    QpState& qp_;
    WorkQueues& queues_;
    Completions& completions_;
    MemoryAccess& memory_;
    Budget& budget_;
    const Monitor& monitor_;
};

}  // namespace softhca
