// SPDX-License-Identifier: GPL-2.0
// An open device and the objects that belong to it, each of which destroys itself.
#pragma once

#include <infiniband/verbs.h>

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>

#include "support/check.h"

namespace support {

struct Destroy {
    void operator()(ibv_context* context) const { ibv_close_device(context); }
    void operator()(ibv_pd* pd) const { ibv_dealloc_pd(pd); }
    void operator()(ibv_mr* mr) const { ibv_dereg_mr(mr); }
    void operator()(ibv_mw* mw) const { ibv_dealloc_mw(mw); }
    void operator()(ibv_ah* ah) const { ibv_destroy_ah(ah); }
    void operator()(ibv_comp_channel* channel) const { ibv_destroy_comp_channel(channel); }
    void operator()(ibv_cq* cq) const { ibv_destroy_cq(cq); }
    void operator()(ibv_srq* srq) const { ibv_destroy_srq(srq); }
    void operator()(ibv_qp* qp) const { ibv_destroy_qp(qp); }
};

template <typename T>
using Owned = std::unique_ptr<T, Destroy>;

template <typename T>
Owned<T> own(T* made, Where where = Where::current())
{
    return Owned<T>{must(made, where)};
}

// A context with one PD, and the GID that its traffic comes from.
class Device {
public:
    Device(const std::string& name, int gid_index);

    ibv_context* context() const { return context_.get(); }
    ibv_pd* pd() const { return pd_.get(); }
    int gid_index() const { return gid_index_; }
    ibv_gid gid() const;
    ibv_device_attr limits() const;
    ibv_port_attr port() const;

    ibv_ah_attr path_to(const ibv_gid& peer) const;
    Owned<ibv_ah> make_ah(const ibv_gid& peer) const;
    Owned<ibv_srq> make_srq(uint32_t depth, uint32_t sges = 1) const;

    // Asynchronous events come back already acknowledged.
    std::optional<ibv_async_event> next_event(Duration limit = kPatience) const;
    ibv_async_event expect_event(ibv_event_type type, Where where = Where::current()) const;
    void expect_no_event(Where where = Where::current()) const;

private:
    Owned<ibv_context> context_;
    Owned<ibv_pd> pd_;
    int gid_index_;
};

// A CQ with a completion channel of its own.
class Cq {
public:
    explicit Cq(const Device& device, int entries = 256);
    explicit Cq(Owned<ibv_cq> without_channel) : cq_(std::move(without_channel)) {}

    ibv_cq* get() const { return cq_.get(); }

    std::optional<ibv_wc> poll() const;
    // Waits for the next completion, whatever its status.
    ibv_wc next(Where where = Where::current()) const;
    ibv_wc expect(ibv_wc_status status = IBV_WC_SUCCESS, Where where = Where::current()) const;
    void expect_empty(Where where = Where::current()) const;

    void arm(bool solicited_only = false) const;
    // Waits for a completion event, and acknowledges it.
    bool notified(Duration limit = kPatience) const;

private:
    Owned<ibv_comp_channel> channel_;
    Owned<ibv_cq> cq_;
};

constexpr unsigned kRemoteAccess = IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC;
constexpr unsigned kFullAccess = IBV_ACCESS_LOCAL_WRITE | kRemoteAccess;

struct Remote {
    uint64_t address;
    uint32_t rkey;
};

// A pattern depends on its seed and on the offset, so misplaced bytes do not match. It has no zero byte.
void fill(std::span<uint8_t> bytes, uint32_t seed);
bool holds(std::span<const uint8_t> bytes, uint32_t seed);
bool is_zero(std::span<const uint8_t> bytes);

// Registered memory that starts on a page and full of zeros.
class Buffer {
public:
    Buffer(const Device& device, size_t size, unsigned access = kFullAccess);

    ibv_mr* mr() const { return mr_.get(); }
    size_t size() const { return pages_.get_deleter().size; }
    std::span<uint8_t> bytes() const { return {pages_.get(), size()}; }
    std::span<uint8_t> bytes(size_t offset, size_t length) const { return bytes().subspan(offset, length); }
    uint64_t address(size_t offset = 0) const { return reinterpret_cast<uintptr_t>(pages_.get()) + offset; }
    ibv_sge sge(size_t offset, uint32_t length) const { return {address(offset), length, mr_->lkey}; }
    ibv_sge sge() const { return sge(0, size()); }
    Remote remote(size_t offset = 0) const { return {address(offset), mr_->rkey}; }

    void fill(uint32_t seed) const { support::fill(bytes(), seed); }
    bool holds(uint32_t seed) const { return support::holds(bytes(), seed); }

private:
    struct Unmap {
        size_t size;
        void operator()(uint8_t* pages) const;
    };

    std::unique_ptr<uint8_t, Unmap> pages_;
    Owned<ibv_mr> mr_;
};

}  // namespace support
