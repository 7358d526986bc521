// SPDX-License-Identifier: GPL-2.0
/*
 * Our threads are bound to their CPUs, so the scheduler cannot move one away from a real-time task
 * or a long spell in the kernel. Each CPU therefore lists the QPs that wait for its thread, and is
 * looked at every few milliseconds while there are any.
 */
#include "shim/exec/watchdog.h"

#include <linux/percpu.h>

#include "core/placement/api.h"

struct watch {
	spinlock_t lock; /* Guards `waiting`. */
	struct list_head waiting;
	struct delayed_work look;
	bool ran; /* Since the last look. */
	bool stalled;
};

static DEFINE_PER_CPU(struct watch, watches);
static struct workqueue_struct *rescuers;

static void look_later(struct watch *watch)
{
	if (delayed_work_pending(&watch->look))
		return;
	WRITE_ONCE(watch->ran, false);
	queue_delayed_work(rescuers, &watch->look, msecs_to_jiffies(HCA_LONGEST_STALL_MS) + 1);
}

static void look(struct work_struct *work)
{
	struct watch *watch = container_of(to_delayed_work(work), struct watch, look);
	struct softhca_watched *watched;

	spin_lock_irq(&watch->lock);
	if (!list_empty(&watch->waiting)) {
		if (!READ_ONCE(watch->ran) && !READ_ONCE(watch->stalled)) {
			WRITE_ONCE(watch->stalled, true);
			smp_mb(); /* Whoever brings work later sees that, or a rescue sees the work. */
			list_for_each_entry(watched, &watch->waiting, node)
				softhca_rescue(watched);
		}
		look_later(watch);
	}
	spin_unlock_irq(&watch->lock);
}

void softhca_watch(struct softhca_watched *watched, int cpu)
{
	struct watch *watch = per_cpu_ptr(&watches, cpu);
	unsigned long flags;

	spin_lock_irqsave(&watch->lock, flags);
	list_add_tail(&watched->node, &watch->waiting);
	look_later(watch);
	spin_unlock_irqrestore(&watch->lock, flags);
}

void softhca_unwatch(struct softhca_watched *watched, int cpu)
{
	struct watch *watch = per_cpu_ptr(&watches, cpu);
	unsigned long flags;

	spin_lock_irqsave(&watch->lock, flags);
	list_del_init(&watched->node);
	spin_unlock_irqrestore(&watch->lock, flags);
}

void softhca_thread_ran(int cpu)
{
	WRITE_ONCE(per_cpu(watches, cpu).ran, true);
	WRITE_ONCE(per_cpu(watches, cpu).stalled, false);
}

bool softhca_is_stalled(int cpu)
{
	return READ_ONCE(per_cpu(watches, cpu).stalled);
}

void softhca_rescue(struct softhca_watched *watched)
{
	queue_work(rescuers, &watched->rescue);
}

int softhca_watchdog_init(void)
{
	int cpu;

	for_each_possible_cpu(cpu) {
		struct watch *watch = per_cpu_ptr(&watches, cpu);

		spin_lock_init(&watch->lock);
		INIT_LIST_HEAD(&watch->waiting);
		INIT_DELAYED_WORK(&watch->look, look);
	}
	rescuers = alloc_workqueue("softhca_rescue", WQ_UNBOUND | WQ_HIGHPRI | WQ_MEM_RECLAIM, 0);
	return rescuers ? 0 : -ENOMEM;
}

void softhca_watchdog_exit(void)
{
	int cpu;

	for_each_possible_cpu(cpu)
		cancel_delayed_work_sync(&per_cpu(watches, cpu).look);
	destroy_workqueue(rescuers);
}
