// SPDX-License-Identifier: GPL-2.0
// The simulator's small vocabulary: integers, virtual time, seeded chance and how it reports a broken rule.
#pragma once

#include <array>
#include <functional>
#include <span>
#include <string>
#include <vector>

#include "core/api.h"

namespace sim {

using u8 = std::uint8_t;
using u16 = std::uint16_t;
using u32 = std::uint32_t;
using u64 = std::uint64_t;
using Bytes = std::vector<u8>;

using Time = u64;  // Nanoseconds.
constexpr Time kMicrosecond = 1000;
constexpr Time kMillisecond = 1000 * kMicrosecond;
constexpr Time kSecond = 1000 * kMillisecond;

constexpr u32 kKiB = 1024;
constexpr u32 kMiB = 1024 * kKiB;

// SplitMix64, so that a seed means the same run with every compiler and library.
class Random {
public:
    explicit Random(u64 seed) : state_(seed) {}

    u64 next()
    {
        u64 value = state_ += 0x9e37'79b9'7f4a'7c15;
        value = (value ^ (value >> 30)) * 0xbf58'476d'1ce4'e5b9;
        value = (value ^ (value >> 27)) * 0x94d0'49bb'1331'11eb;
        return value ^ (value >> 31);
    }

    u32 below(u64 end) { return static_cast<u32>(next() % end); }
    u32 between(u32 least, u32 most) { return least + below(u64{most} - least + 1); }
    bool chance(double probability) { return probability > 0 && static_cast<double>(next()) < probability * 0x1p64; }

    template <typename T>
    T pick(std::initializer_list<T> choices)
    {
        return choices.begin()[below(choices.size())];
    }

    void fill(std::span<u8> bytes);
    Bytes bytes(size_t count);

private:
    u64 state_;
};

// Where a broken rule is reported, along with the world's seed and time. Without one, the program aborts.
extern std::function<void(const std::string&)> failure_handler;
void fail(const std::string& what);
// For when the simulation cannot go on.
[[noreturn]] void die(const std::string& what);

inline void require(bool condition, const char* otherwise)
{
    if (!condition)
        fail(otherwise);
}

// For what others point to.
class Pinned {
public:
    Pinned() = default;
    Pinned(const Pinned&) = delete;
    Pinned& operator=(const Pinned&) = delete;
};

}  // namespace sim
