// SPDX-License-Identifier: GPL-2.0
// An on-demand region's view of its process's memory. It pins nothing: the kernel says when a page is about to go, and
// the mirror forgets it first.
#pragma once

#include "core/api.h"
#include "core/memory/page_table.h"

struct hca_mirror {};

namespace softhca {

class Mirror;

// Keeps a mirror. Letting go of the last one may sleep.
class MirrorRef {
public:
    MirrorRef() = default;
    explicit MirrorRef(Mirror& mirror);
    MirrorRef(MirrorRef&& other) noexcept : mirror_(std::exchange(other.mirror_, nullptr)) {}
    ~MirrorRef();

    MirrorRef& operator=(MirrorRef other) noexcept
    {
        std::swap(mirror_, other.mirror_);
        return *this;
    }

    Mirror* get() const { return mirror_; }
    Mirror* operator->() const { return mirror_; }

private:
    Mirror* mirror_ = nullptr;
};

// Pages of a mirror, which counts them from its first.
struct PageRange {
    u64 first = 0;
    u64 last = 0;
};

struct Fetch {
    PageRange pages;
    Intent intent = Intent::kRead;
    bool faults = true;  // Otherwise it takes only the pages that the process has already.
};

class Mirror : public Allocated, public hca_mirror {
public:
    Mirror(u32 page_shift, u64 address, u64 length);
    ~Mirror();
    // Of the calling process.
    static Result<MirrorRef> create(u64 address, u64 length);

    u32 page_shift() const { return page_shift_; }
    env_mirror* source() const { return source_; }
    u32 users() const { return users_.load(std::memory_order_relaxed); }
    // Its region has gone, so fetches that are under way are stopped.
    void close()
    {
        closed_ = true;
        env_mirror_close(source_);
    }
    bool closed() const { return closed_; }

    // ---- For a run. What find() returns may be used until leave() ----

    [[nodiscard]] u8 enter()
    {
        const u8 side = side_.load(std::memory_order_relaxed);
        ++readers_[side];
        return side;
    }
    u64 find(u64 page, Intent intent) const { return table_.find(page, intent); }
    void leave(u8 side) { --readers_[side]; }

    // ---- These sleep ----

    // Brings in the first of the pages, and some that follow it. Returns the next that it has not dealt with.
    Result<u64> fetch_some(const Fetch& fetch);
    // After a failure, `fetch` has the pages that remain.
    Errno fetch_all(Fetch& fetch);
    // See hca_mirror_forget().
    void forget(u64 first_address, u64 last_address);

private:
    friend class MirrorRef;

    Errno enter_pages(u64 first, const env_page_batch& batch, Intent intent);

    const u32 page_shift_;
    const u64 base_;  // The number of its first page in the process.
    const u64 pages_;
    env_mirror* source_ = nullptr;
    PageTable table_{pages_};
    std::atomic<u32> users_ = 0;
    std::atomic<bool> closed_ = false;

    // Runs count themselves on one side, so that the other can drain however busy the region is.
    std::atomic<u8> side_ = 0;
    std::array<std::atomic<u32>, 2> readers_{};
};

}  // namespace softhca
