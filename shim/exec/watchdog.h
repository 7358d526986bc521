/* SPDX-License-Identifier: GPL-2.0 */
/* Notices a CPU whose thread does not get to run, and has the QPs that wait for it run elsewhere. */
#ifndef SOFTHCA_WATCHDOG_H
#define SOFTHCA_WATCHDOG_H

#include <linux/workqueue.h>

struct softhca_watched {
	struct list_head node;
	struct work_struct rescue; /* Queued for any CPU, while its own is stalled. */
};

int softhca_watchdog_init(void);
void softhca_watchdog_exit(void);

/* These work in any context. */
void softhca_watch(struct softhca_watched *watched, int cpu);
void softhca_unwatch(struct softhca_watched *watched, int cpu);
void softhca_thread_ran(int cpu);
void softhca_rescue(struct softhca_watched *watched);
bool softhca_is_stalled(int cpu);

#endif
