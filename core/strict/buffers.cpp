// SPDX-License-Identifier: GPL-2.0
// Checksums of buffers, and where they lie.
#include "core/strict/buffers.h"

#include "core/queue/work_request.h"

namespace softhca::strict {
namespace {

// A reference to the region behind an lkey. A fast registration does not count, since it may be another one by the time
// that the request starts.
class Reference : Immovable {
public:
    Reference(const KeyTable& keys, PdNumber pd, const Sge& range) : region_(keys.acquire(Key{range.key}))
    {
        if (region_ != nullptr && (region_->kind != RegionKind::kFixed || region_->pd != pd ||
                                   !region_->mapping.covers(range.address, range.length)))
            std::exchange(region_, nullptr)->release();
    }
    ~Reference()
    {
        if (region_ != nullptr)
            region_->release();
    }

    const Region* get() const { return region_; }

private:
    Region* region_;
};

// Fletcher's checksum over 64-bit words. Any change to one word changes it.
class Checksum {
public:
    void add(std::span<const u8> bytes)
    {
        u64 low = low_, high = high_;
        const u8* at = bytes.data();
#pragma GCC unroll 8
        for (size_t words = bytes.size() / sizeof(u64); words != 0; --words, at += sizeof(u64))
            high += low += load_unaligned<u64>(at);
        for (const u8 byte : bytes.last(bytes.size() % sizeof(u64)))
            high += low += byte;
        low_ = low;
        high_ = high;
    }

    u64 value() const
    {
        return low_ + 2 * std::rotl(high_, 32);
    }

private:
    u64 low_ = 0, high_ = 0;
};

}  // namespace

bool is_stale(const Region& region, const Sge& range)
{
    const Mapping& mapping = region.mapping;
    if (mapping.watch == nullptr || range.length == 0)
        return false;
    const PageRange pages = mapping.pages_of(range.address, range.length);
    return env_watch_has_lost(mapping.watch, pages.first, pages.last);
}

template <typename Visit>
bool Buffers::for_each_piece(const Sge& range, Visit visit) const
{
    const Reference region{keys_, pd_, range};
    if (region.get() == nullptr)
        return false;
    const Mapping& mapping = region.get()->mapping;
    Mirror* mirror = mapping.mirror;
    const u8 side = mirror != nullptr ? mirror->enter() : 0;
    u32 done = 0;
    while (done < range.length) {
        const u64 index = mapping.page_of(range.address + done);
        const u64 page = mirror != nullptr ? mirror->find(index, Intent::kRead) : mapping.pages[index];
        if (mirror != nullptr && page == 0)
            break;
        const std::span<const u8> piece = mapping.piece(page, range.address + done, range.length - done);
        visit(piece);
        done += piece.size();
    }
    if (mirror != nullptr)
        mirror->leave(side);
    return done == range.length;
}

std::optional<u64> Buffers::sum(std::span<const Sge> sges) const
{
    const u64 length = total_length(sges);
    const u64 head = min<u64>(length, kMostSummed / 2);
    const std::pair<u64, u64> parts[] = {{0, head}, {max(head, length - head), length}};
    Checksum checksum;
    u64 offset = 0;
    for (const Sge& sge : sges) {
        for (const auto& [begin, end] : parts) {
            const u64 from = max(begin, offset), to = min(end, offset + sge.length);
            if (from < to && !for_each_piece({sge.address + (from - offset), static_cast<u32>(to - from), sge.key},
                                             [&](std::span<const u8> piece) { checksum.add(piece); }))
                return {};
        }
        offset += sge.length;
    }
    return checksum.value();
}

const u8* Buffers::locate(u64 address, u32 key) const
{
    const u8* place = nullptr;
    for_each_piece({address, 1, key}, [&](std::span<const u8> piece) { place = piece.data(); });
    return place;
}

// Two regions may give one address to different memory.
std::optional<u64> Buffers::overlap(std::span<const Sge> ours, std::span<const Sge> theirs) const
{
    for (const Sge& our : ours) {
        for (const Sge& their : theirs) {
            const u64 first = max(our.address, their.address);
            if (first - our.address >= our.length || first - their.address >= their.length)
                continue;
            if (our.key == their.key)
                return first;
            if (const u8* place = locate(first, our.key); place != nullptr && place == locate(first, their.key))
                return first;
        }
    }
    return {};
}

const Sge* Buffers::find_stale(std::span<const Sge> sges) const
{
    for (const Sge& sge : sges) {
        if (const Reference region{keys_, pd_, sge}; region.get() != nullptr && is_stale(*region.get(), sge))
            return &sge;
    }
    return nullptr;
}

}  // namespace softhca::strict
