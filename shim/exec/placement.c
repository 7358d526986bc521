// SPDX-License-Identifier: GPL-2.0
/* Runs a QP where core/placement/ says: in the caller, in a softirq, or in a thread on another CPU. */
#include "shim/exec/gate.h"

#include <linux/sched/isolation.h>

/* Preemption is off, which also keeps the mask from being freed. */
static int other_cpu(struct env_qp *gate)
{
	const struct cpumask *allowed = housekeeping_cpumask(HK_TYPE_DOMAIN);
	unsigned int here = smp_processor_id(), cpu = gate->cpu;

	if (cpu != here && cpu_online(cpu) && cpumask_test_cpu(cpu, allowed))
		return cpu;
	cpu = cpumask_next_and(here, allowed, cpu_online_mask);
	if (cpu >= nr_cpu_ids)
		cpu = cpumask_first_and(allowed, cpu_online_mask);
	return cpu < nr_cpu_ids ? cpu : here;
}

static bool is_handed_over(struct env_qp *gate)
{
	return test_bit(GATE_HANDED_OVER, &gate->flags);
}

static void hand_over(struct env_qp *gate)
{
	set_bit(GATE_PENDING, &gate->flags);
	smp_mb__after_atomic(); /* Pairs with the barrier in run_in_thread(). */
	if (!is_handed_over(gate) && !test_and_set_bit(GATE_HANDED_OVER, &gate->flags)) {
		int cpu = other_cpu(gate);

		hca_thread_queued(&gate->history);
		WRITE_ONCE(gate->cpu, cpu);
		softhca_watch(&gate->watched, cpu);
		queue_work_on(cpu, softhca_wq, &gate->thread_work);
	}
	if (unlikely(softhca_is_stalled(READ_ONCE(gate->cpu))))
		softhca_rescue(&gate->watched);
}

static void follow_plan(struct env_qp *gate, struct hca_run_plan plan)
{
	enum softhca_outcome outcome;
	int rounds = HCA_RUNS_IN_CALLER;

	if (plan.place == HCA_IN_THREAD)
		return hand_over(gate);
	if (plan.place == HCA_IN_SOFTIRQ)
		return env_qp_wake(gate);
	do
		outcome = softhca_gate_run(gate, plan);
	while (outcome == GATE_CALLED_AGAIN && --rounds);
	if (outcome != GATE_DONE)
		hand_over(gate);
}

static void hand_over_from_anywhere(struct env_qp *gate)
{
	preempt_disable();
	hand_over(gate);
	preempt_enable();
}

static enum softhca_outcome run_as_thread(struct env_qp *gate)
{
	struct hca_run_plan plan = hca_thread_begins(&gate->history);
	enum softhca_outcome outcome;

	local_bh_disable();
	outcome = softhca_gate_run(gate, plan);
	local_bh_enable();
	hca_thread_ends(&gate->history, outcome == GATE_UNFINISHED);
	return outcome;
}

/* The QP stays in its own thread's queue meanwhile, and goes back to that when it moves again. */
static void run_elsewhere(struct work_struct *work)
{
	struct env_qp *gate = container_of(work, struct env_qp, watched.rescue);
	enum softhca_outcome outcome;

	rcu_read_lock(); /* A gate that is closed meanwhile is not released before this has queued it. */
	outcome = run_as_thread(gate);
	if (outcome == GATE_UNFINISHED)
		hand_over_from_anywhere(gate);
	else if (outcome == GATE_CALLED_AGAIN)
		softhca_rescue(&gate->watched);
	rcu_read_unlock();
}

static void run_in_thread(struct work_struct *work)
{
	struct env_qp *gate = container_of(work, struct env_qp, thread_work);
	bool unfinished = run_as_thread(gate) == GATE_UNFINISHED;
	int cpu = gate->cpu;

	softhca_thread_ran(cpu);
	if (!unfinished && !test_bit(GATE_PENDING, &gate->flags)) {
		softhca_unwatch(&gate->watched, cpu);
		clear_bit_unlock(GATE_HANDED_OVER, &gate->flags);
		smp_mb__after_atomic(); /* Either we see new work, or its bringer sees us gone. */
		if (!test_bit(GATE_PENDING, &gate->flags) ||
		    test_and_set_bit(GATE_HANDED_OVER, &gate->flags))
			return;
		softhca_watch(&gate->watched, cpu);
	}
	/* The back of the queue lets other QPs run first. */
	hca_thread_queued(&gate->history);
	queue_work(softhca_wq, work);
}

static struct hca_load load_of(struct env_qp *gate, u32 inbox_bytes)
{
	return (struct hca_load){ inbox_bytes, atomic_read(&gate->dev->backlog),
				  is_handed_over(gate) };
}

static void run_in_softirq(struct work_struct *work)
{
	struct env_qp *gate = container_of(work, struct env_qp, softirq_work);

	local_bh_disable();
	follow_plan(gate, hca_place_wake_up(load_of(gate, atomic_read(&gate->backlog))));
	local_bh_enable();
}

void softhca_gate_arrive(struct env_qp *gate, struct sk_buff *skb)
{
	u32 bytes = skb->len, truesize = skb->truesize;
	u32 backlog = softhca_gate_accept(gate, skb);

	follow_plan(gate, hca_place_arrival(&gate->history, load_of(gate, backlog), bytes,
					  backlog - truesize));
}

/*
 * A kernel consumer has work of its own to do for each request, so the two go side by side. With one
 * CPU they cannot, and its post is like a process's, wherever a softirq could have run.
 */
void env_qp_posted(struct env_qp *gate)
{
	if (num_online_cpus() == 1 && in_task() && !softirq_count() && !irqs_disabled())
		env_qp_doorbell(gate);
	else
		hand_over_from_anywhere(gate);
}

void env_qp_doorbell(struct env_qp *gate)
{
	struct hca_run_plan plan = hca_place_doorbell(&gate->history, is_handed_over(gate));

	if (plan.place == HCA_IN_THREAD)
		return hand_over_from_anywhere(gate);
	local_bh_disable();
	follow_plan(gate, plan);
	local_bh_enable();
	hca_doorbell_served(&gate->history, plan);
}

void softhca_placement_init(struct env_qp *gate)
{
	static atomic_t gates;

	gate->cpu = cpumask_local_spread(atomic_fetch_inc(&gates) & INT_MAX, NUMA_NO_NODE);
	hca_run_history_init(&gate->history);
	INIT_WORK(&gate->softirq_work, run_in_softirq);
	INIT_WORK(&gate->thread_work, run_in_thread);
	INIT_WORK(&gate->watched.rescue, run_elsewhere);
	INIT_LIST_HEAD(&gate->watched.node);
}
