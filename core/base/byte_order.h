// SPDX-License-Identifier: GPL-2.0
// Integers in a fixed byte order, for structures that describe packets and rings. They need no alignment.
#pragma once

#include "core/base/types.h"

namespace softhca {

// Converts between the host's order and `kOrder`, either way.
template <std::endian kOrder, typename T>
constexpr T reorder(T value)
{
    if constexpr (kOrder == std::endian::native)
        return value;
    else if constexpr (sizeof(T) == 2)
        return __builtin_bswap16(value);
    else if constexpr (sizeof(T) == 4)
        return __builtin_bswap32(value);
    else
        return __builtin_bswap64(value);
}

template <typename T, std::endian kOrder>
class [[gnu::packed]] Ordered {
public:
    Ordered() = default;
    constexpr Ordered(T value) : stored_(reorder<kOrder>(value)) {}
    constexpr operator T() const { return reorder<kOrder, T>(stored_); }

private:
    T stored_;
};

using Be16 = Ordered<u16, std::endian::big>;
using Be32 = Ordered<u32, std::endian::big>;
using Be64 = Ordered<u64, std::endian::big>;
using Le32 = Ordered<u32, std::endian::little>;
using Le64 = Ordered<u64, std::endian::little>;

}  // namespace softhca
