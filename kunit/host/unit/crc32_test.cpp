// SPDX-License-Identifier: GPL-2.0
// Every CRC routine that this CPU can run, against zlib.
#include <gtest/gtest.h>
#include <zlib.h>

#include <algorithm>
#include <atomic>
#include <random>
#include <thread>
#include <vector>

#include "core/roce/wire/crc32.h"
#include "kunit/host/bench/cpu.h"

namespace softhca {
namespace {

constexpr u8 kUntouched = 0xa5;

std::vector<u8> noise(size_t bytes)
{
    std::mt19937 random{static_cast<u32>(bytes)};
    std::vector<u8> data(bytes);
    std::generate(data.begin(), data.end(), std::ref(random));
    return data;
}

u32 reference(u32 crc, const u8* data, size_t bytes)
{
    return bytes == 0 ? crc : ~static_cast<u32>(::crc32_z(~crc, data, bytes));
}

class Crc32 : public testing::TestWithParam<env_vector> {
protected:
    // Both buffers end where the data does, so the sanitizer sees any access beyond.
    static void check(size_t bytes, size_t from_offset, size_t to_offset)
    {
        static const std::vector<u8> kNoise = noise(1 << 17);
        const std::vector<u8> source(kNoise.begin(), kNoise.begin() + static_cast<s64>(from_offset + bytes));
        std::vector<u8> copy(to_offset + bytes, kUntouched);
        const u8* from = source.data() + from_offset;
        u8* to = copy.data() + to_offset;
        const u32 start = load_unaligned<u32>(&kNoise[bytes + to_offset]);
        const u32 expected = reference(start, from, bytes);

        ASSERT_EQ(crc32(GetParam(), start, from, bytes), expected) << bytes << " bytes at " << from_offset;
        ASSERT_EQ(copy_and_crc32(GetParam(), start, to, from, bytes), expected) << bytes << " bytes at " << from_offset;
        ASSERT_TRUE(std::equal(from, from + bytes, to)) << bytes << " bytes to " << to_offset;
        ASSERT_EQ(static_cast<size_t>(std::count(copy.data(), to, kUntouched)), to_offset);

        std::fill(to, to + bytes, kUntouched);
        const size_t blocks = bytes / kCopyBlockBytes * kCopyBlockBytes;
        if (blocks != 0)
            vector_copy(GetParam(), to + bytes - blocks, from + bytes - blocks, blocks);
        ASSERT_TRUE(std::equal(from + bytes - blocks, from + bytes, to + bytes - blocks)) << bytes << " bytes";
    }
};

TEST_P(Crc32, GivesTheCatalogueCheckValue)
{
    const std::array<u8, 9> digits = {'1', '2', '3', '4', '5', '6', '7', '8', '9'};
    EXPECT_EQ(~crc32(GetParam(), ~0U, digits.data(), digits.size()), 0xcbf4'3926U);
}

TEST_P(Crc32, AgreesWithZlibAtEveryShortLengthAndAlignment)
{
    for (size_t bytes = 0; bytes <= 400 && !HasFailure(); ++bytes)
        for (size_t offset = 0; offset < 32; ++offset)
            check(bytes, offset, (offset + bytes / 7) % 32);
}

TEST_P(Crc32, AgreesWithZlibAtEveryLengthOfAPacket)
{
    for (size_t bytes = 0; bytes <= 4200 && !HasFailure(); ++bytes)
        check(bytes, bytes % 31, bytes % 29);
    check(65'537, 3, 5);
}

TEST_P(Crc32, CanBeSplitAnywhere)
{
    const std::vector<u8> data = noise(1024);
    for (size_t cut = 0; cut <= data.size(); ++cut) {
        const u32 head = crc32(GetParam(), ~0U, data.data(), cut);
        ASSERT_EQ(crc32(GetParam(), head, data.data() + cut, data.size() - cut), reference(~0U, data.data(), 1024));
    }
}

TEST_P(Crc32, CopiesExactlyOneOtherPayloadMeanwhile)
{
    for (size_t mtu = 256; mtu <= 4096; mtu *= 2) {
        for (size_t headers = 0; headers < 32; ++headers) {
            const std::vector<u8> packet = noise(headers + mtu), other = noise(mtu);
            std::vector<u8> copy(mtu);
            EXPECT_EQ(crc32_beside_copy(GetParam(), 7, packet.data(), packet.size(), {copy.data(), other.data(), mtu}),
                      reference(7, packet.data(), packet.size()));
            ASSERT_EQ(copy, other) << headers << " bytes of headers";
        }
    }
}

TEST_P(Crc32, DescribesTheCopyWhileTheSourceChanges)
{
    std::vector<u8> source = noise(1021);
    std::vector<u8> copy(source.size());
    std::atomic<bool> started = false;
    const std::jthread scribbler{[&](const std::stop_token& stop) {
        for (u8 value = 0; !stop.stop_requested(); ++value) {
            std::fill(source.begin(), source.end(), value);
            started = true;
        }
    }};
    while (!started)
        std::this_thread::yield();

    for (int round = 0; round < 5000; ++round) {
        const u32 crc = copy_and_crc32(GetParam(), ~0U, copy.data(), source.data(), source.size());
        ASSERT_EQ(crc, reference(~0U, copy.data(), copy.size()));
    }
}

INSTANTIATE_TEST_SUITE_P(, Crc32, testing::ValuesIn(usable_vectors()),
                         [](const auto& test) { return vector_name(test.param); });

}  // namespace
}  // namespace softhca
