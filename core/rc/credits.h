// SPDX-License-Identifier: GPL-2.0
// End-to-end flow control: an ACK's credit count says how many receives are posted, and the requester sends no more
// messages than that. It starts with an RNR NAK, so a connection that never runs short of receives pays nothing.
#pragma once

#include "core/endpoint/run.h"

namespace softhca::rc {

constexpr Operations kUseReceives = kSends | Operations{HCA_WRITE_IMM};

// The responder's half. An SRQ has no credits.
class CreditSource {
public:
    void ran_out(const Run& run) { until_ = run.ep.has_receive_queue ? run.now + kShortage : kAtOnce; }
    bool in_use(Instant now) const { return now < until_; }

    // The syndrome for an ACK that is about to be sent.
    u8 advertise(const Run& run)
    {
        poll_.clear();
        if (run.now >= until_) [[likely]]
            return kAck;
        const u32 receives = receives_of(run.ep);
        if (receives == 0) {
            ran_out(run);
            poll_.set(run.now + kSoonestPoll);
        }
        return ack_with_credits(receives);
    }

    // Whether an unsolicited ACK is due. A process posts receives without telling the device, so this has to look.
    bool replenished(const Run& run)
    {
        if (!poll_.armed()) [[likely]]
            return false;
        if (run.now >= until_ || receives_of(run.ep) != 0) {
            poll_.clear();
            return true;
        }
        const Nanoseconds waited = kShortage - (until_ - run.now);
        poll_.set(run.now + min(max(waited / 2, kSoonestPoll), kLatestPoll));
        return false;
    }

    Instant deadline() const { return poll_.at(); }

private:
    static constexpr Nanoseconds kShortage = 1000 * kMillisecond;
    static constexpr Nanoseconds kSoonestPoll = 20 * kMicrosecond;
    static constexpr Nanoseconds kLatestPoll = 2 * kMillisecond;

    static u32 receives_of(const Endpoint& ep) { return ep.queues->receives_posted() + (ep.receive.holding() ? 1 : 0); }

    Instant until_;
    Deadline poll_;
};

// The requester's half. It counts only messages that use a receive.
class CreditLimit {
public:
    void ran_out()
    {
        obeyed_ = true;
        limit_ = completed_;
    }

    // The ACK is for the latest packet that has been acknowledged.
    void hear(u8 syndrome)
    {
        obeyed_ &= (syndrome & kAck) != kAck;
        if (obeyed_)
            limit_ = max(limit_, completed_ + value_of_code(syndrome & kAck));
    }

    bool exhausted() const { return obeyed_ && begun_ >= limit_; }

    // With no credit and no ACK to come, a message waits a while and then goes anyway, since an unsolicited ACK may be
    // lost. The specification calls that a limited request.
    bool has_waited(const Run& run)
    {
        if (wait_until_ == kNever) {
            run.count(hca_credit_waits);
            wait_until_ = run.now + kMillisecond + run.ep.path.rtt();
        }
        return run.now >= wait_until_;
    }

    void begin_message()
    {
        ++begun_;
        wait_until_ = kNever;
    }
    void complete_message() { begun_ = max(begun_, ++completed_); }
    // `partly_done` is 1 if the oldest will go on from its middle.
    void rewind(u32 partly_done) { begun_ = completed_ + partly_done; }

    Instant deadline(Instant now) const { return now < wait_until_ ? wait_until_ : kNever; }

private:
    u64 completed_ = 0;
    u64 begun_ = 0;
    u64 limit_ = 0;
    Instant wait_until_ = kNever;
    bool obeyed_ = false;
};

}  // namespace softhca::rc
