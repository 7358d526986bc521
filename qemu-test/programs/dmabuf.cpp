// SPDX-License-Identifier: GPL-2.0
// Regions of dma-bufs, from the two exporters that need no hardware.
#include <fcntl.h>
#include <linux/dma-buf.h>
#include <linux/dma-heap.h>
#include <linux/udmabuf.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "paging.h"

using namespace support;
using namespace paging;

namespace {

constexpr uint32_t kSize = 2 * kMiB;

int sealed_memory(size_t size, unsigned flags = 0)
{
    const int memory = memfd_create("exported", MFD_ALLOW_SEALING | flags);
    must(ftruncate(memory, static_cast<off_t>(size)));
    must(fcntl(memory, F_ADD_SEALS, F_SEAL_SHRINK));
    return memory;
}

int from_udmabuf(int memory = sealed_memory(kSize), uint64_t offset = 0, uint64_t size = kSize)
{
    udmabuf_create wanted{.memfd = static_cast<uint32_t>(memory), .offset = offset, .size = size};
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

void sync(int exported, uint64_t flags)
{
    dma_buf_sync wanted{flags};
    must(ioctl(exported, DMA_BUF_IOCTL_SYNC, &wanted));
}

// The program brackets each of its own accesses, as the rules of dma-buf ask.
void write_between_syncs(const Devices& devices, int exported)
{
    constexpr uint32_t kLength = 16 * kPage;
    const Link link{devices, kOptions};
    const Buffer local{devices.client, kLength, kPinned}, view{devices.server, kLength, kPinned};
    map_over(view.bytes(), MAP_SHARED, exported);
    const auto region = own(ibv_reg_dmabuf_mr(devices.server.pd(), 0, kLength, 0, exported, kPinned));
    for (const uint32_t seed : {1, 2}) {
        local.fill(seed);
        link.client.run(write(local.sge(), {0, region->rkey}));
        sync(exported, DMA_BUF_SYNC_START | DMA_BUF_SYNC_READ);
        CHECK(view.holds(seed));
        sync(exported, DMA_BUF_SYNC_END | DMA_BUF_SYNC_READ);
    }
}

}  // namespace

CASE(udmabuf)
{
    move_data_through(devices, from_udmabuf());
}

CASE(udmabuf_of_huge_pages)
{
    move_data_through(devices, from_udmabuf(sealed_memory(size_t{2} * kSize, MFD_HUGETLB), kSize - 64 * kPage));
}

CASE(a_slice_of_a_huge_page_reaches_nothing_else)
{
    constexpr uint32_t kStart = 5 * kPage;
    const Link link{devices, kOptions};
    const Buffer local{devices.client, kPage, kPinned};
    const int memory = sealed_memory(kSize, MFD_HUGETLB);
    const std::span whole{static_cast<uint8_t*>(mmap(nullptr, kSize, PROT_READ, MAP_SHARED, memory, 0)), kSize};
    CHECK(whole.data() != MAP_FAILED && is_zero(whole));
    const int exported = from_udmabuf(memory, kStart, kPage);
    const auto region = own(ibv_reg_dmabuf_mr(devices.server.pd(), 0, kPage, 0, exported, kPinned));
    local.fill(1);
    link.client.run(write(local.sge(), {0, region->rkey}));
    CHECK(is_zero(whole.first(kStart)) && is_zero(whole.subspan(kStart + kPage)));
    CHECK(holds(whole.subspan(kStart, kPage), 1));
}

CASE(syncing_the_system_heap_keeps_what_arrived)
{
    write_between_syncs(devices, from_system_heap());
}

// The test sets BOUNCED if the kernel copies all DMA through bounce buffers.
CASE(syncing_a_udmabuf_keeps_what_arrived)
{
    const int exported = from_udmabuf(sealed_memory(kSize), 0, size_t{16} * kPage);
    if (std::getenv("BOUNCED") == nullptr || refusal(devices.server, exported, 0, kPage) != EOPNOTSUPP)
        write_between_syncs(devices, exported);
}

CASE(regions_report_their_length)
{
    const auto imported_length = [&](const Owned<ibv_mr>& region) {
        ibv_mr* imported = must(ibv_import_mr(devices.server.pd(), region->handle));
        const size_t length = imported->length;
        ibv_unimport_mr(imported);
        return length;
    };
    CHECK_EQ(imported_length(own(ibv_reg_dmabuf_mr(devices.server.pd(), 8, 5000, 8, from_udmabuf(), kPinned))), 5000);
    ibv_alloc_dm_attr wanted{.length = 1024};
    ibv_dm* memory = must(ibv_alloc_dm(devices.server.context(), &wanted));
    CHECK_EQ(imported_length(own(ibv_reg_dm_mr(devices.server.pd(), memory, 64, 300, kPinned | IBV_ACCESS_ZERO_BASED))),
             300);
    must(ibv_free_dm(memory));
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
