// SPDX-License-Identifier: GPL-2.0
// What the programs that test on-demand regions share.
#pragma once

#include <dlfcn.h>
#include <linux/userfaultfd.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>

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

inline size_t resident_pages(std::span<uint8_t> pages)
{
    std::vector<unsigned char> states(pages.size() / kPage);
    support::must(mincore(pages.data(), pages.size(), states.data()));
    return std::count(states.begin(), states.end(), 1);
}

// Few providers pass ibv_advise_mr() on, so this is the command that they would make.
inline int advise(const support::Device& device, ibv_advise_mr_advice advice, uint32_t flags, ibv_sge range)
{
    using Command = int(ibv_pd*, ibv_advise_mr_advice, uint32_t, ibv_sge*, uint32_t);
    return reinterpret_cast<Command*>(support::must(dlsym(RTLD_DEFAULT, "ibv_cmd_advise_mr")))(device.pd(), advice,
                                                                                               flags, &range, 1);
}

// Pages whose faults wait for this process to answer them.
class Withheld {
public:
    explicit Withheld(std::span<uint8_t> pages)
        : file_(static_cast<int>(syscall(SYS_userfaultfd, 0))), range_{reinterpret_cast<uintptr_t>(pages.data()),
                                                                       pages.size()}
    {
        uffdio_api api{.api = UFFD_API};
        uffdio_register missing{.range = range_, .mode = UFFDIO_REGISTER_MODE_MISSING};
        support::must(ioctl(file_, UFFDIO_API, &api));
        support::must(ioctl(file_, UFFDIO_REGISTER, &missing));
    }
    Withheld(const Withheld&) = delete;
    ~Withheld() { close(file_); }

    int file() const { return file_; }
    void await_fault() const
    {
        uffd_msg fault;
        CHECK_EQ(::read(file_, &fault, sizeof(fault)), sizeof(fault));
    }
    void supply() const
    {
        uffdio_zeropage zeros{.range = range_};
        support::must(ioctl(file_, UFFDIO_ZEROPAGE, &zeros));
    }

private:
    int file_;
    uffdio_range range_;
};

}  // namespace paging
