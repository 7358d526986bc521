// SPDX-License-Identifier: GPL-2.0
// The mistakes in how much a program posts: queue-overflow, missing-receive, and more READs than the peer takes.
#include "core/strict/mismatch.h"
#include "core/strict/request_checker.h"

namespace softhca::strict {
namespace {

constexpr u8 kEndlessRnrRetry = 7;
constexpr Operations kUseReceives = kSends | Operations{HCA_WRITE_IMM};

}  // namespace

// Where the provider refuses a post that does not fit, we never see that post. What shows is a queue that is full for
// good, after which nothing more comes.
void RequestChecker::take_slot(const SendEntry& entry)
{
    SendSlots& slots = progress_.slots;
    const std::optional<u64> outstanding = slots.post(is_signalled(entry));
    if (qp_.state.state() >= HCA_SQE)
        return;
    const bool lets_one_more_in = parts_.unguarded_send_slots > slots.depth();
    progress_.wedged_at = !lets_one_more_in && slots.is_wedged() ? qp_.timers.now() + 100 * kMillisecond : kNever;
    if (!outstanding || parts_.unguarded_send_slots == 0)
        return;
    witness_.report({Kind::kQueueOverflow, 0, {.send = &entry}}, [&](TextWriter& text) {
        text << "It makes " << *outstanding << " sends outstanding, but max_send_wr is " << slots.depth()
             << ". A send keeps its slot until its own or a later completion has been polled, so signal and poll "
                "before the queue is full.";
    });
}

void RequestChecker::report_wedged()
{
    progress_.wedged_at = kNever;
    witness_.report({Kind::kQueueOverflow, 0, {.send = &qp_.sends[qp_.sends.tail() - 1]}}, [&](TextWriter& text) {
        text << "The send queue is full, with a max_send_wr of " << progress_.slots.depth()
             << ", and none of its requests is signalled, so it can never take another. Signal and poll before the "
                "queue is full.";
    });
}

// We answer a READ as soon as it arrives, so a peer that sends too many seldom fails here.
void RequestChecker::count_read(const SendEntry& entry, Note& note)
{
    if ((entry.work().flags & HCA_FENCE) != 0)
        progress_.reads_since_fence = 0;
    note.is_read = entry.is(kAnsweredOperations);
    if (!note.is_read)
        return;
    const u32 in_flight = min<u64>(min(++progress_.reads, ++progress_.reads_since_fence), witness_.end().max_rd_atomic);
    if (in_flight <= progress_.deepest_checked)
        return;
    progress_.deepest_checked = in_flight;
    if (const std::optional<End> peer = witness_.peer())
        Mismatch{witness_, {.send = &entry}}.check_depth(*peer, in_flight);
}

// An adapter may deliver a message the moment that it is posted. Our lateness would give a tardy receive time to come,
// so the peer is told now, and looks for one.
void RequestChecker::announce(const SendEntry& entry)
{
    const End& end = witness_.end();
    if (!entry.is(kUseReceives) || qp_.state.type().type != HCA_QP_RC)
        return;
    ++progress_.messages_posted;
    if (Sanitizer* theirs = end.rnr_retry != kEndlessRnrRetry ? witness_.peers_sanitizer() : nullptr)
        theirs->ends.announce(end, progress_.messages_posted);
}

void RequestChecker::check_announced()
{
    const u64 announced = witness_.announced();
    if (announced == std::exchange(progress_.announcement_checked, announced) || !qp_.state.may_transmit() ||
        !qp_.receives.has_own_queue())
        return;
    // A format may stop counting when it has found many.
    constexpr u32 kCountedExactly = 8;
    const u32 waiting = parts_.queues.receives_posted();
    if (waiting < kCountedExactly && announced > progress_.receives_taken + waiting)
        report_missing_receive(announced, "was posted");
}

void RequestChecker::sought_receive(bool found)
{
    if (!found)
        return report_missing_receive(progress_.receives_taken + 1, "arrived");
    ++progress_.receives_taken;
    const Buffer buffer = qp_.receives.buffer();
    check_pages({witness_.sanitizer().keys, buffer.pd}, buffer.sges, {.receive = qp_.receives.as_culprit()});
}

// Programs that use datagrams expect to lose some.
void RequestChecker::report_missing_receive(u64 message, const char* when) const
{
    const bool retries = qp_.state.type().type != HCA_QP_UC;
    const std::optional<End> peer = witness_.peer();
    if (retries && (!peer || peer->state < HCA_RTS || peer->rnr_retry == kEndlessRnrRetry))
        return;
    witness_.report({Kind::kMissingReceive}, [&](TextWriter& text) {
        text << "This QP had no receive for the peer's message number " << message << " when that " << when;
        if (retries)
            text << ", and the peer's rnr_retry is " << peer->rnr_retry;
        else
            text << ", and UC drops it";
        text << ". Post the receive before the peer may send" << (retries ? ", or set its rnr_retry to 7." : ".");
    });
}

}  // namespace softhca::strict
