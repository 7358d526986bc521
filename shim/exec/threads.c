// SPDX-License-Identifier: GPL-2.0
/*
 * What a pool's thread does: it runs the QPs in its queue, each in turn.
 *
 * Each thread keeps to its CPU, so that a sender and a receiver work side by side. The scheduler then
 * cannot move it away from a real-time task. So a watchdog looks at a thread that has work every few
 * milliseconds, and while it is stalled the others serve its queue too.
 */
#include "shim/exec/pool.h"

#include <linux/kthread.h>

static unsigned int count_of(const struct softhca_pool *pool)
{
	return smp_load_acquire(&pool->count); /* Pairs with add_thread(). */
}

/* The `steps`th thread after this one, going round the pool. */
static struct softhca_thread *after(const struct softhca_thread *thread, unsigned int steps)
{
	return thread->pool->threads[(thread->index + steps) % count_of(thread->pool)];
}

static void wake_helper(const struct softhca_thread *stalled)
{
	unsigned int steps;

	for (steps = 1; steps < count_of(stalled->pool); steps++) {
		if (!READ_ONCE(after(stalled, steps)->stalled)) {
			wake_up_process(after(stalled, steps)->task);
			return;
		}
	}
}

static void set_stalled(struct softhca_thread *thread, bool stalled)
{
	if (thread->stalled != stalled)
		atomic_add(stalled ? 1 : -1, &thread->pool->stalls);
	WRITE_ONCE(thread->stalled, stalled);
}

static void arm_watchdog(struct softhca_thread *thread)
{
	if (delayed_work_pending(&thread->watchdog))
		return;
	thread->ran = false;
	queue_delayed_work(softhca_wq[WQ_OF_WATCHDOGS], &thread->watchdog,
			   msecs_to_jiffies(HCA_LONGEST_STALL_MS) + 1);
}

void softhca_thread_watch(struct work_struct *work)
{
	struct softhca_thread *thread = container_of(to_delayed_work(work), typeof(*thread), watchdog);

	spin_lock_irq(&thread->lock);
	if (!list_empty(&thread->queue)) {
		if (!thread->ran) {
			set_stalled(thread, true);
			wake_helper(thread);
		}
		arm_watchdog(thread);
	}
	spin_unlock_irq(&thread->lock);
}

void softhca_turn_queue_again(struct softhca_turn *turn)
{
	struct softhca_thread *thread = turn->pool->threads[turn->thread];
	unsigned long flags;

	if (unlikely(READ_ONCE(turn->left)))
		return;
	spin_lock_irqsave(&thread->lock, flags);
	list_add_tail(&turn->node, &thread->queue);
	arm_watchdog(thread);
	spin_unlock_irqrestore(&thread->lock, flags);
	wake_up_process(thread->task);
	if (unlikely(READ_ONCE(thread->stalled)))
		wake_helper(thread);
}

void softhca_turn_queue(struct softhca_turn *turn)
{
	struct softhca_thread *thread = turn->pool->threads[turn->thread];

	if (thread->cpu == smp_processor_id())
		turn->thread = after(thread, 1)->index;
	softhca_turn_queue_again(turn);
}

/* Preemption is off, or a thread could stall with a turn that it had taken out of its helpers' reach. */
static void serve_one(struct softhca_thread *thread)
{
	struct softhca_turn *turn;

	preempt_disable();
	spin_lock_irq(&thread->lock);
	if (thread->task == current) {
		thread->ran = true;
		set_stalled(thread, false);
	}
	turn = list_first_entry_or_null(&thread->queue, struct softhca_turn, node);
	if (turn)
		list_del_init(&turn->node);
	spin_unlock_irq(&thread->lock);
	if (turn) {
		softhca_note_served(&thread->pool->served, turn->owner);
		turn->take(turn);
	}
	preempt_enable();
}

/* The first thread after `last` that is stalled with work, going round the pool; or NULL. */
static struct softhca_thread *needs_help(const struct softhca_thread *last)
{
	unsigned int steps;

	if (likely(!atomic_read(&last->pool->stalls)))
		return NULL;
	for (steps = 1; steps <= count_of(last->pool); steps++) {
		struct softhca_thread *other = after(last, steps);

		if (READ_ONCE(other->stalled) && !list_empty(&other->queue))
			return other;
	}
	return NULL;
}

static void keep_to_cpu(struct softhca_thread *self)
{
	set_cpus_allowed_ptr(current, cpumask_of(self->cpu));
}

static int choose_nice(struct softhca_thread *self)
{
	if (unlikely(self->home))
		return MAX_NICE; /* No cgroup pays for its time. */
	return self->pool->for_processes && softhca_has_bystander(&self->lookout) ? HCA_SHARING_NICE :
										    MIN_NICE;
}

/* Nothing says when a cgroup freezes or thaws, so a thread that belongs to one looks every second. */
static long longest_sleep(struct softhca_thread *self)
{
	return self->home || !softhca_same_cgroups(current, &init_task) ? HZ : MAX_SCHEDULE_TIMEOUT;
}

int softhca_thread_main(void *argument)
{
	struct softhca_thread *self = argument, *helped = self, *other;

	keep_to_cpu(self);
	softhca_lookout_init(&self->lookout, &self->pool->served);
	for (;;) {
		set_current_state(TASK_IDLE);
		if (kthread_should_stop())
			break;
		other = needs_help(helped);
		if (!other && list_empty(&self->queue))
			schedule_timeout(longest_sleep(self));
		__set_current_state(TASK_RUNNING);

		if (other || !list_empty(&self->queue))
			set_user_nice(current, choose_nice(self));
		serve_one(self);
		if (other) {
			serve_one(other);
			helped = other;
		}
		if (softhca_follow_freezer(self))
			keep_to_cpu(self);
		cond_resched();
	}
	__set_current_state(TASK_RUNNING);
	hrtimer_cancel(&self->lookout.timer);
	softhca_forget_home(self);
	return 0;
}

void softhca_turn_cancel(struct softhca_turn *turn)
{
	struct softhca_thread *thread = turn->pool->threads[READ_ONCE(turn->thread)];

	spin_lock_irq(&thread->lock);
	list_del_init(&turn->node);
	spin_unlock_irq(&thread->lock);
}
