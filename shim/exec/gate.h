/* SPDX-License-Identifier: GPL-2.0 */
/*
 * A QP's gate, which gives it one owner at a time. Whoever has work for the QP records that and
 * tries the lock; if it is taken they leave, because its holder looks again after unlocking.
 */
#ifndef SOFTHCA_GATE_H
#define SOFTHCA_GATE_H

#include "shim/exec/arrival.h"

#include <linux/hrtimer.h>
#include <linux/llist.h>

#include "core/placement/api.h"
#include "shim/exec/threads.h"

enum softhca_gate_bit {
	GATE_PENDING, /* Something has happened since the last run began. */
	GATE_HANDED_OVER, /* `turn` is queued or being taken, and will look at GATE_PENDING. */
	GATE_CLOSING, /* destroy_qp() runs it from now on, so it needs no waking and no timer. */
};

/* The route that a QP used last. net/route.c fills it in. */
struct softhca_route {
	struct dst_entry *dst;
	struct net *net;
	u32 cookie;
	u16 source_port;
	struct hca_av av;
};

/* Which packets net/rx.c gives a QP. */
struct softhca_hearing {
	/*
	 * The cookie of a namespace: that of the QP's source address once it is connected, and else
	 * its creator's. Zero, for a kernel consumer, is any.
	 */
	u64 network;
	bool datagrams; /* It also hears the device's namespace. */
	u16 port; /* A connected QP's last packet came from this UDP port. */
};

/* Where a QP's last train stands in a CPU's receive backlog. */
struct softhca_last_train {
	unsigned int cpu;
	unsigned int position;
	bool may_be_queued;
};

struct env_qp {
	unsigned long flags;
	struct llist_head inbox;
	atomic_t backlog; /* Bytes that have arrived and not been taken. */
	u32 parked; /* Those that the last run left, to wait for a page. */
	struct hca_run_history history;
	struct work_struct softirq_work;
	struct softhca_turn turn;
	u64 deadline; /* When the next run is due, as the last one said. */
	raw_spinlock_t timer_lock; /* For setting the timer, and `timer_at` with it. */
	struct hrtimer timer;
	u64 timer_at;

	struct softhca_device *dev;
	struct softhca_qp *qp; /* Until the gate is closed. */
	bool for_process;
	struct mem_cgroup *memcg; /* Who pays for what a run allocates. */
	struct softhca_hearing hearing;

	spinlock_t lock; /* The gate itself. It guards the rest, and all of the core's QP. */
	struct hca_qp *core; /* NULL until it is opened, and after it is closed. */
	struct llist_node *arrivals; /* Taken from the inbox, oldest first. */
	bool put_back; /* The first of them waits for a page. */
	struct sk_buff *reading;
	struct socket *socket;
	struct softhca_route route;
	struct softhca_last_train last_train;
	struct llist_node closed;
};

/* gate.c */
int softhca_gates_init(void);
void softhca_gates_exit(void);
struct env_qp *softhca_gate_create(struct softhca_device *dev, struct softhca_qp *qp);
void softhca_gate_open(struct env_qp *gate, struct hca_qp *core);
/* No run is under way when this returns, and none will start. */
void softhca_gate_close(struct env_qp *gate);
void softhca_gate_free(struct env_qp *gate);

/* The rest is called with bottom halves off. */

/* Puts an arrival in the inbox, and returns the backlog with it, or zero if it was dropped. */
u32 softhca_gate_accept(struct env_qp *gate, struct sk_buff *skb);

enum softhca_outcome {
	GATE_DONE, /* Or else someone else is inside. */
	GATE_CALLED_AGAIN, /* Something happened during the run. */
	GATE_UNFINISHED, /* A budget ran out. */
};

enum softhca_outcome softhca_gate_run(struct env_qp *gate, struct hca_run_plan plan);

/* trace.c */
bool softhca_tracing(void);

/* overtaking.c */
void softhca_note_train(struct softhca_last_train *last);
bool softhca_would_overtake(struct softhca_last_train *last);

/* placement.c. A new gate needs softhca_placement_init() before anything can wake it. */
void softhca_placement_init(struct env_qp *gate);
void softhca_gate_arrive(struct env_qp *gate, struct sk_buff *skb);

#endif
