// SPDX-License-Identifier: GPL-2.0
// In a ping-pong of short messages, half of the network stack's work is for ACKs. So a responder whose application has
// kept replying at once lets the ACK wait for the reply. It is padded to the reply's length, and leads the same train.
#pragma once

#include "core/base/time.h"

namespace softhca::roce::rc {

class Piggyback {
public:
    static constexpr u32 kLongestPacket = 256;
    static constexpr Nanoseconds kLongestWait = 800 * kMicrosecond;  // No peer probes or times out so soon.

    void executed(Instant now)
    {
        if (awaits_reply())
            streak_ = 0;
        arrived_at_ = now;
    }
    bool awaits_reply() const { return arrived_at_ != kNever; }

    // A request is about to go, as one packet of this length, or zero if it is no such thing.
    void reply(Instant now, u32 packet_bytes)
    {
        const bool suits = packet_bytes != 0 && packet_bytes <= kLongestPacket && now < arrived_at_ + kQuick;
        ack_bytes_ = suits && expects_reply() ? packet_bytes : 0;
        streak_ = suits ? min(streak_ + 1, kLongestStreak) : 0;
        arrived_at_ = kNever;
    }

    // How long an ACK that is owed may wait.
    Instant ack_due(Instant now)
    {
        if (!awaits_reply() || !expects_reply())
            return kAtOnce;
        if (now >= arrived_at_ + kLongestWait) {
            // No reply came, so ACKs are not delayed again until 16 times as many quick replies have been seen.
            needed_ = max(needed_, min(needed_ * 16, kLongestStreak));
            cancel();
        }
        return arrived_at_ + kLongestWait;
    }
    // How long the ACK is to be, or zero for its own length.
    u32 take_ack_bytes() { return std::exchange(ack_bytes_, 0); }

    void cancel() { streak_ = 0; }
    void give_up() { needed_ = kLongestStreak + 1; }

private:
    static constexpr Nanoseconds kQuick = 200 * kMicrosecond;
    static constexpr u32 kLongestStreak = 1 << 16;

    bool expects_reply() const { return streak_ >= needed_; }

    Instant arrived_at_ = kNever;
    u32 streak_ = 0;
    u32 needed_ = 16;
    u32 ack_bytes_ = 0;
};

}  // namespace softhca::roce::rc
