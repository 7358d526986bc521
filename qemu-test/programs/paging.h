// SPDX-License-Identifier: GPL-2.0
// What the programs that test on-demand regions share.
#pragma once

#include <sys/mman.h>

#include "support/process.h"

namespace paging {

constexpr uint32_t kPage = 4096;
constexpr uint32_t kMiB = 1 << 20;
constexpr unsigned kRemote = IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE;  // What every format allows.
constexpr unsigned kPinned = IBV_ACCESS_LOCAL_WRITE | kRemote;
constexpr unsigned kOnDemand = kPinned | IBV_ACCESS_ON_DEMAND;
const support::QpOptions kOptions{.access = kRemote};

// Puts a new mapping in the place of whatever was there.
inline void map_over(std::span<uint8_t> pages, int flags = MAP_PRIVATE | MAP_ANONYMOUS, int file = -1)
{
    CHECK(mmap(pages.data(), pages.size(), PROT_READ | PROT_WRITE, flags | MAP_FIXED, file, 0) == pages.data());
}

}  // namespace paging
