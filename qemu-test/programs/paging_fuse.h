// SPDX-License-Identifier: GPL-2.0
// A FUSE daemon with one file, which takes each read of it and never answers.
#pragma once

#include <fcntl.h>
#include <linux/fuse.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/uio.h>

#include <atomic>
#include <thread>

#include "paging.h"

namespace paging {

class SilentDaemon {
public:
    static constexpr const char* kPath = "/run/silent";

    // The mount is in this process's own namespace, and the daemon lasts as long as the process.
    static SilentDaemon& start()
    {
        static SilentDaemon daemon;
        support::must(unshare(CLONE_NEWNS));
        support::must(mount(nullptr, "/", nullptr, MS_REC | MS_PRIVATE, nullptr));
        close(creat(kPath, 0666));
        const std::string options =
            "fd=" + std::to_string(daemon.channel_) + ",rootmode=100666,user_id=0,group_id=0,allow_other";
        support::must(mount("silent", kPath, "fuse", 0, options.c_str()));
        std::thread{[] { daemon.serve(); }}.detach();
        return daemon;
    }

    int channel() const { return channel_; }

    // The user for whom the first read was made.
    long await_reader() const
    {
        CHECK(support::eventually([&] { return reader_ >= 0; }));
        return reader_;
    }

private:
    template <typename Body>
    void answer(const fuse_in_header& request, Body body, int error = 0) const
    {
        const size_t bytes = error == 0 ? sizeof(body) : 0;
        fuse_out_header header{static_cast<uint32_t>(sizeof(header) + bytes), -error, request.unique};
        const std::array<iovec, 2> parts{{{&header, sizeof(header)}, {&body, bytes}}};
        CHECK(writev(channel_, parts.data(), parts.size()) > 0);
    }

    void serve()
    {
        std::vector<uint64_t> buffer(kMiB / sizeof(uint64_t));
        while (::read(channel_, buffer.data(), kMiB) > 0) {
            const auto& request = *reinterpret_cast<const fuse_in_header*>(buffer.data());
            if (request.opcode == FUSE_INIT)
                answer(request, fuse_init_out{.major = FUSE_KERNEL_VERSION, .minor = 31, .max_write = kPage});
            else if (request.opcode == FUSE_GETATTR)
                answer(request, fuse_attr_out{.attr = {.ino = 1, .size = kMiB, .mode = S_IFREG | 0666, .nlink = 1}});
            else if (request.opcode == FUSE_OPEN)
                answer(request, fuse_open_out{});
            else if (request.opcode == FUSE_READ)
                reader_ = request.uid;
            else if (request.opcode != FUSE_INTERRUPT && request.opcode != FUSE_FORGET)
                answer(request, 0, ENOSYS);
        }
    }

    int channel_ = open("/dev/fuse", O_RDWR);
    std::atomic<long> reader_ = -1;
};

}  // namespace paging
