// SPDX-License-Identifier: GPL-2.0
// Holds, page faults, and writes to registered memory.
#include "core/memory/memory_access.h"

namespace softhca {
namespace {

// Programs that were written for an adapter poll a word anywhere in a short message, and then trust those before it.
constexpr size_t kMostOrderedBytes = 512;

template <typename Word>
bool try_store(std::span<u8>& to, const u8*& from)
{
    if (to.size() < sizeof(Word) || reinterpret_cast<u64>(to.data()) % sizeof(Word) != 0)
        return false;
    std::atomic_ref<Word>{*reinterpret_cast<Word*>(to.data())}.store(load_unaligned<Word>(from),
                                                                     std::memory_order_release);
    to = to.subspan(sizeof(Word));
    from += sizeof(Word);
    return true;
}

// Each aligned word goes in one store, which shows only after all earlier ones. memcpy() may copy backwards.
void copy_ascending(std::span<u8> to, const u8* from)
{
    while (try_store<u64>(to, from) || try_store<u32>(to, from) || try_store<u8>(to, from)) {
    }
}

void copy_with_last_word_last(std::span<u8> to, const u8* from)
{
    const size_t tail = min<size_t>(reinterpret_cast<u64>(&to.back()) % sizeof(u64) + 1, to.size());
    const size_t body = to.size() - tail;
    copy_bytes(to.data(), from, body);
    copy_ascending(to.subspan(body), from + body);
}

}  // namespace

const Region* MemoryAccess::hold(Key key)
{
    for (u32 i = 0; i < count_; ++i) {
        if (held_[i]->key == key)
            return latest_ = held_[i];
    }
    if (count_ == held_.size())
        release_all();
    latest_ = keys_.hold(key);
    if (latest_ == nullptr)
        return nullptr;
    if (Mirror* mirror = latest_->mapping.mirror) {
        sides_[count_] = mirror->enter();
        paging_.in_use = true;
    }
    return held_[count_++] = latest_;
}

Reached MemoryAccess::miss(const Mapping& mapping, const Sge& wanted, Intent intent)
{
    const PageRange pages = mapping.pages_of(wanted.address, wanted.length);
    PageFault& fault = paging_.fault(intent);
    if (fault.is_unmappable(*mapping.mirror, pages.first, now_)) {
        refusal_ = {intent == Intent::kWrite ? "the process has no writable memory there"
                                             : "the process has no readable memory there",
                    wanted};
        return Reached::kRefused;
    }
    starved_ |= !fault.raise(paging_.owner, *mapping.mirror, {pages, intent}, now_);
    return Reached::kAbsent;
}

Reached MemoryAccess::look_for_pages(const Buffer& buffer, u32 offset, u32 bytes)
{
    return for_each_piece(buffer, offset, bytes, [](std::span<u8> /*piece*/) {});
}

std::nullptr_t MemoryAccess::refuse(const Sge& sge, PdNumber pd, u32 rights)
{
    refusal_ = keys_.explain({pd, qp_serial_}, sge, rights);
    return nullptr;
}

void MemoryAccess::release_all()
{
    while (count_ != 0) {
        Region* region = held_[--count_];
        if (Mirror* mirror = region->mapping.mirror)
            mirror->leave(sides_[count_]);
        region->release();
    }
    latest_ = nullptr;
}

bool MemoryAccess::check(const Buffer& buffer)
{
    for (const Sge& sge : buffer.sges) {
        if (sge.length != 0 && find(sge, buffer.pd, buffer.rights) == nullptr)
            return false;
    }
    return true;
}

Reached MemoryAccess::write(const Buffer& buffer, u32 offset, std::span<const u8> data, Ending ending)
{
    const bool is_short = offset + data.size() <= kMostOrderedBytes;
    const auto copy = [&](std::span<u8> piece) {
        if (is_short)
            copy_ascending(piece, data.data());
        else if (ending == Ending::kYes && piece.size() == data.size())
            copy_with_last_word_last(piece, data.data());
        else
            copy_bytes(piece.data(), data.data(), piece.size());
        data = data.subspan(piece.size());
    };
    return for_each_piece(buffer, offset, data.size(), copy, ending == Ending::kYes);
}

}  // namespace softhca
