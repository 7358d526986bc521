// SPDX-License-Identifier: GPL-2.0
// Opens devices, waits for their completions and events, and makes checkable data.
#include "support/device.h"

#include <poll.h>
#include <sys/mman.h>

#include <algorithm>
#include <cstring>

namespace support {
namespace {

Owned<ibv_context> open_device(const std::string& name)
{
    const std::unique_ptr<ibv_device*, void (*)(ibv_device**)> list{must(ibv_get_device_list(nullptr)),
                                                                    ibv_free_device_list};
    for (ibv_device** device = list.get(); *device; ++device) {
        if (name == ibv_get_device_name(*device))
            return own(ibv_open_device(*device));
    }
    fail("no device is named " + name);
}

bool readable(int fd, Duration limit)
{
    pollfd watched{.fd = fd, .events = POLLIN};
    return ::poll(&watched, 1, static_cast<int>(limit.count())) == 1;
}

uint8_t* map_pages(size_t size)
{
    void* pages = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (pages == MAP_FAILED)
        fail_with_errno(errno);
    return static_cast<uint8_t*>(pages);
}

uint64_t pattern_word(uint32_t seed, size_t offset)
{
    const uint64_t mixed = ((uint64_t{seed} << 32) + offset + 1) * 0x9e37'79b9'7f4a'7c15;
    return (mixed ^ (mixed >> 32)) | 0x0101'0101'0101'0101;
}

}  // namespace

Device::Device(const std::string& name, int gid_index)
    : context_(open_device(name)), pd_(own(ibv_alloc_pd(context()))), gid_index_(gid_index)
{
}

ibv_gid Device::gid() const
{
    ibv_gid gid;
    must(ibv_query_gid(context(), 1, gid_index_, &gid));
    return gid;
}

ibv_device_attr Device::limits() const
{
    ibv_device_attr limits;
    must(ibv_query_device(context(), &limits));
    return limits;
}

ibv_port_attr Device::port() const
{
    ibv_port_attr port;
    must(ibv_query_port(context(), 1, &port));
    return port;
}

ibv_ah_attr Device::path_to(const ibv_gid& peer) const
{
    return {.grh = {.dgid = peer, .sgid_index = static_cast<uint8_t>(gid_index_), .hop_limit = 64},
            .is_global = 1,
            .port_num = 1};
}

Owned<ibv_ah> Device::make_ah(const ibv_gid& peer) const
{
    ibv_ah_attr path = path_to(peer);
    return own(ibv_create_ah(pd(), &path));
}

Owned<ibv_srq> Device::make_srq(uint32_t depth, uint32_t sges) const
{
    ibv_srq_init_attr wanted{.attr = {.max_wr = depth, .max_sge = sges}};
    return own(ibv_create_srq(pd(), &wanted));
}

std::optional<ibv_async_event> Device::next_event(Duration limit) const
{
    if (!readable(context_->async_fd, limit))
        return std::nullopt;
    ibv_async_event event;
    must(ibv_get_async_event(context(), &event));
    ibv_ack_async_event(&event);
    return event;
}

ibv_async_event Device::expect_event(ibv_event_type type, Where where) const
{
    const auto event = next_event();
    if (!event || event->event_type != type) {
        const std::string got = event ? ibv_event_type_str(event->event_type) : "nothing";
        fail("got " + got + ", not the event " + ibv_event_type_str(type), where);
    }
    return *event;
}

void Device::expect_no_event(Where where) const
{
    if (const auto event = next_event(kQuiet))
        fail(std::string("unexpected event: ") + ibv_event_type_str(event->event_type), where);
}

Cq::Cq(const Device& device, int entries)
    : channel_(own(ibv_create_comp_channel(device.context()))),
      cq_(own(ibv_create_cq(device.context(), entries, nullptr, channel_.get(), 0)))
{
}

std::optional<ibv_wc> Cq::poll() const
{
    ibv_wc wc{};
    const int polled = ibv_poll_cq(get(), 1, &wc);
    CHECK(polled >= 0);
    return polled ? std::optional{wc} : std::nullopt;
}

ibv_wc Cq::next(Where where) const
{
    std::optional<ibv_wc> wc;
    if (!eventually([&] { return (wc = poll()).has_value(); }))
        fail("no completion came", where);
    return *wc;
}

ibv_wc Cq::expect(ibv_wc_status status, Where where) const
{
    const ibv_wc wc = next(where);
    if (wc.status != status) {
        const std::string request = "request " + std::to_string(wc.wr_id);
        fail(request + " ended with " + ibv_wc_status_str(wc.status) + ", not " + ibv_wc_status_str(status), where);
    }
    return wc;
}

void Cq::expect_empty(Where where) const
{
    std::optional<ibv_wc> wc;
    if (eventually([&] { return (wc = poll()).has_value(); }, kQuiet))
        fail("unexpected completion of request " + std::to_string(wc->wr_id) + ": " + ibv_wc_status_str(wc->status),
             where);
}

void Cq::arm(bool solicited_only) const
{
    must(ibv_req_notify_cq(get(), solicited_only));
}

bool Cq::notified(Duration limit) const
{
    if (!readable(channel_->fd, limit))
        return false;
    ibv_cq* cq = nullptr;
    void* context = nullptr;
    must(ibv_get_cq_event(channel_.get(), &cq, &context));
    ibv_ack_cq_events(cq, 1);
    return true;
}

void fill(std::span<uint8_t> bytes, uint32_t seed)
{
    const size_t whole = bytes.size() & ~size_t{7};
    for (size_t offset = 0; offset < whole; offset += 8) {
        const uint64_t word = pattern_word(seed, offset);
        std::memcpy(&bytes[offset], &word, 8);
    }
    const uint64_t last = pattern_word(seed, whole);
    std::memcpy(bytes.data() + whole, &last, bytes.size() - whole);
}

bool holds(std::span<const uint8_t> bytes, uint32_t seed)
{
    const size_t whole = bytes.size() & ~size_t{7};
    for (size_t offset = 0; offset < whole; offset += 8) {
        uint64_t word;
        std::memcpy(&word, &bytes[offset], 8);
        if (word != pattern_word(seed, offset))
            return false;
    }
    const uint64_t last = pattern_word(seed, whole);
    return std::memcmp(bytes.data() + whole, &last, bytes.size() - whole) == 0;
}

bool is_zero(std::span<const uint8_t> bytes)
{
    return std::all_of(bytes.begin(), bytes.end(), [](uint8_t byte) { return byte == 0; });
}

Buffer::Buffer(const Device& device, size_t size, unsigned access)
    : pages_(map_pages(size), Unmap{size}), mr_(own(ibv_reg_mr(device.pd(), pages_.get(), size, access)))
{
}

void Buffer::Unmap::operator()(uint8_t* pages) const
{
    munmap(pages, size);
}

}  // namespace support
