// SPDX-License-Identifier: GPL-2.0
// Ethernet's CRC-32, which the ICRC uses, alone or fused with a copy.
#pragma once

#include "core/base/types.h"

namespace softhca {

// `crc` is the raw register: the caller does the inversions at the start and the end. `vector` is what the
// environment has granted. Each source byte is read once, so the result describes the copy even if the source changes.
u32 crc32(env_vector vector, u32 crc, const u8* data, size_t bytes);
u32 copy_and_crc32(env_vector vector, u32 crc, u8* to, const u8* from, size_t bytes);

}  // namespace softhca
