// SPDX-License-Identifier: GPL-2.0
// Short integer names, raw copies and the invariant check, which every other file uses.
#pragma once

#include <array>
#include <bit>
#include <span>
#include <type_traits>
#include <utility>

#include "core/env.h"

// Yields whether `condition` holds. The kernel survives a breach, so the caller must still do something safe.
#define INVARIANT(condition) (__builtin_expect(!!(condition), 1) || (env_broken(__FILE__, __LINE__), false))

namespace softhca {

using u8 = std::uint8_t;
using u16 = std::uint16_t;
using u32 = std::uint32_t;
using u64 = std::uint64_t;
using s32 = std::int32_t;
using s64 = std::int64_t;
using std::size_t;
using Sge = hca_sge;

static_assert(sizeof(void*) == sizeof(u64), "regions keep kernel addresses as 64-bit numbers");

// A freestanding build does not treat the library's names as built-ins, and would not inline small copies.
inline void copy_bytes(void* to, const void* from, size_t bytes)
{
    __builtin_memcpy(to, from, bytes);
}

inline void zero_bytes(void* to, size_t bytes)
{
    __builtin_memset(to, 0, bytes);
}

template <typename T>
T load_unaligned(const void* from)
{
    T value;
    copy_bytes(&value, from, sizeof(T));
    return value;
}

template <typename T>
void store_unaligned(void* to, const T& value)
{
    copy_bytes(to, &value, sizeof(T));
}

template <typename T>
std::span<const u8> bytes_of(const T& headers)
{
    return {reinterpret_cast<const u8*>(&headers), sizeof(T)};
}

// Copies a value off the front of `bytes`. False if they are too few.
template <typename T>
bool take(std::span<const u8>& bytes, T& value)
{
    if (bytes.size() < sizeof(T))
        return false;
    value = load_unaligned<T>(bytes.data());
    bytes = bytes.subspan(sizeof(T));
    return true;
}

template <typename T>
constexpr T min(T a, std::type_identity_t<T> b)
{
    return b < a ? b : a;
}

template <typename T>
constexpr T max(T a, std::type_identity_t<T> b)
{
    return a < b ? b : a;
}

template <typename T>
constexpr T divide_up(T value, std::type_identity_t<T> unit)
{
    return value / unit + (value % unit != 0 ? 1 : 0);
}

template <typename T>
constexpr T round_up(T value, std::type_identity_t<T> unit)
{
    return divide_up(value, unit) * unit;
}

// For short tables that translate one kind of code into another.
template <typename Key, typename Value, size_t kCount>
constexpr Value look_up(const std::pair<Key, Value> (&table)[kCount], u32 key, std::type_identity_t<Value> otherwise)
{
    for (const auto& [from, to] : table) {
        if (from == key)
            return to;
    }
    return otherwise;
}

// std::has_single_bit would call libgcc, which a module does not have.
constexpr bool is_power_of_two(u64 value)
{
    return value != 0 && (value & (value - 1)) == 0;
}

// Whether the caller is in a context that may sleep.
enum class Sleep : bool { kForbidden, kAllowed };

inline void* allocate(size_t bytes, Sleep sleep)
{
    return env_alloc(bytes, sleep == Sleep::kAllowed);
}

// The base of objects that others point to.
class Immovable {
public:
    Immovable(const Immovable&) = delete;
    Immovable& operator=(const Immovable&) = delete;

protected:
    constexpr Immovable() = default;
    ~Immovable() = default;
};

}  // namespace softhca
