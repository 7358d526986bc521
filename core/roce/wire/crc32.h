// SPDX-License-Identifier: GPL-2.0
// Ethernet's CRC-32, which the ICRC uses, alone or fused with a copy.
#pragma once

#include "core/base/types.h"

namespace softhca {

// In crc32.cpp, for any CPU and any context.
u32 scalar_crc32(u32 crc, const u8* data, size_t bytes);
u32 scalar_copy_and_crc32(u32 crc, u8* to, const u8* from, size_t bytes);

struct Copy {
    u8* to;
    const u8* from;
    size_t bytes;
};

// In the architecture's own file, for at least kLeastVectorBytes.
constexpr size_t kLeastVectorBytes = 16;
u32 vector_crc32(env_vector vector, u32 crc, const u8* data, size_t bytes);
u32 vector_copy_and_crc32(env_vector vector, u32 crc, u8* to, const u8* from, size_t bytes);
// A multiple of kCopyBlockBytes. Unlike the kernel's memcpy, it starts while the CRC before it is still finishing.
constexpr size_t kCopyBlockBytes = 128;
void vector_copy(env_vector vector, u8* to, const u8* from, size_t bytes);
// `bytes` is a path MTU, and less than 32 more. It also copies a path MTU's worth of other bytes.
u32 vector_crc32_beside_copy(env_vector vector, u32 crc, const u8* data, size_t bytes, u8* to, const u8* from);

// `crc` is the raw register: the caller does the inversions at the start and the end. `vector` is what the
// environment has granted. Each source byte is read once, so the result describes the copy even if the source changes.
inline u32 crc32(env_vector vector, u32 crc, const u8* data, size_t bytes)
{
    if (vector == ENV_VECTOR_NONE || bytes < kLeastVectorBytes)
        return scalar_crc32(crc, data, bytes);
    return vector_crc32(vector, crc, data, bytes);
}

inline u32 copy_and_crc32(env_vector vector, u32 crc, u8* to, const u8* from, size_t bytes)
{
    if (vector == ENV_VECTOR_NONE || bytes < kLeastVectorBytes)
        return scalar_copy_and_crc32(crc, to, from, bytes);
    return vector_copy_and_crc32(vector, crc, to, from, bytes);
}

inline void do_copy(env_vector vector, const Copy& copy)
{
    if (vector != ENV_VECTOR_NONE && copy.bytes % kCopyBlockBytes == 0)
        vector_copy(vector, copy.to, copy.from, copy.bytes);
    else
        copy_bytes(copy.to, copy.from, copy.bytes);
}

// A CRC waits for the multiplier and a copy for the cache, so together they take little longer than the CRC alone. The
// copy is empty, or else as vector_crc32_beside_copy() wants it.
inline u32 crc32_beside_copy(env_vector vector, u32 crc, const u8* data, size_t bytes, const Copy& copy)
{
    if (copy.bytes != 0) {
        if (vector != ENV_VECTOR_NONE)
            return vector_crc32_beside_copy(vector, crc, data, bytes, copy.to, copy.from);
        copy_bytes(copy.to, copy.from, copy.bytes);
    }
    return crc32(vector, crc, data, bytes);
}

}  // namespace softhca
