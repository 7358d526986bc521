/* SPDX-License-Identifier: GPL-2.0 */
/* The inside of a pool, for the files that implement threads.h. */
#ifndef SOFTHCA_POOL_H
#define SOFTHCA_POOL_H

#include "shim/exec/exec.h"

#define SOFTHCA_SERVED_BITS 6

/* The address spaces whose QPs a pool has run lately. One that loses its place counts as a bystander. */
struct softhca_served {
	struct {
		const struct mm_struct *mm; /* Only to compare. */
		unsigned long at;
	} places[1 << SOFTHCA_SERVED_BITS];
};

struct softhca_lookout {
	struct hrtimer timer;
	const struct softhca_served *served;
	unsigned long asked_at, seen_at;
};

struct softhca_thread {
	spinlock_t lock; /* Guards `queue`, and changes of `stalled`. */
	struct list_head queue;
	bool ran; /* Since the watchdog was armed. */
	bool stalled;
	unsigned int cpu, index;
	struct softhca_pool *pool;
	struct task_struct *task;
	struct delayed_work watchdog;
	struct softhca_lookout lookout;
	struct cgroup *home; /* The frozen cgroup that it has left, until it is back there. */
	unsigned long next_search; /* For a task to join in `home`. */
};

struct softhca_pool {
	struct kref references; /* Keep its memory. */
	bool for_processes;
	kuid_t user;
	struct softhca_served served;
	atomic_t stalls; /* How many of its threads are stalled. */

	/* Changed under pools_lock. */
	struct list_head link;
	unsigned int members; /* QPs and contexts, which keep its threads running. */
	unsigned int joins;
	cpumask_t vacant; /* The CPUs that it may use, and on which it has no thread yet. */
	unsigned int count;
	struct softhca_thread *threads[];
};

/* threads.c */
int softhca_thread_main(void *thread);
void softhca_thread_watch(struct work_struct *watchdog);

/* bystanders.c. The last two are for the lookout's own thread, which also cancels its timer. */
void softhca_note_served(struct softhca_served *served, const struct mm_struct *mm);
void softhca_lookout_init(struct softhca_lookout *lookout, const struct softhca_served *served);
bool softhca_has_bystander(struct softhca_lookout *lookout);

/* freezer.c, for the thread itself. The first returns whether it has changed cgroups. */
#ifdef CONFIG_CGROUPS
bool softhca_follow_freezer(struct softhca_thread *self);
void softhca_forget_home(struct softhca_thread *self);
#else
#define softhca_follow_freezer(self) false
#define softhca_forget_home(self) ((void)0)
#endif

#endif
