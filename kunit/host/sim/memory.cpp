// SPDX-License-Identifier: GPL-2.0
// Pages for a test's memory, and the margins around it.
#include "kunit/host/sim/memory.h"

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <utility>

namespace sim {
namespace {

constexpr u8 kMarginByte = 0xa5;

}  // namespace

Memory::Memory(size_t size, Layout layout, u32 page_offset, u64 virtual_base, Random& random)
    : size_(size), layout_(layout), page_offset_(page_offset), base_(virtual_base)
{
    const size_t pages = std::max<size_t>(page_count(), 1);
    const bool contiguous = layout == Layout::kContiguous;
    const size_t block_bytes = contiguous ? pages * kPageBytes : kPageBytes;
    blocks_.resize(contiguous ? 1 : layout == Layout::kAliased ? std::min(pages, kAliasedPages) : pages);
    for (u8*& block : blocks_) {
        block = static_cast<u8*>(std::aligned_alloc(kPageBytes, block_bytes));
        random.fill({block, block_bytes});
    }
    if (contiguous)
        base_ = reinterpret_cast<u64>(blocks_[0]);
    for (const std::span<u8> margin : margins())
        std::memset(margin.data(), kMarginByte, margin.size());
}

Memory::~Memory()
{
    static const Bytes kUntouched(kPageBytes, kMarginByte);
    for (const std::span<u8> margin : margins())
        require(!margins_are_guarded || std::memcmp(margin.data(), kUntouched.data(), margin.size()) == 0,
                "a byte outside a region changed");
    for (u8* block : blocks_)
        std::free(block);
}

std::array<std::span<u8>, 2> Memory::margins() const
{
    if (layout_ == Layout::kAliased || size_ == 0)
        return {std::span<u8>{blocks_[0], 0}, std::span<u8>{blocks_[0], 0}};
    const size_t used = (page_offset_ + size_ - 1) % kPageBytes + 1;
    return {std::span<u8>{blocks_[0], page_offset_}, {page_at(address() + size_ - 1) + used, kPageBytes - used}};
}

u8* Memory::data() const
{
    return layout_ == Layout::kContiguous ? blocks_[0] + page_offset_ : nullptr;
}

u8* Memory::page_at(u64 address) const
{
    const u64 index = (address - base_) / kPageBytes;
    if (index >= page_count())
        return nullptr;
    return layout_ == Layout::kContiguous ? blocks_[0] + index * kPageBytes : blocks_[index % blocks_.size()];
}

void Memory::move_page(u64 address)
{
    if (layout_ != Layout::kScattered)
        return;
    u8*& block = blocks_[(address - base_) / kPageBytes];
    void* moved = std::memcpy(std::aligned_alloc(kPageBytes, kPageBytes), block, kPageBytes);
    std::free(std::exchange(block, static_cast<u8*>(moved)));
}

std::span<u8> Memory::piece(size_t offset, size_t most) const
{
    if (offset + most > size_)
        die("a test reached past the end of its memory");
    const u64 at = address() + offset;
    return {page_at(at) + at % kPageBytes, std::min<size_t>(most, kPageBytes - at % kPageBytes)};
}

Bytes Memory::bytes(size_t offset, size_t length) const
{
    Bytes result(length == kToEnd ? size_ - offset : length);
    for (size_t done = 0; done < result.size();) {
        const auto from = piece(offset + done, result.size() - done);
        std::memcpy(&result[done], from.data(), from.size());
        done += from.size();
    }
    return result;
}

void Memory::store(size_t offset, std::span<const u8> bytes)
{
    for (size_t done = 0; done < bytes.size();) {
        const auto to = piece(offset + done, bytes.size() - done);
        std::memcpy(to.data(), &bytes[done], to.size());
        done += to.size();
    }
}

u64 Memory::word(size_t offset) const
{
    u64 value;
    std::memcpy(&value, bytes(offset, sizeof(value)).data(), sizeof(value));
    return value;
}

void Memory::set_word(size_t offset, u64 value)
{
    store(offset, {reinterpret_cast<const u8*>(&value), sizeof(value)});
}

}  // namespace sim
