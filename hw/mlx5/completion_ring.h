// SPDX-License-Identifier: GPL-2.0
// A process's CQ. Entries are counted without wrapping, and an entry's owner bit says on which lap it was written.
#pragma once

#include "core/queue/format.h"
#include "hw/doorbell.h"
#include "hw/mlx5/record.h"

namespace softhca::mlx5 {

// The doorbell knows queues by number, and CQs have numbers of their own.
constexpr u32 watch_of_cq(u32 number)
{
    return number | 1U << 24;
}

class CompletionRing final : public CompletionQueue, Watch {
public:
    struct Slots {
        SharedMemory memory;
        u32 count = 0;
        u32 bytes = 0;
    };

    CompletionRing(const CqSpec& spec, env_context* process, Doorbell& doorbell, Slots slots, Record record);
    ~CompletionRing() override { doorbell_.remove(*this); }
    static Result<CqHalves> create(CqSpec& spec, env_context* process, Doorbell& doorbell);

    Errno resize(u32& entries, Call call) override;

    // ---- With the lock held. A request's cookie has its counter, and above that a send's opcode ----

    Published publish_send(const Completion& completion, u32 user_index);
    Published publish_receive(const Completion& completion, u32 user_index);

private:
    bool take_arm(Notify entries) override;
    env_qp* look() override;
    Published publish(abi::Cqe& cqe, abi::CqeKind kind, const Completion& completion);
    void write(abi::Cqe& cqe, u8 kind_and_flags);
    u32 unconsumed() const;

    env_context* const process_;
    Doorbell& doorbell_;
    const u32 flags_;
    Slots slots_;
    Record record_;

    u64 produced_ = 0;
    u64 solicited_end_ = 0;  // What `produced_` was after the last entry that was solicited or failed.
    u64 announced_ = 0;      // What it was at the last event.
    u32 known_free_ = 0;
    u32 last_arm_ = ~0U;  // Under the doorbell's lock.

    // The provider consumes a resize's entry at once, but says so only when it next polls.
    u32 record_at_resize_ = 0;
    u32 unreported_ = 0;
};

}  // namespace softhca::mlx5
