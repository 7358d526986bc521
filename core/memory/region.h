// SPDX-License-Identifier: GPL-2.0
// What a key opens: a range of addresses, its rights and its pages.
#pragma once

#include <atomic>

#include "core/memory/mirror.h"

namespace softhca {

// Protection domains are told apart by number.
enum class PdNumber : u32 {};

// A QP, as memory protection sees it.
struct Accessor {
    PdNumber pd;
    u64 qp_serial;  // Never used twice, unlike a QPN.
};

constexpr u32 kRemoteRights = HCA_REMOTE_WRITE | HCA_REMOTE_READ | HCA_REMOTE_ATOMIC | HCA_FLUSH_GLOBAL;
// Anyone in the PD may read locally; in a set of wanted rights, this is the empty one.
constexpr u32 kLocalRead = 0;

// An L_Key or an R_Key. Its owner may choose the low byte. The rest is our index of its region.
enum class Key : u32 {};

constexpr u32 index_of(Key key)
{
    return static_cast<u32>(key) >> 8;
}

struct Mapping {
    u64 iova = 0;
    u64 length = 0;
    const u64* pages = nullptr;
    u64 skew = 0;  // Where `iova` lies, from the start of the first page.
    u32 page_shift = 0;
    Mirror* mirror = nullptr;    // An on-demand region has this in place of `pages`.
    env_watch* watch = nullptr;  // A strict device has one on pinned pages.

    bool covers(u64 address, u64 bytes) const
    {
        return address >= iova && bytes <= length && address - iova <= length - bytes;
    }

    u64 page_of(u64 address) const { return (address - iova + skew) >> page_shift; }
    PageRange pages_of(u64 address, u64 bytes) const { return {page_of(address), page_of(address + bytes - 1)}; }

    // The bytes from `address` to the end of its page, which lies at `page`, but at most `most`.
    std::span<u8> piece(u64 page, u64 address, u32 most) const
    {
        const u64 page_bytes = u64{1} << page_shift;
        const u64 within = (address - iova + skew) & (page_bytes - 1);
        // NOLINTNEXTLINE(performance-no-int-to-ptr)
        return {reinterpret_cast<u8*>(page + within), min<u64>(most, page_bytes - within)};
    }
};

enum class RegionKind : u8 { kFixed, kFast, kWindow1, kWindow2 };

// A memory region or a memory window.
//
// A run has a reference to a region while it uses it, and can get one only while the region is open. The fields change
// under the key table's lock, and only when the region is closed and has no references, so a run reads them without
// one.
//
// Its memory is never freed before the device is, so a run may safely try to acquire one that has just been destroyed.
class Region : public Allocated {
public:
    [[nodiscard]] bool try_acquire()
    {
        u32 state = state_.load(std::memory_order_relaxed);
        while ((state & kOpen) != 0) {
            if (state_.compare_exchange_weak(state, state + 1, std::memory_order_acquire))
                return true;
        }
        return false;
    }

    void release() { state_.fetch_sub(1, std::memory_order_release); }

    bool is_open() const { return (state_.load(std::memory_order_relaxed) & kOpen) != 0; }

    void open()
    {
        ++incarnation;
        state_.store(kOpen, std::memory_order_release);
    }

    // Refuses new references. Returns whether the old ones have gone too.
    [[nodiscard]] bool close() { return (state_.fetch_and(~kOpen, std::memory_order_acquire) & ~kOpen) == 0; }

    bool is_window() const { return kind == RegionKind::kWindow1 || kind == RegionKind::kWindow2; }

    bool belongs_to(const Accessor& accessor) const
    {
        return pd == accessor.pd && (bound_qp == 0 || bound_qp == accessor.qp_serial);
    }

    // A window's key is only ever an rkey.
    bool grants(const Accessor& accessor, u32 rights) const
    {
        return belongs_to(accessor) && (access & rights) == rights && ((rights & kRemoteRights) != 0 || !is_window());
    }

    Key key{};
    u32 access = 0;
    PdNumber pd{};
    RegionKind kind = RegionKind::kFixed;
    Mapping mapping;
    u64 bound_qp = 0;     // The serial of the QP through which a type 2 window is bound.
    u32 incarnation = 0;  // Tells a registration from a later one with the same key.

    // These are the key table's alone.
    u32 windows = 0;
    bool claimed = false;      // By a verb that is waiting for references to go. No work request may reopen it.
    Region* parent = nullptr;  // What a window is bound to, or the next spare.
    class PageLists* page_lists = nullptr;

private:
    static constexpr u32 kOpen = 1U << 31;

    std::atomic<u32> state_ = 0;  // kOpen, and the number of references.
};

// A fast-registration region's pages. The consumer may stage the next list while the live one is still in use.
class PageLists {
public:
    Errno allocate(u32 most) { return addresses_.allocate(size_t{2} * most); }

    Errno stage(u32 index, u64 address)
    {
        if (index >= capacity())
            return Errno::kNoMemory;
        addresses_[capacity() + index] = address;
        staged_ = index + 1;
        return Errno::kOk;
    }

    std::span<const u64> make_live()
    {
        const u32 count = staged_;
        copy_bytes(addresses_.data(), &addresses_[capacity()], count * sizeof(u64));
        return addresses_.span().first(count);
    }

private:
    size_t capacity() const { return addresses_.size() / 2; }

    Array<u64> addresses_;
    u32 staged_ = 0;
};

}  // namespace softhca
