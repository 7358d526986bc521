// SPDX-License-Identifier: GPL-2.0
// The decoder of trapped instructions, against what an assembler makes of each line.
#include "kunit/host/unit/suite.h"

namespace sim {
namespace {

std::string decoded(hca_instruction_set set, const Bytes& code)
{
    hca_move move{};
    if (!hca_decode_move(set, code.data(), code.size(), &move))
        return "unknown";
    EXPECT_EQ(move.length, code.size());
    return (move.stores ? "stores " : "loads ") + std::to_string(move.bytes) + " of " + std::to_string(move.reg);
}

TEST(Instructions, OfX86)
{
    const std::pair<Bytes, const char*> cases[] = {
        {{0x89, 0x02}, "stores 4 of 0"},                          // mov %eax,(%rdx)
        {{0x48, 0x89, 0x50, 0x20}, "stores 8 of 2"},              // mov %rdx,0x20(%rax)
        {{0x4d, 0x89, 0x3c, 0x24}, "stores 8 of 15"},             // mov %r15,(%r12)
        {{0x41, 0x89, 0x75, 0x00}, "stores 4 of 6"},              // mov %esi,0x0(%r13)
        {{0x4c, 0x89, 0x8c, 0x08, 0, 8, 0, 0}, "stores 8 of 9"},  // mov %r9,0x800(%rax,%rcx,1)
        {{0x89, 0x0c, 0x85, 0, 1, 0, 0}, "stores 4 of 1"},        // mov %ecx,0x100(,%rax,4)
        {{0x8b, 0x1d, 1, 0, 0, 0}, "loads 4 of 3"},               // mov 0x1(%rip),%ebx
        {{0x89, 0xc2}, "unknown"},                                // mov %eax,%edx
        {{0x66, 0x89, 0x02}, "unknown"},                          // mov %ax,(%rdx)
        {{0x87, 0x02}, "unknown"},                                // xchg %eax,(%rdx)
        {{0xc7, 0x02, 1, 0, 0, 0}, "unknown"},                    // movl $1,(%rdx)
        {{0x48, 0x89, 0x90, 0, 8}, "unknown"},                    // Cut short.
        {{}, "unknown"},
    };
    for (const auto& [code, meaning] : cases)
        EXPECT_EQ(decoded(HCA_X86_64, code), meaning);
}

TEST(Instructions, OfArm64)
{
    const std::pair<u32, const char*> cases[] = {
        {0xb900'0001, "stores 4 of 1"},   // str w1, [x0]
        {0xf904'0062, "stores 8 of 2"},   // str x2, [x3, #2048]
        {0xf81f'803e, "stores 8 of 30"},  // stur x30, [x1, #-8]
        {0xf822'683f, "stores 8 of 31"},  // str xzr, [x1, x2]
        {0x889f'fc20, "stores 4 of 0"},   // stlr w0, [x1]
        {0xb940'0405, "loads 4 of 5"},    // ldr w5, [x0, #4]
        {0x88df'fc20, "loads 4 of 0"},    // ldar w0, [x1]
        {0xf800'8401, "unknown"},         // str x1, [x0], #8
        {0xf800'8c01, "unknown"},         // str x1, [x0, #8]!
        {0xb980'0001, "unknown"},         // ldrsw x1, [x0]
        {0xfd00'0000, "unknown"},         // str d0, [x0]
        {0xa900'0801, "unknown"},         // stp x1, x2, [x0]
        {0x7900'0001, "unknown"},         // strh w1, [x0]
    };
    for (const auto& [word, meaning] : cases) {
        const auto bytes = std::bit_cast<std::array<u8, 4>>(word);
        EXPECT_EQ(decoded(HCA_ARM64, {bytes.begin(), bytes.end()}), meaning) << std::hex << word;
    }
}

}  // namespace
}  // namespace sim
