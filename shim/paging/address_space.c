// SPDX-License-Identifier: GPL-2.0
/*
 * Keeps a process's address space for the workers that fault in it, and lets it go when the process has.
 *
 * The address space has the process's mappings, and they keep its QPs. FUSE sleeps through SIGKILL once
 * its daemon has read the request, so we cannot always wait for the workers. We then drop the reference
 * under them, if each has been sent SIGKILL, was then seen in an uninterruptible sleep, and the mmap lock
 * was then seen free. That is safe, because:
 *
 *  1. The mm_struct itself stays, by mmgrab(). Only its mappings and page tables go.
 *  2. A fault that has dropped the mmap lock uses neither of those, since munmap() could free them too.
 *  3. A worker uses them again only after it has checked for a fatal signal and taken the lock:
 *     find_pages() checks under the lock, and get_user_pages_remote() just before it takes it again.
 *  4. Between that check and the lock there is no uninterruptible sleep: the wait for the lock is
 *     killable. So a worker that was seen asleep was not there. Either it had the lock, and has since
 *     released it, or it did not. Its next check is still to come in both cases, and finds the signal.
 *  5. The signal stays pending until the worker has left, and no other is let in.
 *  6. Pages that it had found by then are not used, since exit_mmap() calls the mirror's notifier.
 */
#include "shim/paging/pager.h"

#include <linux/sched/mm.h>
#include <linux/sched/signal.h>

static void let_go(struct softhca_address_space *space)
{
	if (space->held)
		mmput_async(space->mm);
	space->held = false;
}

bool softhca_address_space_enter(struct softhca_address_space *space, struct softhca_visit *visit)
{
	bool entered;

	visit->task = current;
	spin_lock(&space->lock);
	entered = !space->orphaned && (space->held || mmget_not_zero(space->mm));
	if (entered) {
		space->held = true;
		list_add(&visit->node, &space->visits);
	}
	spin_unlock(&space->lock);
	return entered;
}

void softhca_address_space_leave(struct softhca_address_space *space, struct softhca_visit *visit)
{
	spin_lock(&space->lock);
	list_del(&visit->node);
	if (list_empty(&space->visits))
		let_go(space);
	spin_unlock(&space->lock);
}

void softhca_address_space_check(struct softhca_address_space *space)
{
	struct softhca_visit *visit;
	bool all_asleep = true;

	spin_lock(&space->lock);
	if (space->held && (space->orphaned || atomic_read(&space->mm->mm_users) == 1)) {
		space->orphaned = true;
		list_for_each_entry(visit, &space->visits, node) {
			send_sig(SIGKILL, visit->task, 1);
			smp_mb(); /* One that is seen asleep will see the signal when it wakes. */
			all_asleep &= READ_ONCE(visit->task->__state) == TASK_UNINTERRUPTIBLE;
		}
		smp_rmb(); /* One that is seen asleep with the lock is seen to have taken it. */
		if (all_asleep && !rwsem_is_locked(&space->mm->mmap_lock))
			let_go(space);
	}
	spin_unlock(&space->lock);
}
