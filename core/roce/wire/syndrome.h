// SPDX-License-Identifier: GPL-2.0
// The AETH syndrome: ACK, RNR NAK or NAK, and the five bits that qualify it.
#pragma once

#include "core/base/time.h"

namespace softhca {

enum Syndrome : u8 {
    kAck = 0x1f,  // With the credit count that means "no end-to-end flow control".
    kRnrNak = 0x20,
    kNakSequence = 0x60,
    kNakInvalidRequest = 0x61,
    kNakRemoteAccess = 0x62,
    kNakRemoteOperation = 0x63,
};

constexpr bool is_ack(u8 syndrome)
{
    return (syndrome & 0x60) == 0;
}

constexpr bool is_rnr_nak(u8 syndrome)
{
    return (syndrome & 0x60) == kRnrNak;
}

// Credit counts and RNR timers have one scale, whose codes mean 0, 1, 2, 3, 4, 6, 8, 12, 16 and so on.
constexpr u32 value_of_code(u32 code)
{
    return code < 2 ? code : (2 + code % 2) << (code / 2 - 1);
}

// The ACK that reports as many of these receives as a code can.
constexpr u8 ack_with_credits(u32 receives)
{
    const u32 width = std::bit_width(receives);
    return receives < 2 ? receives : min<u32>(2 * (width - 1) + (receives >> (width - 2) & 1), kAck - 1);
}
static_assert(value_of_code(ack_with_credits(5)) == 4 && value_of_code(ack_with_credits(24)) == 24);

// In units of 10 us. Zero is the longest, as if it were 32.
constexpr Nanoseconds rnr_delay(u8 syndrome)
{
    return Nanoseconds{value_of_code((syndrome & 0x1f) != 0 ? syndrome & 0x1f : 32)} * 10 * kMicrosecond;
}
static_assert(rnr_delay(12) == 640 * kMicrosecond && rnr_delay(31) == 491'520 * kMicrosecond);
static_assert(rnr_delay(0) == 655'360 * kMicrosecond);

}  // namespace softhca
