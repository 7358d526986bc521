// SPDX-License-Identifier: GPL-2.0
// For architectures that have no vector routines, and whose environment therefore never grants one.
#include "core/roce/wire/crc32.h"

namespace softhca {

u32 vector_crc32(env_vector /*vector*/, u32 crc, const u8* data, size_t bytes)
{
    return scalar_crc32(crc, data, bytes);
}

u32 vector_copy_and_crc32(env_vector /*vector*/, u32 crc, u8* to, const u8* from, size_t bytes)
{
    return scalar_copy_and_crc32(crc, to, from, bytes);
}

void vector_copy(env_vector /*vector*/, u8* to, const u8* from, size_t bytes)
{
    copy_bytes(to, from, bytes);
}

u32 vector_crc32_beside_copy(env_vector /*vector*/, u32 crc, const u8* data, size_t bytes, u8* to, const u8* from)
{
    copy_bytes(to, from, bytes - bytes % kCopyBlockBytes);
    return scalar_crc32(crc, data, bytes);
}

}  // namespace softhca
