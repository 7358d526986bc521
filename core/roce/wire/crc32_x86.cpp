// SPDX-License-Identifier: GPL-2.0
// CRC-32 by carry-less multiplication. A block of the message is multiplied by x to the power of a distance, modulo
// the polynomial, and added to the block that far ahead, until one block is left. Only the functions that carry a
// target attribute touch vector registers.

// GCC's intrinsics bring _mm_malloc() with them, which wants the malloc() that a freestanding library lacks.
#define _MM_MALLOC_H_INCLUDED  // NOLINT(bugprone-reserved-identifier,readability-identifier-naming)
#include <immintrin.h>

#include "core/roce/wire/crc32.h"
#include "core/roce/wire/crc32_polynomial.h"

#define NARROW gnu::target("sse2,pclmul")
#define WIDE gnu::target("avx2,pclmul,vpclmulqdq")
#define WIDEST gnu::target("avx512f,avx2,pclmul,vpclmulqdq")

namespace softhca {
namespace {

constexpr size_t kNarrow = sizeof(__m128i);
constexpr size_t kWide = sizeof(__m256i);
constexpr size_t kWidest = sizeof(__m512i);
// Independent sums, enough to hide the multiplier's latency.
constexpr size_t kLanes = 4;

// The factors that carry a block's first and second word `kBytes` ahead. With the bits in this order, a product comes
// out multiplied by x once more.
template <size_t kBytes>
constexpr std::array<u64, 2> kFactors = {u64{polynomial::x_to(8 * kBytes + 64 - 1)} << 32,
                                         u64{polynomial::x_to(8 * kBytes - 1)} << 32};

template <size_t kBytes>
[[NARROW, gnu::always_inline]] inline __m128i factors()
{
    return _mm_set_epi64x(static_cast<s64>(kFactors<kBytes>[1]), static_cast<s64>(kFactors<kBytes>[0]));
}

template <size_t kBytes>
[[NARROW, gnu::always_inline]] inline __m128i fold(__m128i block, __m128i ahead)
{
    const __m128i by = factors<kBytes>();
    return _mm_clmulepi64_si128(block, by, 0x00) ^ ahead ^ _mm_clmulepi64_si128(block, by, 0x11);
}

template <size_t kBytes>
[[WIDE, gnu::always_inline]] inline __m256i fold(__m256i blocks, __m256i ahead)
{
    const __m256i by = _mm256_broadcastsi128_si256(factors<kBytes>());
    return _mm256_clmulepi64_epi128(blocks, by, 0x00) ^ ahead ^ _mm256_clmulepi64_epi128(blocks, by, 0x11);
}

template <size_t kBytes>
[[WIDEST, gnu::always_inline]] inline __m512i fold(__m512i blocks, __m512i ahead)
{
    constexpr int kXorOfThree = 0x96;
    const __m512i by = _mm512_maskz_broadcast_i32x4(0xffff, factors<kBytes>());
    return _mm512_ternarylogic_epi64(_mm512_clmulepi64_epi128(blocks, by, 0x00), ahead,
                                     _mm512_clmulepi64_epi128(blocks, by, 0x11), kXorOfThree);
}

enum class Copies { kNothing, kSource, kOtherBytes };

// Reads the source in order, once. The empty asm forbids a second load. Other bytes are copied one for one with the
// source's, but only beside its wide blocks.
template <Copies kCopies>
struct Stream {
    const u8* from;
    u8* to;
    size_t left;
    const u8* other = nullptr;

    [[NARROW, gnu::always_inline]] __m128i narrow()
    {
        __m128i block = _mm_loadu_si128(reinterpret_cast<const __m128i*>(from));
        if constexpr (kCopies == Copies::kSource) {
            asm("" : "+x"(block));
            _mm_storeu_si128(reinterpret_cast<__m128i*>(to), block);
        }
        advance(kNarrow);
        return block;
    }

    [[WIDE, gnu::always_inline]] __m256i wide()
    {
        __m256i blocks = _mm256_loadu_si256(reinterpret_cast<const __m256i*>(from));
        if constexpr (kCopies == Copies::kSource) {
            asm("" : "+x"(blocks));
            _mm256_storeu_si256(reinterpret_cast<__m256i*>(to), blocks);
        } else if constexpr (kCopies == Copies::kOtherBytes) {
            _mm256_storeu_si256(reinterpret_cast<__m256i*>(to),
                                _mm256_loadu_si256(reinterpret_cast<const __m256i*>(other)));
        }
        advance(kWide);
        return blocks;
    }

    [[WIDEST, gnu::always_inline]] __m512i widest()
    {
        __m512i blocks = _mm512_loadu_si512(from);
        if constexpr (kCopies == Copies::kSource) {
            asm("" : "+v"(blocks));
            _mm512_storeu_si512(to, blocks);
        } else if constexpr (kCopies == Copies::kOtherBytes) {
            _mm512_storeu_si512(to, _mm512_loadu_si512(other));
        }
        advance(kWidest);
        return blocks;
    }

    [[gnu::always_inline]] void advance(size_t bytes)
    {
        from += bytes;
        left -= bytes;
        if constexpr (kCopies != Copies::kNothing)
            to += bytes;
        if constexpr (kCopies == Copies::kOtherBytes)
            other += bytes;
    }
};

// The CRC of a lone block is the block times x^32, modulo the polynomial. Two products shorten it to one word, whose
// remainder Barrett's method finds with two more.
[[NARROW, gnu::always_inline]] inline u32 reduce(__m128i block)
{
    constexpr auto kTo96 = static_cast<s64>(u64{polynomial::x_to(96 - 1)} << 32);
    constexpr auto kTo64 = static_cast<s64>(u64{polynomial::x_to(64 - 1)} << 32);
    const __m128i shorten = _mm_set_epi64x(kTo64, kTo96);
    const __m128i second = _mm_slli_si128(_mm_srli_si128(block, 8), 4);
    const __m128i bits96 = _mm_clmulepi64_si128(block, shorten, 0x00) ^ second;
    const __m128i word = _mm_srli_si128(_mm_clmulepi64_si128(bits96, shorten, 0x10) ^ bits96, 8);

    constexpr auto kReciprocal = static_cast<s64>(polynomial::reciprocal());
    const __m128i barrett = _mm_set_epi64x(s64{polynomial::kLowTerms} << 1 | 1, kReciprocal);
    const __m128i quotient = _mm_clmulepi64_si128(word, barrett, 0x00) & _mm_cvtsi32_si128(-1);
    return static_cast<u32>(_mm_cvtsi128_si64(_mm_clmulepi64_si128(quotient, barrett, 0x10) ^ word) >> 32);
}

// Moves `sum` on by the kBytes before `end`, which follow a whole block at least.
template <int kBytes>
[[NARROW, gnu::always_inline]] inline __m128i absorb(__m128i sum, const u8* end)
{
    constexpr int kRest = kNarrow - kBytes;
    const __m128i last = _mm_loadu_si128(reinterpret_cast<const __m128i*>(end - kNarrow));
    return fold<kNarrow>(_mm_slli_si128(sum, kRest),
                         _mm_srli_si128(sum, kBytes) ^ _mm_slli_si128(_mm_srli_si128(last, kRest), kRest));
}

template <Copies kCopies>
[[NARROW, gnu::always_inline]] inline u32 finish(__m128i sum, Stream<kCopies>& stream)
{
    constexpr bool kCopy = kCopies == Copies::kSource;
    while (stream.left >= kNarrow)
        sum = fold<kNarrow>(sum, stream.narrow());
    // A BTH and whole blocks, as most packets are. The tables would have to come back into the cache.
    if (constexpr int kOdd = 12; !kCopy && stream.left == kOdd)
        return reduce(absorb<kOdd>(sum, stream.from + kOdd));
    const u32 crc = reduce(sum);
    if (stream.left == 0)
        return crc;
    return kCopy ? scalar_copy_and_crc32(crc, stream.to, stream.from, stream.left)
                 : scalar_crc32(crc, stream.from, stream.left);
}

template <Copies kCopies>
[[NARROW]] u32 sum_narrow(u32 crc, const u8* from, u8* to, size_t bytes)
{
    constexpr size_t kRound = kLanes * kNarrow;
    Stream<kCopies> stream{from, to, bytes};
    __m128i a = stream.narrow() ^ _mm_cvtsi32_si128(static_cast<int>(crc));
    if (bytes < kRound)
        return finish(a, stream);

    __m128i b = stream.narrow();
    __m128i c = stream.narrow();
    __m128i d = stream.narrow();
    while (stream.left >= kRound) {
        a = fold<kRound>(a, stream.narrow());
        b = fold<kRound>(b, stream.narrow());
        c = fold<kRound>(c, stream.narrow());
        d = fold<kRound>(d, stream.narrow());
    }
    return finish(fold<kNarrow>(fold<2 * kNarrow>(a, c), fold<2 * kNarrow>(b, d)), stream);
}

template <Copies kCopies>
[[WIDE, gnu::always_inline]] inline u32 finish(__m256i sum, Stream<kCopies>& stream)
{
    while (stream.left >= kWide)
        sum = fold<kWide>(sum, stream.wide());
    return finish(fold<kNarrow>(_mm256_castsi256_si128(sum), _mm256_extracti128_si256(sum, 1)), stream);
}

// These two are for at least one round. No template can serve both, because each needs its own target.
template <Copies kCopies>
[[WIDE]] u32 sum_wide(u32 crc, const u8* from, u8* to, size_t bytes, const u8* other = nullptr)
{
    constexpr size_t kRound = kLanes * kWide;
    Stream<kCopies> stream{from, to, bytes, other};
    __m256i a = stream.wide() ^ _mm256_set_epi64x(0, 0, 0, crc);
    __m256i b = stream.wide();
    __m256i c = stream.wide();
    __m256i d = stream.wide();
    while (stream.left >= kRound) {
        a = fold<kRound>(a, stream.wide());
        b = fold<kRound>(b, stream.wide());
        c = fold<kRound>(c, stream.wide());
        d = fold<kRound>(d, stream.wide());
    }
    return finish(fold<kWide>(fold<2 * kWide>(a, c), fold<2 * kWide>(b, d)), stream);
}

template <Copies kCopies>
[[WIDEST]] u32 sum_widest(u32 crc, const u8* from, u8* to, size_t bytes, const u8* other = nullptr)
{
    constexpr size_t kRound = kLanes * kWidest;
    Stream<kCopies> stream{from, to, bytes, other};
    __m512i a = stream.widest() ^ _mm512_set_epi64(0, 0, 0, 0, 0, 0, 0, crc);
    __m512i b = stream.widest();
    __m512i c = stream.widest();
    __m512i d = stream.widest();
    while (stream.left >= kRound) {
        a = fold<kRound>(a, stream.widest());
        b = fold<kRound>(b, stream.widest());
        c = fold<kRound>(c, stream.widest());
        d = fold<kRound>(d, stream.widest());
    }
    a = fold<kWidest>(fold<2 * kWidest>(a, c), fold<2 * kWidest>(b, d));
    return finish(fold<kWide>(_mm512_maskz_extracti64x4_epi64(0xf, a, 0), _mm512_maskz_extracti64x4_epi64(0xf, a, 1)),
                  stream);
}

template <Copies kCopies>
u32 sum(env_vector vector, u32 crc, const u8* from, u8* to, size_t bytes)
{
    static_assert(kLeastVectorBytes >= kNarrow);
    if (vector == ENV_VECTOR_VPCLMUL_512 && bytes >= kLanes * kWidest)
        return sum_widest<kCopies>(crc, from, to, bytes);
    if (vector >= ENV_VECTOR_VPCLMUL && bytes >= kLanes * kWide)
        return sum_wide<kCopies>(crc, from, to, bytes);
    return sum_narrow<kCopies>(crc, from, to, bytes);
}

[[WIDE]] void copy_wide(Stream<Copies::kSource> stream)
{
    while (stream.left != 0) {
#pragma GCC unroll 4
        for (size_t i = 0; i < kCopyBlockBytes / kWide; ++i)
            stream.wide();
    }
}

}  // namespace

void vector_copy(env_vector vector, u8* to, const u8* from, size_t bytes)
{
    if (vector >= ENV_VECTOR_VPCLMUL)
        copy_wide({from, to, bytes});
    else
        copy_bytes(to, from, bytes);
}

u32 vector_crc32(env_vector vector, u32 crc, const u8* data, size_t bytes)
{
    return sum<Copies::kNothing>(vector, crc, data, nullptr, bytes);
}

u32 vector_copy_and_crc32(env_vector vector, u32 crc, u8* to, const u8* from, size_t bytes)
{
    return sum<Copies::kSource>(vector, crc, from, to, bytes);
}

u32 vector_crc32_beside_copy(env_vector vector, u32 crc, const u8* data, size_t bytes, u8* to, const u8* from)
{
    if (vector == ENV_VECTOR_VPCLMUL_512)
        return sum_widest<Copies::kOtherBytes>(crc, data, to, bytes, from);
    if (vector == ENV_VECTOR_VPCLMUL)
        return sum_wide<Copies::kOtherBytes>(crc, data, to, bytes, from);
    copy_bytes(to, from, bytes - bytes % kCopyBlockBytes);
    return sum_narrow<Copies::kNothing>(crc, data, nullptr, bytes);
}

}  // namespace softhca
