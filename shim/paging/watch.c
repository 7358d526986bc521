// SPDX-License-Identifier: GPL-2.0
/*
 * Finds out which of a pinned region's pages its process no longer has at their addresses.
 *
 * An unmapped page is lost at once. Other events, such as MADV_DONTNEED or a failed migration, may or
 * may not take it away, and the notifier comes too early to tell. A work item looks when they are over.
 */
#include "shim/paging/paging.h"

#include <linux/bitmap.h>
#include <linux/mmu_notifier.h>
#include <linux/sched/mm.h>

struct env_watch {
	struct mmu_interval_notifier notifier;
	struct delayed_work look;
	const u64 *addresses; /* Of the pinned pages. */
	unsigned long start, pages;
	struct mutex lock; /* Held by `look`, which does nothing once `closed` is set. */
	bool closed;
	bool any_lost;
	unsigned long *doubted; /* The pages that `look` has yet to see. */
	unsigned long lost[];
};

static void lose(struct env_watch *watch, unsigned long page)
{
	set_bit(page, watch->lost);
	WRITE_ONCE(watch->any_lost, true);
}

static bool invalidate(struct mmu_interval_notifier *notifier,
		       const struct mmu_notifier_range *range, unsigned long sequence)
{
	struct env_watch *watch = container_of(notifier, struct env_watch, notifier);
	unsigned long page = (max(range->start, watch->start) - watch->start) >> PAGE_SHIFT;
	unsigned long end = min(((range->end - 1 - watch->start) >> PAGE_SHIFT) + 1, watch->pages);

	mmu_interval_set_seq(notifier, sequence);
	/* A process that exits loses its memory before its regions, which is no mistake. */
	if (!atomic_read(&notifier->mm->mm_users))
		return true;
	if (softhca_range_event(range) == MMU_NOTIFY_UNMAP) {
		for (; page < end; page++)
			lose(watch, page);
	} else if (softhca_range_event(range) == MMU_NOTIFY_CLEAR) {
		for (; page < end; page++)
			set_bit(page, watch->doubted);
		queue_delayed_work(system_dfl_wq, &watch->look, 0);
	}
	return true;
}

static const struct mmu_interval_notifier_ops notifier_ops = { .invalidate = invalidate };

/* A file's page that is absent comes back at the next fault, and an anonymous one does not. */
static bool has_gone(struct mm_struct *mm, unsigned long address, u64 pinned)
{
	struct vm_area_struct *vma = vma_lookup(mm, address);
	struct page *page;
	bool gone;

	if (!vma)
		return true;
	if (get_user_pages_remote(mm, address, 1, FOLL_NOFAULT, &page, NULL) != 1)
		return vma_is_anonymous(vma) && vma_is_accessible(vma);
	gone = (uintptr_t)page_address(page) != pinned;
	put_page(page);
	return gone;
}

static void look_at_doubted(struct env_watch *watch)
{
	struct mm_struct *mm = watch->notifier.mm;
	unsigned long page;

	if (!mmget_not_zero(mm))
		return;
	for_each_set_bit(page, watch->doubted, watch->pages) {
		/* A process can keep this lock for ever, and a deregistration waits for us. */
		if (!mmap_read_trylock(mm)) {
			queue_delayed_work(system_dfl_wq, &watch->look, 1);
			break;
		}
		clear_bit(page, watch->doubted);
		mmu_interval_read_begin(&watch->notifier);
		if (has_gone(mm, watch->start + (page << PAGE_SHIFT), watch->addresses[page]))
			lose(watch, page);
		mmap_read_unlock(mm);
		cond_resched();
	}
	/* The last reference would close the process's files, and so wait for this work. */
	mmput_async(mm);
}

static void look(struct work_struct *work)
{
	struct env_watch *watch = container_of(work, struct env_watch, look.work);

	mutex_lock(&watch->lock);
	if (!watch->closed)
		look_at_doubted(watch);
	mutex_unlock(&watch->lock);
}

int env_watch_create(const struct env_pages *pinned, u64 address, u64 bytes, struct env_watch **made)
{
	unsigned long pages = DIV_ROUND_UP(offset_in_page(address) + bytes, PAGE_SIZE);
	unsigned long words = BITS_TO_LONGS(pages);
	struct env_watch *watch;
	int err;

	*made = NULL;
	if (!IS_ENABLED(CONFIG_MMU_NOTIFIER))
		return 0;
	watch = env_alloc(struct_size(watch, lost, 2 * words), true);
	if (!watch)
		return -ENOMEM;
	INIT_DELAYED_WORK(&watch->look, look);
	mutex_init(&watch->lock);
	watch->addresses = pinned->addresses;
	watch->start = untagged_addr(address) & PAGE_MASK;
	watch->pages = pages;
	watch->doubted = &watch->lost[words];
	err = mmu_interval_notifier_insert(&watch->notifier, current->mm, watch->start,
					   pages << PAGE_SHIFT, &notifier_ops);
	if (err)
		env_free(watch);
	else
		*made = watch;
	return err;
}

/* The work uses the notifier, and the notifier queues the work. */
void env_watch_destroy(struct env_watch *watch)
{
	mutex_lock(&watch->lock);
	watch->closed = true;
	mutex_unlock(&watch->lock);
	mmu_interval_notifier_remove(&watch->notifier);
	cancel_delayed_work_sync(&watch->look);
	env_free(watch);
}

bool env_watch_has_lost(const struct env_watch *watch, u64 first, u64 last)
{
	return READ_ONCE(watch->any_lost) && find_next_bit(watch->lost, last + 1, first) <= last;
}
