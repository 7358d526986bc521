// SPDX-License-Identifier: GPL-2.0
// When each check is made, and when requests may start and complete.
#include "core/strict/request_checker.h"

#include "core/strict/mismatch.h"

namespace softhca::strict {

void RequestChecker::begin_run()
{
    work_ = 0;
    check_announced();
}

void RequestChecker::end_run()
{
    const Instant now = qp_.timers.now();
    const bool running = qp_.state.state() == HCA_RTR || qp_.state.state() == HCA_RTS;
    release(std::exchange(hastened_, false) || !running ? kNever : now);
    if (progress_.wedged_at <= now)
        report_wedged();
    qp_.timers.wake_by(min(progress_.wedged_at, min(held_[0].first_due(), held_[1].first_due())));
}

bool RequestChecker::hasten()
{
    if (progress_.wedged_at != kNever)
        report_wedged();
    hastened_ = !held_[0].empty() || !held_[1].empty();
    return hastened_;
}

void RequestChecker::reset()
{
    for (HeldCompletions& held : held_)
        held.abandon();
    progress_ = Progress{parts_};
}

// Checks count for nothing in the run's budget, so they have a bound of their own.
bool RequestChecker::may_work()
{
    if (work_ >= Buffers::kMostSummed)
        qp_.budget.run_again();
    return work_ < Buffers::kMostSummed;
}

// The addresses give the two ends of a connection different delays.
Delays& RequestChecker::delays()
{
    if (!progress_.delays) {
        const u64 seed = split_mix(witness_.sanitizer().config.seed, witness_.ordinal());
        progress_.delays.emplace(split_mix(split_mix(seed, witness_.end().source[1]), witness_.end().destination[1]));
    }
    return *progress_.delays;
}

void RequestChecker::fetched(u64 index)
{
    const SendEntry& entry = qp_.sends[index];
    Note& note = note_of(index) = {};
    take_slot(entry);
    if (entry.failed() || qp_.state.state() >= HCA_SQE)
        return;
    note.grace = delays().before_start() / 2;
    note.start_at = qp_.timers.now() + note.grace;
    check_pages(buffers_, entry.sges(), {.send = &entry});
    note_buffer(index);
    count_read(entry, note);
    announce(entry);
}

bool RequestChecker::may_start(u64 index)
{
    const SendEntry& entry = qp_.sends[index];
    Note& note = note_of(index);
    if (note.started)
        return true;
    // The first half may have passed while the whole machine stood still, as a guest can, and the program with it.
    if (const Instant now = qp_.timers.now(); now >= note.start_at && note.grace != 0)
        note.start_at = (index + 1 == qp_.sends.tail() ? now : note.start_at) + std::exchange(note.grace, 0);
    if (qp_.timers.now() < note.start_at) {
        qp_.timers.wake_by(note.start_at);
        return false;
    }
    if (!may_work())
        return false;
    note.started = true;
    check_pages(buffers_, entry.sges(), {.send = &entry});
    // An unsignalled request has no completion to wait for, and its program may rightly go by the peer's reply.
    if (note.sum_at_start)
        note.sum = sum(entry);
    else if (!is_signalled(entry))
        check_unchanged(entry, note);
    return true;
}

void RequestChecker::finished(u64 index, u8 status)
{
    const SendEntry& entry = qp_.sends[index];
    const Note& note = note_of(index);
    progress_.reads -= note.is_read ? 1 : 0;
    if (status != HCA_SUCCESS)
        return;
    if (is_signalled(entry))
        check_unchanged(entry, note);
    if (!entry.is(kLocalOperations | kNop) && !std::exchange(progress_.mtu_checked, true)) {
        if (const std::optional<End> peer = witness_.peer())
            Mismatch{witness_, {.send = &entry}}.check_path_mtu(*peer);
    }
}

// An error is never late, so that it comes before the events and the flush. An XRC SRQ is ours only for this run.
void RequestChecker::complete(std::span<const Completions::Item> items)
{
    for (const Completions::Item& item : items) {
        if (item.completion.wc.status != HCA_SUCCESS || (item.srq != nullptr && item.srq->is_xrc())) {
            release(kNever);
            deliver(item);
            continue;
        }
        HeldCompletions& held = held_[item.of_receive ? 1 : 0];
        const Nanoseconds delay = item.completion.signalled ? delays().before_completion(item.of_receive) : 0;
        if (held.full())
            deliver(held.take());
        if (delay == 0 && held.empty())
            deliver(item);
        else
            held.add(item, qp_.timers.now() + delay);
    }
}

void RequestChecker::deliver(const Completions::Item& item)
{
    parts_.completions.deliver({&item, 1});
    if (!item.of_receive)
        progress_.slots.complete(item.completion.signalled);
}

void RequestChecker::release(Instant until)
{
    for (HeldCompletions& held : held_) {
        while (!held.empty() && held.first_due() <= until)
            deliver(held.take());
    }
}

}  // namespace softhca::strict
