// SPDX-License-Identifier: GPL-2.0
// Follows the requests of one QP on a strict device, from their posts to their completions, and makes them late.
#pragma once

#include "core/qp/transport.h"
#include "core/strict/buffers.h"
#include "core/strict/lateness.h"
#include "core/strict/send_slots.h"
#include "core/strict/witness.h"

namespace softhca::strict {

class RequestChecker final : public Checker {
public:
    RequestChecker(const Witness& witness, const Parts& parts)
        : witness_(witness), parts_(parts), qp_(parts.qp), buffers_(witness.sanitizer().keys, qp_.sends.pd())
    {
    }
    Errno allocate() { return notes_.allocate(qp_.sends.capacity()); }

    void begin_run() override;
    void end_run() override;
    bool hasten() override;
    void reset() override;

    bool may_fetch() override { return qp_.state.state() != HCA_RTS || may_work(); }
    void fetched(u64 index) override;
    bool may_start(u64 index) override;
    void finished(u64 index, u8 status) override;

    void sought_receive(bool found) override;
    void exposed(const Region& region, const Sge& range, u32 rights) override;
    void complete(std::span<const Completions::Item> items) override;

private:
    // What is known of a request in the private queue.
    struct Note {
        Instant start_at;
        Nanoseconds grace;       // The part of its delay that starts anew if nothing has been posted since.
        std::optional<u64> sum;  // Of its buffer.
        bool sum_at_start;       // It is fenced behind a READ or an atomic that fills its buffer.
        bool started;
        bool is_read;  // It counts in `reads`.
    };

    // All that a return to RESET forgets.
    struct Progress {
        explicit Progress(const Parts& parts) : slots(parts.max_send_wr, parts.send_cq) {}

        SendSlots slots;
        std::optional<Delays> delays;
        Instant wedged_at = kNever;
        u64 reads = 0, reads_since_fence = 0;  // The first are unfinished. Both include atomics.
        u32 deepest_checked = 0;
        bool mtu_checked = false;
        u64 messages_posted = 0, receives_taken = 0;
        u64 announcement_checked = 0;
    };

    Note& note_of(u64 index) const { return notes_[index % notes_.size()]; }
    bool is_signalled(const SendEntry& entry) const
    {
        return parts_.signal_all || (entry.work().flags & HCA_SIGNALLED) != 0;
    }
    bool may_work();
    Delays& delays();

    // ---- In buffer_checks.cpp ----

    void note_buffer(u64 index);
    bool depends_on_read(u64 index);
    std::optional<u64> sum(const SendEntry& entry);
    void check_unchanged(const SendEntry& entry, const Note& note);
    void check_pages(const Buffers& buffers, std::span<const Sge> sges, const Culprit& request) const;
    void report_stale(const Sge& range, const Culprit& request) const;

    // ---- In queue_checks.cpp ----

    void take_slot(const SendEntry& entry);
    void report_wedged();
    void count_read(const SendEntry& entry, Note& note);
    void announce(const SendEntry& entry);
    void check_announced();
    void report_missing_receive(u64 message, const char* when) const;

    void deliver(const Completions::Item& item);
    void release(Instant until);

    const Witness& witness_;
    const Parts parts_;
    const QpParts& qp_;
    const Buffers buffers_;
    Array<Note> notes_;
    Progress progress_{parts_};
    std::array<HeldCompletions, 2> held_;  // The sends' and the receives'.
    bool hastened_ = false;
    u64 work_ = 0;  // The bytes that this run has looked at.
};

}  // namespace softhca::strict
