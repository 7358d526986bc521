// SPDX-License-Identifier: GPL-2.0
// Arithmetic modulo CRC-32's polynomial, from which every table and constant is derived at compile time.
#pragma once

#include "core/base/types.h"

namespace softhca::polynomial {

// Bits are in the order of transmission: a register's lowest bit is its highest power of x.
constexpr u32 kOne = 0x8000'0000;
constexpr u32 kLowTerms = 0xedb8'8320;

constexpr u32 times_x_to(u32 power, u32 value)
{
    for (; power != 0; --power)
        value = value >> 1 ^ ((value & 1) != 0 ? kLowTerms : 0);
    return value;
}

constexpr u32 over_x_to(u32 power, u32 value)
{
    for (; power != 0; --power)
        value = (value & kOne) != 0 ? (value ^ kLowTerms) << 1 | 1 : value << 1;
    return value;
}

constexpr u32 x_to(u32 power)
{
    return times_x_to(power, kOne);
}

// The 33 bits of x^64 divided by the polynomial, highest power lowest.
constexpr u64 reciprocal()
{
    u64 quotient = 0;
    for (u32 bit = 0; bit <= 32; ++bit)
        quotient |= u64{x_to(31 + bit) & 1} << bit;
    return quotient;
}

}  // namespace softhca::polynomial
