// SPDX-License-Identifier: GPL-2.0
// Decodes the instructions with which providers touch a doorbell page: plain moves of 32 or 64 bits between a general
// register and memory. The fault has the address, so only the register and the lengths are of interest.
#include "core/api.h"
#include "core/base/byte_order.h"

using namespace softhca;

namespace {

bool decode_x86(std::span<const u8> code, hca_move& move)
{
    constexpr u8 kStore = 0x89, kLoad = 0x8b;
    constexpr u8 kWideRex = 0x08, kHighRegisterRex = 0x04;
    constexpr u8 kRegisterMode = 3, kSibFollows = 4, kNoBase = 5;

    const size_t available = code.size();
    u8 rex = 0, opcode = 0, modrm = 0;
    if (!code.empty() && code[0] >> 4 == 4)
        take(code, rex);
    if (!take(code, opcode) || (opcode != kStore && opcode != kLoad) || !take(code, modrm))
        return false;
    const u8 mode = modrm >> 6;
    u8 base = modrm;
    if (mode == kRegisterMode || (modrm % 8 == kSibFollows && !take(code, base)))
        return false;
    const u32 displacement = mode == 1 ? 1 : mode == 2 || base % 8 == kNoBase ? 4 : 0;

    move = {.length = static_cast<u8>(available - code.size() + displacement),
            .bytes = (rex & kWideRex) != 0 ? u8{8} : u8{4},
            .reg = static_cast<u8>((modrm >> 3) % 8 + ((rex & kHighRegisterRex) != 0 ? 8 : 0)),
            .stores = opcode == kStore};
    return displacement <= code.size();
}

bool decode_arm64(std::span<const u8> code, hca_move& move)
{
    // Those that write nothing back. The masks leave out the size's low bit, and the bit that makes a load of each.
    constexpr std::pair<u32, u32> kForms[] = {
        {0xbf80'0000, 0xb900'0000},  // STR with a scaled offset
        {0xbfa0'0c00, 0xb800'0000},  // STUR
        {0xbfa0'0c00, 0xb820'0800},  // STR with a register's offset
        {0xbfbf'fc00, 0x889f'fc00},  // STLR
    };
    constexpr u32 kWide = 1U << 30, kLoads = 1U << 22;

    Le32 word;
    if (!take(code, word))
        return false;
    move = {.length = sizeof(word),
            .bytes = (word & kWide) != 0 ? u8{8} : u8{4},
            .reg = static_cast<u8>(word % 32),
            .stores = (word & kLoads) == 0};
    for (const auto& [mask, form] : kForms) {
        if ((word & mask) == form)
            return true;
    }
    return false;
}

}  // namespace

bool hca_decode_move(hca_instruction_set set, const uint8_t* code, size_t bytes, hca_move* move)
{
    return (set == HCA_X86_64 ? decode_x86 : decode_arm64)({code, bytes}, *move);
}
