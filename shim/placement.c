// SPDX-License-Identifier: GPL-2.0
/*
 * Chooses where a QP runs. A little work is done on the spot, in the doorbell or the softirq, which
 * is quickest. A stream of it goes to a thread on another CPU: there requests gather into trains,
 * and sender and receiver work at the same time.
 */
#include "shim/gate.h"

#include <linux/sched/isolation.h>

#define INLINE_SEND_BUDGET SZ_64K
#define THREAD_SEND_BUDGET SZ_256K
#define INLINE_ROUNDS 3

/* An arrival longer than this may be the first of many in one softirq, so it waits for the rest. */
#define SHORT_ARRIVAL_BYTES 512
#define STREAM_BACKLOG_BYTES SZ_32K
/* Beyond this the softirq does the work itself, which holds back whatever is feeding it. */
#define DEVICE_BACKLOG_BYTES SZ_2M

/* A peer's retries would run out if it had to wait for a thread that has very many QPs to serve. */
#define LONGEST_TURN_WAIT (HZ / 25)

#define LONELY_RUNS 2
#define LEAST_INLINE_CREDIT 32
#define MOST_INLINE_CREDIT 2048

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
	if (is_handed_over(gate) || test_and_set_bit(GATE_HANDED_OVER, &gate->flags))
		return;
	WRITE_ONCE(gate->served_at, jiffies);
	gate->cpu = other_cpu(gate);
	queue_work_on(gate->cpu, softhca_wq, &gate->thread_work);
}

static void run_inline(struct env_qp *gate, u32 send_budget, bool wait)
{
	enum softhca_outcome outcome;
	int rounds = INLINE_ROUNDS;

	do
		outcome = softhca_gate_run(gate, send_budget, wait);
	while (outcome == GATE_CALLED_AGAIN && --rounds);
	if (outcome != GATE_DONE)
		hand_over(gate);
}

/* Sending is left to the thread, if there is one, so that it stays on one CPU. */
static void respond(struct env_qp *gate)
{
	run_inline(gate, is_handed_over(gate) ? 0 : INLINE_SEND_BUDGET, false);
}

/*
 * A process that posts again at once may be streaming, or may have been waiting for an answer that
 * came at once. Only trying tells: if the thread finds one request each time, it only adds delay.
 */
static void learn(struct softhca_habits *habits, u32 doorbells, bool unfinished)
{
	if (doorbells > 1 || unfinished) {
		habits->lonely_runs = 0;
		habits->next_credit = LEAST_INLINE_CREDIT;
		WRITE_ONCE(habits->inline_credit, 0);
	} else if (doorbells == 1 && ++habits->lonely_runs >= LONELY_RUNS) {
		habits->lonely_runs = 0;
		WRITE_ONCE(habits->inline_credit, habits->next_credit);
		habits->next_credit = min_t(u32, habits->next_credit * 8, MOST_INLINE_CREDIT);
	}
}

static void run_in_thread(struct work_struct *work)
{
	struct env_qp *gate = container_of(work, struct env_qp, thread_work);
	u32 doorbells = xchg(&gate->habits.doorbells, 0);
	bool unfinished;

	local_bh_disable();
	unfinished = softhca_gate_run(gate, THREAD_SEND_BUDGET, true) == GATE_UNFINISHED;
	local_bh_enable();
	learn(&gate->habits, doorbells, unfinished);

	if (!unfinished && !test_bit(GATE_PENDING, &gate->flags)) {
		clear_bit(GATE_HANDED_OVER, &gate->flags);
		smp_mb__after_atomic(); /* Either we see new work, or its bringer sees us gone. */
		if (!test_bit(GATE_PENDING, &gate->flags) ||
		    test_and_set_bit(GATE_HANDED_OVER, &gate->flags))
			return;
	}
	/* The back of the queue gives other QPs their turns. */
	WRITE_ONCE(gate->served_at, jiffies);
	queue_work(softhca_wq, work);
}

static void run_in_softirq(struct work_struct *work)
{
	struct env_qp *gate = container_of(work, struct env_qp, softirq_work);

	local_bh_disable();
	if (atomic_read(&gate->backlog) >= STREAM_BACKLOG_BYTES)
		hand_over(gate);
	else
		respond(gate);
	local_bh_enable();
}

static bool claim_overdue_turn(struct env_qp *gate)
{
	if (!is_handed_over(gate) ||
	    time_before(jiffies, READ_ONCE(gate->served_at) + LONGEST_TURN_WAIT))
		return false;
	WRITE_ONCE(gate->served_at, jiffies);
	return true;
}

void softhca_gate_arrive(struct env_qp *gate, struct sk_buff *skb)
{
	u32 bytes = skb->len, truesize = skb->truesize;
	u32 backlog = softhca_gate_accept(gate, skb);

	if (unlikely(claim_overdue_turn(gate)))
		run_inline(gate, INLINE_SEND_BUDGET, false);
	else if (unlikely(atomic_read(&gate->dev->backlog) >= DEVICE_BACKLOG_BYTES))
		run_inline(gate, 0, true);
	else if (backlog >= STREAM_BACKLOG_BYTES)
		hand_over(gate);
	else if (bytes <= SHORT_ARRIVAL_BYTES && backlog == truesize)
		respond(gate);
	else
		env_qp_wake(gate);
}

void env_qp_wake(struct env_qp *gate)
{
	queue_work(softhca_bh_wq, &gate->softirq_work);
}

/* A kernel consumer has work of its own to do for each request, so the two go side by side. */
void env_qp_posted(struct env_qp *gate)
{
	preempt_disable();
	hand_over(gate);
	preempt_enable();
}

void env_qp_doorbell(struct env_qp *gate)
{
	struct softhca_habits *habits = &gate->habits;
	u32 credit = READ_ONCE(habits->inline_credit);
	u64 start, end;

	if (credit)
		WRITE_ONCE(habits->inline_credit, credit - 1);
	start = credit || is_handed_over(gate) ? 0 : ktime_get_ns();
	if (!credit && start <= READ_ONCE(habits->quiet_from)) {
		WRITE_ONCE(habits->doorbells, READ_ONCE(habits->doorbells) + 1);
		return env_qp_posted(gate);
	}

	local_bh_disable();
	run_inline(gate, INLINE_SEND_BUDGET, false);
	local_bh_enable();
	if (!credit) {
		end = ktime_get_ns();
		WRITE_ONCE(habits->quiet_from, end + (end - start) / 2);
	}
}

void softhca_placement_init(struct env_qp *gate)
{
	static atomic_t gates;

	gate->cpu = cpumask_local_spread(atomic_fetch_inc(&gates) & INT_MAX, NUMA_NO_NODE);
	gate->habits.inline_credit = LEAST_INLINE_CREDIT;
	gate->habits.next_credit = LEAST_INLINE_CREDIT;
	INIT_WORK(&gate->softirq_work, run_in_softirq);
	INIT_WORK(&gate->thread_work, run_in_thread);
}
