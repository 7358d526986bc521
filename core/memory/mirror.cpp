// SPDX-License-Identifier: GPL-2.0
// Pages are read from the process with no lock, and entered under the environment's, unless one has gone meanwhile.
// The kernel's notice that pages are going comes under the same lock, so no stale page can be entered after it.
#include "core/memory/mirror.h"

namespace softhca {

MirrorRef::MirrorRef(Mirror& mirror) : mirror_(&mirror)
{
    ++mirror.users_;
}

MirrorRef::~MirrorRef()
{
    if (mirror_ != nullptr && --mirror_->users_ == 0)
        delete mirror_;
}

Mirror::Mirror(u32 page_shift, u64 address, u64 length)
    : page_shift_(page_shift), base_(address >> page_shift), pages_(((address + length - 1) >> page_shift) - base_ + 1)
{
}

Mirror::~Mirror()
{
    if (source_ != nullptr)
        env_mirror_destroy(source_);
}

Result<MirrorRef> Mirror::create(u64 address, u64 length)
{
    MirrorRef mirror{*TRY_GET(make<Mirror>(env_page_shift(), address, length)).release()};
    const u64 within_page = (u64{1} << mirror->page_shift_) - 1;
    TRY(from_env(env_mirror_create(mirror.get(), address & ~within_page, (address + length - 1) | within_page,
                                   &mirror->source_)));
    return mirror;
}

// The rest of the batch comes too, as far as the process has it. That costs no memory, and saves a fault for each page.
Result<u64> Mirror::fetch_some(const Fetch& fetch)
{
    static_assert(PageTable::kFanOut % ENV_BATCH_PAGES == 0);
    const u64 first = fetch.pages.first;
    const u32 room = min(ENV_BATCH_PAGES - first % ENV_BATCH_PAGES, pages_ - first);
    const u32 needed = fetch.faults ? min<u64>(fetch.pages.last - first + 1, room) : 0;
    env_page_batch batch;
    Errno error = Errno::kAgain;
    while (error == Errno::kAgain) {
        TRY(from_env(env_mirror_read(source_, (base_ + first) << page_shift_, needed, room,
                                     fetch.intent == Intent::kWrite, &batch)));
        error = batch.count != 0 ? enter_pages(first, batch, fetch.intent) : Errno::kOk;
    }
    TRY(error);
    return first + max(batch.count, 1);
}

// Nothing is allocated under the lock, since reclaim takes it.
Errno Mirror::enter_pages(u64 first, const env_page_batch& batch, Intent intent)
{
    for (Owned<PageTable::Node> spare;; spare = TRY_GET(make<PageTable::Node>())) {
        if (!env_mirror_lock(source_, &batch))
            return Errno::kAgain;
        const bool entered = table_.fill(first, {batch.addresses, batch.count}, intent, spare);
        env_mirror_unlock(source_);
        if (entered)
            return Errno::kOk;
    }
}

Errno Mirror::fetch_all(Fetch& fetch)
{
    while (fetch.pages.first <= fetch.pages.last && !closed())
        fetch.pages.first = TRY_GET(fetch_some(fetch));
    return Errno::kOk;
}

// A run that enters after the removal cannot find the pages. So once each side has been seen empty, none has them.
void Mirror::forget(u64 first_address, u64 last_address)
{
    const u64 first = max(first_address >> page_shift_, base_) - base_;
    const u64 last = min((last_address >> page_shift_) - base_, pages_ - 1);
    PageTable::Pruned pruned;
    if (!table_.remove(first, last, pruned))
        return;
    for (u32 turn = 0; turn < readers_.size(); ++turn) {
        const u8 side = side_.fetch_xor(1);
        while (readers_[side] != 0)
            env_pause();
    }
}

}  // namespace softhca
