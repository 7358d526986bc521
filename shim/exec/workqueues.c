// SPDX-License-Identifier: GPL-2.0
/* The module's workqueues. Work on one can queue work only on itself, or on those before it. */
#include "shim/exec/exec.h"

static const struct {
	const char *name;
	unsigned int flags;
} kinds[SOFTHCA_WORKQUEUES] = {
	[WQ_OF_SOFTIRQS] = { "bh", WQ_PERCPU | WQ_BH },
	[WQ_OF_WATCHDOGS] = { "watchdog", WQ_UNBOUND | WQ_HIGHPRI | WQ_MEM_RECLAIM },
	[WQ_OF_RELEASES] = { "release", WQ_UNBOUND },
	/* Unbound, to find an idle CPU. High in priority, to get one at once when there is none. */
	[WQ_OF_POLLERS] = { "doorbell", WQ_UNBOUND | WQ_HIGHPRI },
	[WQ_OF_PAGERS] = { "pager", WQ_UNBOUND | WQ_HIGHPRI },
	[WQ_OF_REMOVALS] = { "removal", WQ_UNBOUND },
};

struct workqueue_struct *softhca_wq[SOFTHCA_WORKQUEUES] __read_mostly;

void softhca_workqueues_exit(void)
{
	int i = SOFTHCA_WORKQUEUES;

	while (i--)
		if (softhca_wq[i])
			destroy_workqueue(softhca_wq[i]);
}

int softhca_workqueues_init(void)
{
	int i;

	for (i = 0; i < SOFTHCA_WORKQUEUES; i++) {
		softhca_wq[i] = alloc_workqueue("softhca_%s", kinds[i].flags, 0, kinds[i].name);
		if (!softhca_wq[i]) {
			softhca_workqueues_exit();
			return -ENOMEM;
		}
	}
	return 0;
}
