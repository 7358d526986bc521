// SPDX-License-Identifier: GPL-2.0
/* The gate's lock, inbox, timer and lifetime. placement.c runs it in one context or another. */
#include "shim/exec/exec.h"

#include <linux/memcontrol.h>
#include <linux/percpu.h>
#include <linux/sched/mm.h>
#include <linux/slab.h>

struct scratch {
	u8 bytes[HCA_SCRATCH_BYTES];
} __aligned(64);

static struct scratch __percpu *scratch;
static struct kmem_cache *gates;
static LLIST_HEAD(closed);

static bool is_full(struct env_qp *gate)
{
	u32 backlog = atomic_read(&gate->backlog);

	return backlog >= HCA_MOST_INBOX_BYTES ||
	       (READ_ONCE(gate->parked) && !hca_may_park(backlog, atomic_read(&gate->dev->parked)));
}

u32 softhca_gate_accept(struct env_qp *gate, struct sk_buff *skb)
{
	u32 backlog;

	if (unlikely(is_full(gate))) {
		softhca_drop(gate->dev, skb, hca_rx_drop_queue_full);
		return 0;
	}
	backlog = atomic_add_return(skb->truesize, &gate->backlog);
	atomic_add(skb->truesize, &gate->dev->backlog);
	llist_add(&skb->ll_node, &gate->inbox);
	return backlog;
}

static struct sk_buff *take_arrival(struct env_qp *gate)
{
	struct sk_buff *skb;

	if (!gate->arrivals && !llist_empty(&gate->inbox))
		gate->arrivals = llist_reverse_order(llist_del_all(&gate->inbox));
	if (!gate->arrivals)
		return NULL;
	skb = llist_entry(gate->arrivals, struct sk_buff, ll_node);
	gate->arrivals = gate->arrivals->next;
	gate->put_back = false;
	skb_mark_not_on_list(skb);
	atomic_sub(skb->truesize, &gate->backlog);
	atomic_sub(skb->truesize, &gate->dev->backlog);
	return skb;
}

static void finish_reading(struct env_qp *gate)
{
	if (gate->reading)
		consume_skb(gate->reading);
	gate->reading = NULL;
}

bool env_receive(struct env_qp *gate, struct hca_arrival *arrival)
{
	finish_reading(gate);
	gate->reading = take_arrival(gate);
	if (gate->reading)
		softhca_describe_arrival(gate->reading, arrival);
	return gate->reading;
}

void env_receive_later(struct env_qp *gate, u32 begin)
{
	struct sk_buff *skb = gate->reading;

	arrival_cb(skb)->begin = begin;
	atomic_add(skb->truesize, &gate->backlog);
	atomic_add(skb->truesize, &gate->dev->backlog);
	skb->ll_node.next = gate->arrivals;
	gate->arrivals = &skb->ll_node;
	gate->put_back = true;
	gate->reading = NULL;
}

void env_qp_wake(struct env_qp *gate)
{
	if (likely(!test_bit(GATE_CLOSING, &gate->flags)))
		queue_work(softhca_wq[WQ_OF_SOFTIRQS], &gate->softirq_work);
}

/* Most deadlines move away before they come, so the timer is only ever brought forward. */
static void bring_timer_forward(struct env_qp *gate, u64 deadline)
{
	unsigned long flags;

	if (deadline >= READ_ONCE(gate->timer_at) || test_bit(GATE_CLOSING, &gate->flags))
		return;
	raw_spin_lock_irqsave(&gate->timer_lock, flags);
	if (deadline < gate->timer_at) {
		WRITE_ONCE(gate->timer_at, deadline);
		hrtimer_start(&gate->timer, ns_to_ktime(deadline), HRTIMER_MODE_ABS);
	}
	raw_spin_unlock_irqrestore(&gate->timer_lock, flags);
}

static void set_deadline(struct env_qp *gate, u64 deadline)
{
	/* Either the timer's handler sees the deadline, or we see that the timer has stopped. */
	smp_store_mb(gate->deadline, deadline);
	bring_timer_forward(gate, deadline);
}

static enum hrtimer_restart timer_expired(struct hrtimer *timer)
{
	struct env_qp *gate = container_of(timer, struct env_qp, timer);
	u64 deadline;

	raw_spin_lock(&gate->timer_lock);
	smp_store_mb(gate->timer_at, HCA_NEVER); /* Pairs with set_deadline(). */
	raw_spin_unlock(&gate->timer_lock);
	deadline = READ_ONCE(gate->deadline);
	if (deadline <= ktime_get_ns())
		env_qp_wake(gate);
	else
		bring_timer_forward(gate, deadline);
	return HRTIMER_NORESTART;
}

static void set_parked(struct env_qp *gate, u32 bytes)
{
	atomic_add(bytes - gate->parked, &gate->dev->parked);
	WRITE_ONCE(gate->parked, bytes);
}

/* Counts the bytes that wait for a page. A QP that starts to wait when the device may park no more loses them. */
static void count_parked(struct env_qp *gate)
{
	struct sk_buff *skb;

	if (gate->put_back && !gate->parked && !hca_may_park(0, atomic_read(&gate->dev->parked)))
		while ((skb = take_arrival(gate)))
			softhca_drop(gate->dev, skb, hca_rx_drop_queue_full);
	set_parked(gate, gate->put_back ? atomic_read(&gate->backlog) : 0);
}

/* Returns whether a budget ran out. */
static bool run_core(struct env_qp *gate, u32 send_budget)
{
	bool would_overtake = softhca_would_overtake(&gate->last_train);
	struct mem_cgroup *memcg = set_active_memcg(gate->memcg);
	struct hca_run run = {
		.now = ktime_get_ns(),
		.receive_budget = HCA_RECEIVE_BUDGET,
		.send_budget = would_overtake ? 0 : send_budget,
		.counters = this_cpu_ptr(gate->dev->counters)->value,
		.scratch = this_cpu_ptr(scratch),
		.tracing = softhca_tracing(),
		.vectors_are_cheap = current->flags & PF_KTHREAD,
		.would_overtake = would_overtake,
	};

	rcu_read_lock();
	hca_qp_run(gate->core, &run);
	rcu_read_unlock();
	set_active_memcg(memcg);
	if (unlikely(gate->put_back || gate->parked))
		count_parked(gate);
	set_deadline(gate, run.deadline);
	if (!gate->reading)
		return run.more;
	/* The core stopped before it had seen the inbox empty. */
	finish_reading(gate);
	return run.more || gate->arrivals || !llist_empty(&gate->inbox);
}

static bool unlock_and_look(struct env_qp *gate) __releases(&gate->lock)
{
	spin_unlock(&gate->lock);
	smp_mb(); /* Pairs with the barrier in softhca_gate_run(). */
	return test_bit(GATE_PENDING, &gate->flags);
}

enum softhca_outcome softhca_gate_run(struct env_qp *gate, struct hca_run_plan plan)
{
	bool unfinished = false, called;

	set_bit(GATE_PENDING, &gate->flags);
	smp_mb__after_atomic(); /* Either we get the lock, or its holder sees the bit. */
	if (plan.waits)
		spin_lock(&gate->lock);
	else if (!spin_trylock(&gate->lock))
		return GATE_DONE;

	clear_bit(GATE_PENDING, &gate->flags);
	smp_mb__after_atomic(); /* What came before the bit was set is seen by this run. */
	if (likely(gate->core))
		unfinished = run_core(gate, plan.send_budget);
	called = unlock_and_look(gate);
	if (unfinished)
		return GATE_UNFINISHED;
	return called ? GATE_CALLED_AGAIN : GATE_DONE;
}

void env_gate_enter(struct env_qp *gate) __acquires(&gate->lock)
{
	local_bh_disable();
	spin_lock(&gate->lock);
}

void env_gate_leave(struct env_qp *gate) __releases(&gate->lock)
{
	if (unlock_and_look(gate))
		env_qp_wake(gate);
	local_bh_enable();
}

struct env_qp *softhca_gate_create(struct softhca_device *dev, struct softhca_qp *qp)
{
	struct env_qp *gate = kmem_cache_zalloc(gates, GFP_KERNEL);

	if (!gate)
		return NULL;
	if (softhca_pool_join(&gate->turn, qp->for_process)) {
		kmem_cache_free(gates, gate);
		return NULL;
	}
	gate->for_process = qp->for_process;
	gate->memcg = qp->for_process ? get_mem_cgroup_from_mm(current->mm) : NULL;
	gate->dev = dev;
	gate->qp = qp;
	gate->timer_at = HCA_NEVER;
	raw_spin_lock_init(&gate->timer_lock);
	spin_lock_init(&gate->lock);
	hrtimer_setup(&gate->timer, timer_expired, CLOCK_MONOTONIC, HRTIMER_MODE_ABS);
	return gate;
}

void softhca_gate_open(struct env_qp *gate, struct hca_qp *core)
{
	env_gate_enter(gate);
	gate->core = core;
	env_gate_leave(gate);
}

void softhca_gate_close(struct env_qp *gate)
{
	env_gate_enter(gate);
	gate->core = NULL;
	env_gate_leave(gate);
}

/* By now nobody can find the gate. Work that is still queued finds no core, and queues no more. */
static void release(struct env_qp *gate)
{
	struct softhca_device *dev = gate->dev;
	struct sk_buff *skb;

	hrtimer_cancel(&gate->timer);
	cancel_work_sync(&gate->softirq_work);
	softhca_turn_release(&gate->turn);
	while ((skb = take_arrival(gate)))
		kfree_skb(skb);
	set_parked(gate, 0);
	mem_cgroup_put(gate->memcg);
	kmem_cache_free(gates, gate);
	put_device(&dev->ibdev.dev);
}

/* A device can lose thousands at once, which then share the grace periods. */
static void release_closed(struct work_struct *work)
{
	struct llist_node *batch = llist_del_all(&closed);
	struct env_qp *gate, *next;

	synchronize_rcu();
	llist_for_each_entry(gate, batch, closed) {
		softhca_turn_cancel(&gate->turn);
		cond_resched();
	}
	synchronize_rcu();
	llist_for_each_entry_safe(gate, next, batch, closed) {
		release(gate);
		cond_resched();
	}
}

static DECLARE_WORK(releasing, release_closed);

/* Emptying the inbox lowers the device's count of its backlog, so the gate keeps that memory until then. */
void softhca_gate_free(struct env_qp *gate)
{
	softhca_pool_leave(&gate->turn);
	get_device(&gate->dev->ibdev.dev);
	if (llist_add(&gate->closed, &closed))
		queue_work(softhca_wq[WQ_OF_RELEASES], &releasing);
}

void softhca_gates_exit(void)
{
	kmem_cache_destroy(gates);
	free_percpu(scratch);
}

int softhca_gates_init(void)
{
	scratch = alloc_percpu(struct scratch);
	gates = kmem_cache_create("softhca_gate", sizeof(struct env_qp), 0,
				  SLAB_HWCACHE_ALIGN | SLAB_ACCOUNT, NULL);
	if (scratch && gates)
		return 0;
	softhca_gates_exit();
	return -ENOMEM;
}
