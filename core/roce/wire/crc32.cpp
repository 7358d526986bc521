// SPDX-License-Identifier: GPL-2.0
// CRC-32 in general registers. Tables cost a load for each byte, so they serve only short inputs and the last words of
// long ones. The bulk is reduced by a sparse multiple of the polynomial, with shifts and XORs.
#include "core/roce/wire/crc32.h"

#include "core/base/byte_order.h"
#include "core/roce/wire/crc32_polynomial.h"

// This file's code fits one page. An emulator looks up each jump between pages, and a loop that spans two crawls.
asm(".pushsection .text; .balign 4096; .popsection");

namespace softhca {
namespace {

using polynomial::x_to;

// Reads the source in order, once, and copies what it reads if kCopy.
template <bool kCopy>
struct Reader {
    const u8* from;
    u8* to;

    template <typename T>
    [[gnu::always_inline]] T next()
    {
        T value = load_unaligned<T>(from);
        from += sizeof(T);
        if constexpr (kCopy) {
            asm("" : "+r"(value));  // Or the compiler would be free to load it a second time.
            store_unaligned(to, value);
            to += sizeof(T);
        }
        if constexpr (sizeof(T) == 1)
            return value;
        else
            return reorder<std::endian::little>(value);
    }
};

// kTables[n][b] is the CRC of byte b followed by n zeroes.
constexpr auto kTables = [] {
    std::array<std::array<u32, 256>, sizeof(u64)> tables{};
    for (u32 byte = 0; byte < 256; ++byte) {
        u32 crc = byte;
        for (auto& table : tables)
            table[byte] = crc = polynomial::times_x_to(8, crc);
    }
    return tables;
}();

template <typename T>
[[gnu::always_inline]] inline u32 look_up(u32 crc, T data)
{
    const u64 mixed = u64{data} ^ crc;
    u32 sum = sizeof(T) < sizeof(crc) ? crc >> (8 * sizeof(T) % 32) : 0;
#pragma GCC unroll 8
    for (size_t i = 0; i < sizeof(T); ++i)
        sum ^= kTables[sizeof(T) - 1 - i][mixed >> 8 * i & 0xff];
    return sum;
}

// Adding a multiple of the polynomial to a message leaves its CRC alone. With this one, a set bit can be cleared by
// flipping the bits 128, 156, 229, 247, 293 and 311 places after it. A search over all multiples that span at most
// nine words and need at most three shift counts found none that takes fewer operations than its 15 for each word.
static_assert((x_to(311) ^ x_to(311 - 128) ^ x_to(311 - 156) ^ x_to(311 - 229) ^ x_to(311 - 247) ^ x_to(311 - 293) ^
               x_to(0)) == 0);

// The flips that are owed to the next words of the message.
constexpr size_t kOwedWords = 5;
using Owed = std::array<u64, kOwedWords>;

// Keeps the compiler from moving work across this point, which only ever makes it run out of registers.
[[gnu::always_inline]] inline void settle(Owed& words)
{
    asm volatile("" : "+r"(words[0]), "+r"(words[1]), "+r"(words[2]), "+r"(words[3]), "+r"(words[4]) : : "memory");
}

[[gnu::always_inline]] inline void clear_word(Owed& owed, u64 data)
{
    const u64 word = data ^ owed[0];
    // 229 and 247 are three words, and 37 or 55 bits. 293 and 311 are the same again, one word further on.
    const u64 low = (word ^ word << 18) << 37;
    const u64 high = (word ^ word >> 18) >> 9;
    owed = {owed[1], owed[2] ^ word ^ word << 28, owed[3] ^ word >> 36 ^ low, owed[4] ^ low ^ high, high};
    settle(owed);
}

// The loads come ahead of the arithmetic, because an emulator writes back every changed register at each of them.
template <bool kCopy>
[[gnu::always_inline]] inline void clear_round(Owed& owed, Reader<kCopy>& reader)
{
    Owed words;
#pragma GCC unroll 5
    for (u64& word : words)
        word = reader.template next<u64>();
    settle(words);
#pragma GCC unroll 5
    for (const u64 word : words)
        clear_word(owed, word);
}

template <bool kCopy>
[[gnu::always_inline]] inline u32 sum_short(u32 crc, Reader<kCopy> reader, size_t bytes)
{
    for (; bytes >= sizeof(u64); bytes -= sizeof(u64))
        crc = look_up(crc, reader.template next<u64>());
    if ((bytes & 4) != 0)
        crc = look_up(crc, reader.template next<u32>());
    for (bytes &= 3; bytes != 0; --bytes)
        crc = look_up(crc, reader.template next<u8>());
    return crc;
}

// For at least two rounds of words. Out of line, so that short inputs do not pay for saving its registers.
template <bool kCopy>
[[gnu::noinline]] u32 sum_long(u32 crc, Reader<kCopy> reader, size_t bytes)
{
    const u8* const last_round = reader.from + bytes / sizeof(u64) * sizeof(u64) - sizeof(Owed);
    Owed owed{crc};
    do
        clear_round(owed, reader);
    while (reader.from <= last_round - sizeof(Owed));
    while (reader.from != last_round)
        clear_word(owed, reader.template next<u64>());

    // All that came before is now zero, and so is its CRC.
    crc = 0;
#pragma GCC unroll 5
    for (const u64 flips : owed)
        crc = look_up(crc, reader.template next<u64>() ^ flips);
    return sum_short(crc, reader, bytes % sizeof(u64));
}

template <bool kCopy>
[[gnu::always_inline]] inline u32 sum(u32 crc, Reader<kCopy> reader, size_t bytes)
{
    return bytes < 2 * sizeof(Owed) ? sum_short(crc, reader, bytes) : sum_long(crc, reader, bytes);
}

}  // namespace

u32 scalar_crc32(u32 crc, const u8* data, size_t bytes)
{
    return sum(crc, Reader<false>{data, nullptr}, bytes);
}

u32 scalar_copy_and_crc32(u32 crc, u8* to, const u8* from, size_t bytes)
{
    return sum(crc, Reader<true>{from, to}, bytes);
}

}  // namespace softhca
