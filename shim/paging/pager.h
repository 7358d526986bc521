/* SPDX-License-Identifier: GPL-2.0 */
/* The inside of on-demand paging: an address space, and the pager whose workers wait for its pages. */
#ifndef SOFTHCA_PAGER_H
#define SOFTHCA_PAGER_H

#include "shim/paging/paging.h"

struct softhca_address_space {
	struct mm_struct *mm;
	spinlock_t lock; /* Guards the rest. */
	struct list_head visits;
	bool held; /* The visits share one of mm_users, so that they can tell when it is the last. */
	bool orphaned; /* The process has gone. */
};

/* One worker's use of an address space. */
struct softhca_visit {
	struct list_head node;
	struct task_struct *task;
};

/* address_space.c. The first is false if the process has gone. The last is called now and then. */
bool softhca_address_space_enter(struct softhca_address_space *space, struct softhca_visit *visit);
void softhca_address_space_leave(struct softhca_address_space *space, struct softhca_visit *visit);
void softhca_address_space_check(struct softhca_address_space *space);

struct env_mirror {
	struct mmu_interval_notifier notifier;
	struct mutex lock; /* Guards the notifier's sequence number, and the core's page table. */
	struct hca_mirror *core;
	struct softhca_address_space *space;
	const struct cred *cred; /* Of whoever registered the region. Its faults run with these. */
};

/* pager.c. The address space is the calling process's, or NULL if memory is short. Both may sleep. */
struct softhca_address_space *softhca_pager_get(void);
void softhca_pager_put(struct softhca_address_space *space);

#endif
