// SPDX-License-Identifier: GPL-2.0
// Fuzzes the decoder of trapped instructions. What it accepts must not depend on any byte beyond the instruction.
#include <cstring>

#include "kunit/host/sim/basics.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size)
{
    for (const hca_instruction_set set : {HCA_X86_64, HCA_ARM64}) {
        hca_move move{}, again{};
        if (!hca_decode_move(set, data, size, &move))
            continue;
        sim::require(move.length <= size && move.length <= 8, "an instruction is longer than its bytes");
        sim::require(move.reg < (set == HCA_X86_64 ? 16 : 32), "there is no such register");
        sim::require(hca_decode_move(set, data, move.length, &again) && std::memcmp(&move, &again, sizeof(move)) == 0,
                     "an instruction depends on what follows it");
        sim::require(!hca_decode_move(set, data, move.length - 1, &again), "part of an instruction was accepted");
    }
    return 0;
}
