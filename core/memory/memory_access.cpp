// SPDX-License-Identifier: GPL-2.0
// Holds, page faults, and writes to registered memory.
#include "core/memory/memory_access.h"

namespace softhca {
namespace {

template <typename Word>
bool try_finish_with(std::span<u8> to, const u8* from)
{
    if (to.size() < sizeof(Word) || reinterpret_cast<u64>(to.data() + to.size()) % sizeof(Word) != 0)
        return false;
    const size_t body = to.size() - sizeof(Word);
    copy_bytes(to.data(), from, body);
    std::atomic_ref<Word>{*reinterpret_cast<Word*>(&to[body])}.store(load_unaligned<Word>(from + body),
                                                                     std::memory_order_release);
    return true;
}

// An aligned final word goes in one store, as it does on hardware: flags and credit counts are read as words.
void copy_in_order(std::span<u8> to, const u8* from)
{
    if (!try_finish_with<u64>(to, from) && !try_finish_with<u32>(to, from))
        try_finish_with<u8>(to, from);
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

Reached MemoryAccess::write(const Buffer& buffer, u32 offset, std::span<const u8> data)
{
    return for_each_piece(buffer, offset, data.size(), [&](std::span<u8> piece) {
        copy_bytes(piece.data(), data.data(), piece.size());
        data = data.subspan(piece.size());
    });
}

Reached MemoryAccess::write_last(const Buffer& buffer, u32 offset, std::span<const u8> data)
{
    const auto copy = [&](std::span<u8> piece) {
        if (piece.size() == data.size())
            copy_in_order(piece, data.data());
        else
            copy_bytes(piece.data(), data.data(), piece.size());
        data = data.subspan(piece.size());
    };
    return for_each_piece(buffer, offset, data.size(), copy, /*ends=*/true);
}

}  // namespace softhca
