// SPDX-License-Identifier: GPL-2.0
// References to regions, page faults, and writes to registered memory.
#include "core/qp/memory_access.h"

#include "core/qp/observer.h"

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

const Region* MemoryAccess::acquire(Key key)
{
    for (u32 i = 0; i < count_; ++i) {
        if (in_use_[i]->key == key)
            return latest_ = in_use_[i];
    }
    if (count_ == in_use_.size())
        release_all();
    latest_ = keys_.acquire(key);
    if (latest_ == nullptr)
        return nullptr;
    if (Mirror* mirror = latest_->mapping.mirror) {
        sides_[count_] = mirror->enter();
        uses_paging_ = true;
    }
    return in_use_[count_++] = latest_;
}

Reached MemoryAccess::miss(const Mapping& mapping, const Sge& wanted, Intent intent)
{
    const PageRange pages = mapping.pages_of(wanted.address, wanted.length);
    if (fault(intent).is_unmappable(*mapping.mirror, pages.first, timers_.now())) {
        refusal_ = {intent == Intent::kWrite ? "the process has no writable memory there"
                                             : "the process has no readable memory there",
                    wanted};
        return Reached::kRefused;
    }
    if (!fault(intent).raise(owner_, *mapping.mirror, {pages, intent}, timers_.now()))
        budget_.try_later();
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

void MemoryAccess::show_checker(const Region& region, const Sge& sge, u32 rights) const
{
    if (checker_ != nullptr && (rights & kRemoteRights) != 0)
        checker_->exposed(region, sge, rights);
}

void MemoryAccess::release_all()
{
    while (count_ != 0) {
        Region* region = in_use_[--count_];
        if (Mirror* mirror = region->mapping.mirror)
            mirror->leave(sides_[count_]);
        region->release();
    }
    latest_ = nullptr;
}

void MemoryAccess::begin_run(const Monitor& monitor)
{
    for (PageFault& fault : faults_)
        monitor.count(hca_page_faults, fault.collect(timers_.now(), patience_) ? 1 : 0);
}

void MemoryAccess::end_run()
{
    release_all();
    for (const Intent intent : {Intent::kRead, Intent::kWrite}) {
        if (awaits_page(intent) && !is_overdue(intent)) [[unlikely]]
            timers_.wake_by(end_of_patience(intent));
    }
}

void MemoryAccess::abandon_faults()
{
    for (PageFault& fault : faults_)
        fault.abandon();
}

// Our own references would keep the change from finishing.
KeyChange MemoryAccess::change_key(PdNumber pd, const hca_work& work)
{
    release_all();
    const Accessor accessor{pd, qp_serial_};
    const KeyChange change = work.operation == HCA_FAST_REG ? keys_.fast_register(accessor, work, refusal_)
                             : work.operation == HCA_BIND
                                 ? keys_.bind(accessor, work, refusal_)
                                 : keys_.invalidate(accessor, Key{work.invalidate_key}, refusal_);
    if (change == KeyChange::kInUse)
        budget_.try_later();
    return change;
}

bool MemoryAccess::check(const Buffer& buffer)
{
    for (const Sge& sge : buffer.sges) {
        if (sge.length != 0 && find(sge, buffer.pd, buffer.rights) == nullptr)
            return false;
    }
    return true;
}

Placed MemoryAccess::write(const Buffer& buffer, u32 offset, std::span<const u8> data, Ending ending)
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
    return outcome_of(for_each_piece(buffer, offset, data.size(), copy, ending == Ending::kYes));
}

}  // namespace softhca
