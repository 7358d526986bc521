/* SPDX-License-Identifier: GPL-2.0 */
/* The threads in which QPs take turns: a pool for each user in each cgroup, and one for kernel consumers. */
#ifndef SOFTHCA_THREADS_H
#define SOFTHCA_THREADS_H

#include <linux/list.h>
#include <linux/types.h>

/* One QP's place in a pool. */
struct softhca_turn {
	struct list_head node; /* In its thread's queue. */
	struct softhca_pool *pool;
	const struct mm_struct *owner; /* Only to compare. NULL for a kernel consumer. */
	unsigned int thread; /* The index of the one that it was last queued for. */
	bool left;
	void (*take)(struct softhca_turn *turn); /* Called with preemption off. */
};

/* These may sleep. A process joins the pool of the cgroup that it is in. */
int softhca_pool_join(struct softhca_turn *turn, bool for_process);
void softhca_pool_leave(struct softhca_turn *turn);
/* A QP that has left calls these in order, with an RCU grace period before each. */
void softhca_turn_cancel(struct softhca_turn *turn);
void softhca_turn_release(struct softhca_turn *turn);

/* Threads are slow to start, so a context keeps the pool of its first QP. These may sleep too. */
void softhca_pool_keep(struct softhca_pool **kept, struct softhca_pool *pool);
void softhca_pool_drop(struct softhca_pool *kept);

/* The rest is for any context, with preemption off. A turn is queued only once at a time. */

/* For a thread on another CPU than this, if the pool has one. */
void softhca_turn_queue(struct softhca_turn *turn);
/* At the back of the queue that it came from. */
void softhca_turn_queue_again(struct softhca_turn *turn);

#endif
