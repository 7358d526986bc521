// SPDX-License-Identifier: GPL-2.0
// CRC-32 without vector registers.
#include "core/wire/crc32.h"

namespace softhca {
namespace {

constexpr auto kTable = [] {
    std::array<u32, 256> table{};
    for (u32 byte = 0; byte < table.size(); ++byte) {
        table[byte] = byte;
        for (int bit = 0; bit < 8; ++bit)
            table[byte] = table[byte] >> 1 ^ (table[byte] & 1) * 0xedb8'8320;
    }
    return table;
}();

}  // namespace

u32 crc32(env_vector /*vector*/, u32 crc, const u8* data, size_t bytes)
{
    for (size_t i = 0; i < bytes; ++i)
        crc = crc >> 8 ^ kTable[(crc ^ data[i]) & 0xff];
    return crc;
}

u32 copy_and_crc32(env_vector vector, u32 crc, u8* to, const u8* from, size_t bytes)
{
    if (bytes != 0)
        copy_bytes(to, from, bytes);
    return crc32(vector, crc, to, bytes);
}

}  // namespace softhca
