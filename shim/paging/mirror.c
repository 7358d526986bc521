// SPDX-License-Identifier: GPL-2.0
/*
 * A process's memory, for an on-demand region: finding its pages, and hearing when they go.
 *
 * No reference to a page is kept. It stays for as long as the process maps it, and the notifier
 * comes before that ends. A page that was found for writing has been made dirty, and the notifier
 * also comes before it is made clean.
 */
#include "shim/paging/pager.h"

#include <linux/mmu_notifier.h>
#include <linux/sched/mm.h>
#include <linux/sched/signal.h>
#include <linux/slab.h>

u32 env_page_shift(void)
{
	return PAGE_SHIFT;
}

static bool invalidate(struct mmu_interval_notifier *notifier,
		       const struct mmu_notifier_range *range, unsigned long sequence)
{
	struct env_mirror *mirror = container_of(notifier, struct env_mirror, notifier);

	if (!mmu_notifier_range_blockable(range))
		return false;
	mutex_lock(&mirror->lock);
	mmu_interval_set_seq(notifier, sequence);
	hca_mirror_forget(mirror->core, range->start, range->end - 1);
	mutex_unlock(&mirror->lock);
	return true;
}

static const struct mmu_interval_notifier_ops notifier_ops = { .invalidate = invalidate };

int env_mirror_create(struct hca_mirror *core, u64 first, u64 last, struct env_mirror **made)
{
	struct env_mirror *mirror = kzalloc(sizeof(*mirror), GFP_KERNEL_ACCOUNT);
	int err;

	if (!mirror)
		return -ENOMEM;
	mirror->core = core;
	mutex_init(&mirror->lock);
	mirror->space = softhca_pager_get();
	/* The length of the whole address space would wrap. */
	err = !mirror->space ? -ENOMEM :
		mmu_interval_notifier_insert(&mirror->notifier, current->mm, first,
					     min(last - first, U64_MAX - 1) + 1, &notifier_ops);
	if (err) {
		if (mirror->space)
			softhca_pager_put(mirror->space);
		kfree(mirror);
		return err;
	}
	mirror->cred = get_current_cred();
	*made = mirror;
	return 0;
}

void env_mirror_destroy(struct env_mirror *mirror)
{
	mmu_interval_notifier_remove(&mirror->notifier);
	softhca_pager_put(mirror->space);
	put_cred(mirror->cred);
	kfree(mirror);
}

/* Adds to the batch until it has `end` pages. The mmap lock is dropped while a fault waits. */
static int find_pages(struct mm_struct *mm, u64 address, u32 end, unsigned int flags,
		      struct env_page_batch *batch)
{
	struct page **pages = (struct page **)&batch->addresses[batch->count];
	int locked = 1;
	long got, i;

	if (batch->count == end)
		return 0;
	if (mmap_read_lock_killable(mm))
		return -EINTR;
	/* After a signal the mappings may have gone: see address_space.c. */
	got = fatal_signal_pending(current) ? -EINTR :
		get_user_pages_remote(mm, address + batch->count * PAGE_SIZE, end - batch->count, flags,
				      pages, &locked);
	if (locked)
		mmap_read_unlock(mm);
	for (i = 0; i < got; i++) {
		struct page *page = pages[i];

		batch->addresses[batch->count++] = (uintptr_t)page_address(page);
		put_page(page);
	}
	return batch->count == end ? 0 : got < 0 ? got : -EFAULT;
}

int env_mirror_read(struct env_mirror *mirror, u64 address, u32 needed, u32 most, bool writing,
		    struct env_page_batch *batch)
{
	unsigned int flags = writing ? FOLL_WRITE : 0;
	struct mm_struct *mm = mirror->notifier.mm;
	struct softhca_visit visit;
	int err;

	/* A tagged address would find a page, but the notifier would name it without the tag. */
	if (address >= mm->task_size || !softhca_address_space_enter(mirror->space, &visit))
		return -EFAULT;
	batch->count = 0;
	batch->sequence = mmu_interval_read_begin(&mirror->notifier);
	err = find_pages(mm, address, needed, flags, batch);
	if (!err)
		find_pages(mm, address, most, flags | FOLL_NOFAULT, batch);
	softhca_address_space_leave(mirror->space, &visit);
	cond_resched();

	if (batch->count)
		return 0;
	return fatal_signal_pending(current) ? -EINTR : err;
}

bool env_mirror_lock(struct env_mirror *mirror, const struct env_page_batch *batch)
{
	mutex_lock(&mirror->lock);
	if (!mmu_interval_read_retry(&mirror->notifier, batch->sequence))
		return true;
	mutex_unlock(&mirror->lock);
	return false;
}

void env_mirror_unlock(struct env_mirror *mirror)
{
	mutex_unlock(&mirror->lock);
}
