// SPDX-License-Identifier: GPL-2.0
/* Runs a QP where core/placement/ says: in the caller, in a softirq, or in a thread on another CPU. */
#include "shim/exec/gate.h"

#include <linux/sched/stat.h>

#include "core/strict/api.h"

/* Until when the doorbell pollers on a CPU leave processes' QPs to their threads. */
static DEFINE_PER_CPU(u64, pollers_rest_until);

static bool is_handed_over(struct env_qp *gate)
{
	return test_bit(GATE_HANDED_OVER, &gate->flags);
}

static void hand_over(struct env_qp *gate)
{
	set_bit(GATE_PENDING, &gate->flags);
	smp_mb__after_atomic(); /* Pairs with the barrier in run_in_thread(). */
	if (!is_handed_over(gate) && !test_and_set_bit(GATE_HANDED_OVER, &gate->flags)) {
		hca_thread_queued(&gate->history);
		softhca_turn_queue(&gate->turn);
	}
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

static void run_in_thread(struct softhca_turn *turn)
{
	struct env_qp *gate = container_of(turn, struct env_qp, turn);
	struct hca_run_plan plan = hca_thread_begins(&gate->history);
	bool unfinished;

	local_bh_disable();
	unfinished = softhca_gate_run(gate, plan) == GATE_UNFINISHED;
	local_bh_enable();
	hca_thread_ends(&gate->history, unfinished);

	if (!unfinished && !test_bit(GATE_PENDING, &gate->flags)) {
		clear_bit_unlock(GATE_HANDED_OVER, &gate->flags);
		smp_mb__after_atomic(); /* Either we see new work, or hand_over() queues it. */
		if (!test_bit(GATE_PENDING, &gate->flags) ||
		    test_and_set_bit(GATE_HANDED_OVER, &gate->flags))
			return;
	}
	/* The back of the queue lets other QPs run first. */
	hca_thread_queued(&gate->history);
	softhca_turn_queue_again(turn);
}

static struct hca_load load_of(struct env_qp *gate, u32 inbox_bytes)
{
	int unparked = atomic_read(&gate->dev->backlog) - atomic_read(&gate->dev->parked);

	return (struct hca_load){ inbox_bytes, max(unparked, 0), is_handed_over(gate) };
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

/*
 * A doorbell's poller has a high priority, and no cgroup pays for it. So on a CPU that others want,
 * each run in a poller is followed by as long a time without one.
 */
static void follow_plan_in_poller(struct env_qp *gate, struct hca_run_plan plan)
{
	u64 start = ktime_get_ns();

	if (start < __this_cpu_read(pollers_rest_until))
		return hand_over(gate);
	follow_plan(gate, plan);
	__this_cpu_write(pollers_rest_until, 2 * ktime_get_ns() - start);
}

void env_qp_doorbell(struct env_qp *gate)
{
	struct hca_run_plan plan = hca_place_doorbell(&gate->history, is_handed_over(gate));

	if (plan.place == HCA_IN_THREAD)
		return hand_over_from_anywhere(gate);
	local_bh_disable();
	if (gate->for_process && current->flags & PF_WQ_WORKER && !single_task_running())
		follow_plan_in_poller(gate, plan);
	else
		follow_plan(gate, plan);
	local_bh_enable();
	hca_doorbell_served(&gate->history, plan);
}

void softhca_placement_init(struct env_qp *gate)
{
	hca_run_history_init(&gate->history, hca_device_is_strict(gate->dev->core));
	INIT_WORK(&gate->softirq_work, run_in_softirq);
	gate->turn.take = run_in_thread;
}
