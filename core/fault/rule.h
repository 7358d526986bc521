// SPDX-License-Identifier: GPL-2.0
// A fault rule: which packets or requests it looks at, which of those it strikes, and with what.
#pragma once

#include "core/base/bit_set.h"

namespace softhca {

// The moments at which a QP asks whether to fail, and the faults that it can be given.
enum class Site : u8 {
    kPacketOut,       // kDrop, kDelay by `value` microseconds, kDuplicate, or kCorrupt: change a bit after the ICRC.
    kPacketIn,        // kDrop, kDuplicate, or kCorrupt: treat the ICRC as wrong.
    kRequestPacket,   // For an RC request that is next in sequence: kRnr, or kNak with the syndrome in `value`.
    kSendRequest,     // kComplete: in place of running, the request fails with the status in `value`.
    kReceiveRequest,  // Likewise.
    kRegMr,
    kCreateCq,
    kCreateQp,
    kModifyQp,
};

constexpr u32 type_bit(u32 qp_type)
{
    return 1U << qp_type;
}

// The QP that a question is about. A verb may concern none, or one that has no number yet.
struct Subject {
    u32 qpn = 0;
    u32 type = 0;
    u64 cgroup = 0;
};

enum class Action : u8 { kPass, kDrop, kDelay, kDuplicate, kCorrupt, kRnr, kNak, kComplete, kFail };

struct Fault {
    Action action = Action::kPass;
    u32 value = 0;  // Microseconds of delay, a NAK's syndrome, a completion's status or an errno.

    explicit operator bool() const { return action != Action::kPass; }
};

struct Rule {
    static constexpr u32 kCertain = 100'000'000;  // A rate counts millionths of a percent.
    static constexpr u32 kTextBytes = 160;

    Site site = Site::kPacketOut;
    Fault fault;
    u32 qpn = 0;          // Zero for every QP.
    u32 types = 0;        // Of type_bit(); zero for every type.
    u64 cgroup = 0;       // Zero for every cgroup.
    BitSet<256> opcodes;  // Empty for every opcode.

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
