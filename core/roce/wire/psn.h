// SPDX-License-Identifier: GPL-2.0
// Packet sequence numbers.
#pragma once

#include "core/base/types.h"

namespace softhca {

// QPNs, PSNs and MSNs all travel as 24 bits.
constexpr u32 kLow24 = 0xff'ffff;

// Counts packets without wrapping. Only the low 24 bits travel.
class Psn {
public:
    constexpr Psn() = default;
    constexpr explicit Psn(u64 count) : count_(static_cast<s64>(count)) {}

    constexpr u64 count() const { return static_cast<u64>(count_); }
    constexpr u32 on_wire() const { return static_cast<u32>(count_) & kLow24; }
    // How far `wire` lies ahead of this PSN; negative for a duplicate.
    constexpr s32 distance_to(u32 wire) const { return static_cast<s32>((wire - on_wire()) << 8) >> 8; }

    constexpr Psn operator+(u32 packets) const { return Psn{static_cast<u64>(count_) + packets}; }
    constexpr s64 operator-(Psn other) const { return count_ - other.count_; }
    constexpr Psn& operator+=(u32 packets) { return *this = *this + packets; }
    constexpr bool operator==(const Psn&) const = default;
    constexpr bool operator<(Psn other) const { return count_ < other.count_; }

private:
    s64 count_ = 0;
};
static_assert(Psn{0xff'ffff}.distance_to(0) == 1);
static_assert(Psn{0}.distance_to(0xff'ffff) == -1);

}  // namespace softhca
