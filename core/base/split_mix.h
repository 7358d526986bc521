// SPDX-License-Identifier: GPL-2.0
// Seeded choices.
#pragma once

#include "core/base/types.h"

namespace softhca {

// The `nth` output of SplitMix64. It depends on nothing but its arguments, so a run can be repeated.
constexpr u64 split_mix(u64 seed, u64 nth)
{
    u64 bits = seed + nth * 0x9e37'79b9'7f4a'7c15;
    bits = (bits ^ bits >> 30) * 0xbf58'476d'1ce4'e5b9;
    bits = (bits ^ bits >> 27) * 0x94d0'49bb'1331'11eb;
    return bits ^ bits >> 31;
}

}  // namespace softhca
