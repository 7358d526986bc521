// SPDX-License-Identifier: GPL-2.0
// Which of the core's CRC routines this machine can run.
#pragma once

#include <string>
#include <vector>

#include "core/env.h"

namespace softhca {

// From the slowest to the fastest.
inline std::vector<env_vector> usable_vectors()
{
    std::vector<env_vector> usable{ENV_VECTOR_NONE};
#ifdef __x86_64__
    __builtin_cpu_init();
    if (__builtin_cpu_supports("pclmul"))
        usable.push_back(ENV_VECTOR_PCLMUL);
    if (__builtin_cpu_supports("vpclmulqdq") && __builtin_cpu_supports("avx2"))
        usable.push_back(ENV_VECTOR_VPCLMUL);
    if (usable.back() == ENV_VECTOR_VPCLMUL && __builtin_cpu_supports("avx512f"))
        usable.push_back(ENV_VECTOR_VPCLMUL_512);
#endif
    return usable;
}

inline std::string vector_name(env_vector vector)
{
    constexpr const char* kNames[] = {"scalar", "pclmul", "vpclmul", "vpclmul512"};
    return kNames[vector];
}

}  // namespace softhca
