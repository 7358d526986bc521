// SPDX-License-Identifier: GPL-2.0
// A fault rule: which packets or requests it looks at, which of those it strikes, and with what.
#pragma once

#include "core/base/types.h"

namespace softhca {

// The moments at which the transport asks whether to fail.
enum class Site : u8 { kPacketOut, kPacketIn, kRequestPacket, kSendRequest, kReceiveRequest };

enum class Action : u8 { kPass, kDrop, kDelay, kDuplicate, kCorrupt, kRnr, kNak, kComplete };

struct Fault {
    Action action = Action::kPass;
    u32 value = 0;  // Microseconds of delay, a NAK's syndrome or a completion's status.

    explicit operator bool() const { return action != Action::kPass; }
};

class OpcodeSet {
public:
    constexpr void add(u8 opcode) { words_[opcode / 64] |= u64{1} << opcode % 64; }
    constexpr bool has(u8 opcode) const { return (words_[opcode / 64] >> opcode % 64 & 1) != 0; }
    constexpr bool empty() const { return (words_[0] | words_[1] | words_[2] | words_[3]) == 0; }

private:
    std::array<u64, 4> words_{};
};

struct Rule {
    static constexpr u32 kCertain = 100'000'000;  // A rate counts millionths of a percent.
    static constexpr u32 kTextBytes = 160;

    Site site = Site::kPacketOut;
    Fault fault;
    u32 qpn = 0;        // Zero for every QP.
    OpcodeSet opcodes;  // Empty for every opcode.

    // Matches are numbered from 1. The candidates are `first` and each `every`th after it; `rate` picks among those.
    u64 first = 1;
    u64 every = 1;
    u64 limit = ~u64{0};
    u32 rate = kCertain;
    u64 seed = 1;

    u64 matched = 0;
    u64 struck = 0;
    std::array<char, kTextBytes> text{};  // As it was written, and terminated.
};

}  // namespace softhca
