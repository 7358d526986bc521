// SPDX-License-Identifier: GPL-2.0
/*
 * An RDMA program spins while it waits for our thread, so any time that the scheduler gives it is lost
 * to both. Our thread should therefore outrank it, but no other task: those are bystanders.
 *
 * The scheduler does not tell a module who waits for a CPU. But even an outranked task gets a turn
 * now and then. So while the thread is in use, a timer samples who is running on its CPU.
 */
#include "shim/exec/pool.h"

#include <linux/hash.h>
#include <linux/jiffies.h>
#include <linux/sched.h>

/* No multiple of a tick, since turns begin at those. */
#define SAMPLE_NS (1700 * NSEC_PER_USEC)
/* How long anything is remembered: several of the scheduler's turns. */
#define MEMORY_MS 40

static bool is_recent(unsigned long instant)
{
	return jiffies - instant <= msecs_to_jiffies(MEMORY_MS);
}

void softhca_note_served(struct softhca_served *served, const struct mm_struct *mm)
{
	typeof(&served->places[0]) place = &served->places[hash_ptr(mm, SOFTHCA_SERVED_BITS)];

	if (READ_ONCE(place->mm) != mm || time_after(jiffies, READ_ONCE(place->at))) {
		WRITE_ONCE(place->mm, mm);
		WRITE_ONCE(place->at, jiffies);
	}
}

static bool is_bystander(const struct softhca_served *served, struct task_struct *task)
{
	typeof(&served->places[0]) place = &served->places[hash_ptr(task->mm, SOFTHCA_SERVED_BITS)];

	/* Kernel threads of high priority, such as our own, look after themselves. */
	if (task->flags & PF_KTHREAD)
		return !is_idle_task(task) && task_nice(task) >= 0;
	return READ_ONCE(place->mm) != task->mm || !is_recent(READ_ONCE(place->at));
}

static enum hrtimer_restart sample(struct hrtimer *timer)
{
	struct softhca_lookout *lookout = container_of(timer, struct softhca_lookout, timer);

	if (is_bystander(lookout->served, current))
		WRITE_ONCE(lookout->seen_at, jiffies);
	if (!is_recent(READ_ONCE(lookout->asked_at)))
		return HRTIMER_NORESTART;
	hrtimer_forward_now(timer, SAMPLE_NS);
	return HRTIMER_RESTART;
}

bool softhca_has_bystander(struct softhca_lookout *lookout)
{
	WRITE_ONCE(lookout->asked_at, jiffies);
	if (!hrtimer_active(&lookout->timer))
		hrtimer_start(&lookout->timer, SAMPLE_NS, HRTIMER_MODE_REL_PINNED);
	return is_recent(READ_ONCE(lookout->seen_at));
}

void softhca_lookout_init(struct softhca_lookout *lookout, const struct softhca_served *served)
{
	hrtimer_setup(&lookout->timer, sample, CLOCK_MONOTONIC, HRTIMER_MODE_REL_PINNED);
	lookout->served = served;
	lookout->seen_at = jiffies - HZ;
}
