// SPDX-License-Identifier: GPL-2.0
// End-to-end flow control: an ACK's credit count says how many receives are posted, and the requester sends no more
// messages than that. It starts with an RNR NAK, so a connection that never runs short of receives pays nothing.
#pragma once

#include "core/qp/transport.h"
#include "core/roce/wire/syndrome.h"

namespace softhca::roce::rc {

constexpr Operations kUseReceives = kSends | Operations{HCA_WRITE_IMM};

// The responder's half. An SRQ has no credits.
class CreditSource {
public:
    explicit CreditSource(const QpParts& qp) : receives_(qp.receives), timers_(qp.timers), poll_(qp.timers) {}

    void ran_out() { until_ = receives_.has_own_queue() ? timers_.now() + kShortage : kAtOnce; }
    bool in_use() const { return timers_.now() < until_; }

    // The syndrome for an ACK that is about to be sent.
    u8 advertise()
    {
        poll_.stop();
        if (!in_use()) [[likely]]
            return kAck;
        const u32 receives = receives_.available();
        if (receives == 0) {
            ran_out();
            poll_.start(kSoonestPoll);
        }
        return ack_with_credits(receives);
    }

    // Whether an unsolicited ACK is due. A process posts receives without telling the device, so this has to look.
    bool replenished()
    {
        if (!poll_.running()) [[likely]]
            return false;
        if (!in_use() || receives_.available() != 0) {
            poll_.stop();
            return true;
        }
        const Nanoseconds waited = kShortage - (until_ - timers_.now());
        poll_.start(polling_delay(2 * waited, kSoonestPoll, kLatestPoll));
        return false;
    }

private:
    static constexpr Nanoseconds kShortage = 1000 * kMillisecond;
    static constexpr Nanoseconds kSoonestPoll = 20 * kMicrosecond;
    static constexpr Nanoseconds kLatestPoll = 2 * kMillisecond;

    const Receives& receives_;
    const Timers& timers_;
    Timer poll_;
    Instant until_;
};

// The requester's half. It counts only messages that use a receive.
class CreditLimit {
public:
    explicit CreditLimit(const QpParts& qp) : timers_(qp.timers), monitor_(qp.monitor) {}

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
    bool has_waited(Nanoseconds rtt)
    {
        if (wait_until_ == kNever) {
            monitor_.count(hca_credit_waits);
            wait_until_ = timers_.now() + kMillisecond + rtt;
        }
        if (timers_.now() >= wait_until_)
            return true;
        timers_.wake_by(wait_until_);
        return false;
    }

    void begin_message()
    {
        ++begun_;
        wait_until_ = kNever;
    }
    void complete_message() { begun_ = max(begun_, ++completed_); }
    // `partly_done` is 1 if the oldest will go on from its middle.
    void rewind(u32 partly_done) { begun_ = completed_ + partly_done; }

private:
    Timers& timers_;
    const Monitor& monitor_;
    u64 completed_ = 0;
    u64 begun_ = 0;
    u64 limit_ = 0;
    Instant wait_until_ = kNever;
    bool obeyed_ = false;
};

}  // namespace softhca::roce::rc
