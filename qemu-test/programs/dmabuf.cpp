// SPDX-License-Identifier: GPL-2.0
// Regions of dma-bufs, from the two exporters that need no hardware.
#include <fcntl.h>
#include <linux/dma-heap.h>
#include <linux/udmabuf.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "paging.h"

using namespace support;
using namespace paging;

namespace {

constexpr uint32_t kSize = 2 * kMiB;

int from_udmabuf()
{
    const int memory = memfd_create("exported", MFD_ALLOW_SEALING);
    must(ftruncate(memory, kSize));
    must(fcntl(memory, F_ADD_SEALS, F_SEAL_SHRINK));
    udmabuf_create wanted{.memfd = static_cast<uint32_t>(memory), .size = kSize};
    const int exported = ioctl(open("/dev/udmabuf", O_RDWR), UDMABUF_CREATE, &wanted);
    CHECK(exported >= 0);
    close(memory);
    return exported;
}

int from_system_heap(uint32_t mode = O_RDWR)
{
    dma_heap_allocation_data wanted{.len = kSize, .fd_flags = mode};
    must(ioctl(open("/dev/dma_heap/system", O_RDONLY), DMA_HEAP_IOCTL_ALLOC, &wanted));
    return static_cast<int>(wanted.fd);
}

// The region starts within a page, and outlasts the file descriptor.
void move_data_through(const Devices& devices, int exported)
{
    constexpr uint32_t kOffset = kPage + 100, kLength = kMiB + 5;
    constexpr uint64_t kIova = 0x7000'0000 + kOffset;
    const Link link{devices, kOptions};
    const Buffer local{devices.client, kLength, kPinned}, view{devices.server, kSize, kPinned};
    map_over(view.bytes(), MAP_SHARED, exported);
    const auto region = own(ibv_reg_dmabuf_mr(devices.server.pd(), kOffset, kLength, kIova, exported, kPinned));
    close(exported);

    local.fill(1);
    link.client.run(write(local.sge(), {kIova, region->rkey}));
    CHECK(holds(view.bytes(kOffset, kLength), 1));
    CHECK(is_zero(view.bytes(0, kOffset)) && is_zero(view.bytes().subspan(kOffset + kLength)));

    fill(view.bytes(kOffset, kLength), 2);
    link.client.run(read(local.sge(), {kIova, region->rkey}));
    CHECK(local.holds(2));

    fill(view.bytes(kOffset + 7, 5000), 3);
    link.client.receive(local.sge());
    link.server.run(send({kIova + 7, 5000, region->lkey}));
    link.client.recv_cq().expect();
    CHECK(holds(local.bytes(0, 5000), 3));

    link.client.run(write(local.sge(), {kIova + 1, region->rkey}), IBV_WC_REM_ACCESS_ERR);
}

int refusal(const Device& device, int file, uint64_t offset, size_t length, int access = kPinned)
{
    const Owned<ibv_mr> region{ibv_reg_dmabuf_mr(device.pd(), offset, length, offset, file, access)};
    return region ? 0 : errno;
}

}  // namespace

CASE(udmabuf)
{
    move_data_through(devices, from_udmabuf());
}

CASE(system_heap)
{
    move_data_through(devices, from_system_heap());
}

CASE(bad_ranges_are_refused)
{
    const int exported = from_udmabuf();
    CHECK_EQ(refusal(devices.server, exported, 0, kSize), 0);
    CHECK_EQ(refusal(devices.server, exported, 1, kSize), EINVAL);
    CHECK_EQ(refusal(devices.server, exported, -uint64_t{kPage}, 2 * size_t{kPage}), EINVAL);
    CHECK_EQ(refusal(devices.server, memfd_create("plain", 0), 0, kPage), EINVAL);
    CHECK_EQ(refusal(devices.server, 999, 0, kPage), EBADF);
}

CASE(a_read_only_buffer_stays_so)
{
    const int exported = from_system_heap(O_RDONLY);
    CHECK_EQ(refusal(devices.server, exported, 0, kSize), EACCES);
    CHECK_EQ(refusal(devices.server, exported, 0, kSize, IBV_ACCESS_REMOTE_READ), 0);
}

int main(int argc, char** argv)
{
    return run_cases(argc, argv);
}
