// SPDX-License-Identifier: GPL-2.0
/*
 * A pool's threads are members of its cgroup, as vhost's are, so the scheduler charges their time to
 * the QPs' owners. A pool grows with its QPs, to one thread for each CPU that the cgroup may use.
 *
 * Each thread keeps to its CPU, so that a sender and a receiver work side by side. The scheduler then
 * cannot move it away from a real-time task. So a thread that has work is looked at every few
 * milliseconds, and while it is stalled the others serve its queue too.
 */
#include "shim/exec/threads.h"

#include <linux/cgroup.h>
#include <linux/cred.h>
#include <linux/kref.h>
#include <linux/kthread.h>
#include <linux/sched/isolation.h>
#include <linux/sched/task.h>
#include <linux/slab.h>

#include "core/placement/api.h"
#include "shim/compat.h"
#include "shim/exec/bystanders.h"
#include "shim/exec/freezer.h"

#define THREADS_PER_QP 2

struct thread {
	spinlock_t lock; /* Guards `queue`, and changes of `stalled`. */
	struct list_head queue;
	bool ran; /* Since the last look. */
	bool stalled;
	unsigned int cpu, index;
	struct softhca_pool *pool;
	struct task_struct *task;
	struct delayed_work look;
	struct softhca_lookout lookout;
};

struct softhca_pool {
	struct kref references; /* Keep its memory. */
	bool for_processes;
	kuid_t user;
	struct softhca_served served;
	atomic_t stalls; /* How many of its threads are stalled. */

	/* Changed under pools_lock. */
	struct list_head link;
	unsigned int members; /* QPs and contexts, which keep its threads running. */
	unsigned int joins;
	cpumask_t vacant; /* The CPUs that it may use, and on which it has no thread yet. */
	unsigned int count;
	struct thread *threads[];
};

static DEFINE_MUTEX(pools_lock);
static LIST_HEAD(pools);
static struct workqueue_struct *looks;

static unsigned int count_of(const struct softhca_pool *pool)
{
	return smp_load_acquire(&pool->count); /* Pairs with add_thread(). */
}

/* The `steps`th thread after this one, going round the pool. */
static struct thread *after(const struct thread *thread, unsigned int steps)
{
	return thread->pool->threads[(thread->index + steps) % count_of(thread->pool)];
}

static void wake_helper(const struct thread *stalled)
{
	unsigned int steps;

	for (steps = 1; steps < count_of(stalled->pool); steps++) {
		if (!READ_ONCE(after(stalled, steps)->stalled)) {
			wake_up_process(after(stalled, steps)->task);
			return;
		}
	}
}

static void set_stalled(struct thread *thread, bool stalled)
{
	if (thread->stalled != stalled)
		atomic_add(stalled ? 1 : -1, &thread->pool->stalls);
	WRITE_ONCE(thread->stalled, stalled);
}

static void look_later(struct thread *thread)
{
	if (delayed_work_pending(&thread->look))
		return;
	thread->ran = false;
	queue_delayed_work(looks, &thread->look, msecs_to_jiffies(HCA_LONGEST_STALL_MS) + 1);
}

static void look(struct work_struct *work)
{
	struct thread *thread = container_of(to_delayed_work(work), struct thread, look);

	spin_lock_irq(&thread->lock);
	if (!list_empty(&thread->queue)) {
		if (!thread->ran) {
			set_stalled(thread, true);
			wake_helper(thread);
		}
		look_later(thread);
	}
	spin_unlock_irq(&thread->lock);
}

void softhca_turn_queue_again(struct softhca_turn *turn)
{
	struct thread *thread = turn->pool->threads[turn->thread];
	unsigned long flags;

	if (unlikely(READ_ONCE(turn->left)))
		return;
	spin_lock_irqsave(&thread->lock, flags);
	list_add_tail(&turn->node, &thread->queue);
	look_later(thread);
	spin_unlock_irqrestore(&thread->lock, flags);
	wake_up_process(thread->task);
	if (unlikely(READ_ONCE(thread->stalled)))
		wake_helper(thread);
}

void softhca_turn_queue(struct softhca_turn *turn)
{
	struct thread *thread = turn->pool->threads[turn->thread];

	if (thread->cpu == smp_processor_id())
		turn->thread = after(thread, 1)->index;
	softhca_turn_queue_again(turn);
}

/* Preemption is off, so a thread that is kept waiting has no turn that a helper cannot reach. */
static void serve_one(struct thread *thread)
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
static struct thread *needs_help(const struct thread *last)
{
	unsigned int steps;

	if (likely(!atomic_read(&last->pool->stalls)))
		return NULL;
	for (steps = 1; steps <= count_of(last->pool); steps++) {
		struct thread *other = after(last, steps);

		if (READ_ONCE(other->stalled) && !list_empty(&other->queue))
			return other;
	}
	return NULL;
}

static void keep_to_cpu(struct thread *self)
{
	set_cpus_allowed_ptr(current, cpumask_of(self->cpu));
}

static void choose_priority(struct thread *self)
{
	bool shares = self->pool->for_processes && softhca_has_bystander(&self->lookout);

	set_user_nice(current, shares ? HCA_SHARING_NICE : MIN_NICE);
}

/* Nothing says when a cgroup begins to freeze, so a thread that is in one looks at least once a second. */
static int thread_main(void *argument)
{
	struct thread *self = argument, *helped = self, *other;

	keep_to_cpu(self);
	softhca_lookout_init(&self->lookout, &self->pool->served);
	for (;;) {
		set_current_state(TASK_IDLE);
		if (kthread_should_stop())
			break;
		other = needs_help(helped);
		if (!other && list_empty(&self->queue))
			schedule_timeout(softhca_same_cgroups(current, &init_task) ? MAX_SCHEDULE_TIMEOUT : HZ);
		__set_current_state(TASK_RUNNING);

		if (other || !list_empty(&self->queue))
			choose_priority(self);
		serve_one(self);
		if (other) {
			serve_one(other);
			helped = other;
		}
		if (softhca_leave_freezing_cgroup())
			keep_to_cpu(self);
		cond_resched();
	}
	__set_current_state(TASK_RUNNING);
	softhca_lookout_stop(&self->lookout);
	return 0;
}

/* `task` is the pool's first thread, to which its cgroup has given the CPUs of its cpuset. */
static void find_cpus(struct softhca_pool *pool, const struct task_struct *task)
{
	rcu_read_lock();
	if (!cpumask_and(&pool->vacant, &task->cpus_mask, housekeeping_cpumask(HK_TYPE_DOMAIN)))
		cpumask_copy(&pool->vacant, &task->cpus_mask);
	rcu_read_unlock();
}

/* The pools start on different CPUs. */
static unsigned int claim_cpu(struct softhca_pool *pool)
{
	static int last = -1;
	unsigned int cpu = cpumask_next_and(last, &pool->vacant, cpu_online_mask);

	if (cpu >= nr_cpu_ids)
		cpu = cpumask_first_and(&pool->vacant, cpu_online_mask);
	if (cpu >= nr_cpu_ids)
		cpu = raw_smp_processor_id(); /* The last vacant one has just gone offline. */
	cpumask_clear_cpu(cpu, &pool->vacant);
	last = cpu;
	return cpu;
}

static int add_thread(struct softhca_pool *pool)
{
	struct thread *thread = kzalloc(sizeof(*thread), GFP_KERNEL);
	struct task_struct *task;
	int err = 0;

	if (!thread)
		return -ENOMEM;
	task = kthread_create(thread_main, thread, "softhca/%c%u", pool->for_processes ? 'u' : 'k',
			      pool->count);
	if (IS_ERR(task)) {
		kfree(thread);
		return PTR_ERR(task);
	}
	if (pool->for_processes && !softhca_same_cgroups(current, task))
		err = cgroup_attach_task_all(current, task);
	if (err) {
		kthread_stop(task);
		kfree(thread);
		return err;
	}
	set_user_nice(task, MIN_NICE);
	if (!pool->count)
		find_cpus(pool, task);

	spin_lock_init(&thread->lock);
	INIT_LIST_HEAD(&thread->queue);
	INIT_DELAYED_WORK(&thread->look, look);
	thread->cpu = claim_cpu(pool);
	thread->index = pool->count;
	thread->pool = pool;
	thread->task = get_task_struct(task);
	pool->threads[thread->index] = thread;
	smp_store_release(&pool->count, thread->index + 1); /* Pairs with count_of(). */
	wake_up_process(task);
	return 0;
}

static bool suits(const struct softhca_pool *pool, bool for_process)
{
	if (!pool->for_processes || !for_process)
		return pool->for_processes == for_process;
	return uid_eq(pool->user, current_euid()) && softhca_same_cgroups(current, pool->threads[0]->task);
}

static struct softhca_pool *get_pool(bool for_process)
{
	struct softhca_pool *pool;

	list_for_each_entry(pool, &pools, link) {
		if (suits(pool, for_process)) {
			kref_get(&pool->references);
			return pool;
		}
	}
	pool = kzalloc(struct_size(pool, threads, nr_cpu_ids), GFP_KERNEL);
	if (!pool)
		return NULL;
	kref_init(&pool->references);
	pool->for_processes = for_process;
	pool->user = current_euid();
	if (add_thread(pool)) {
		kfree(pool);
		return NULL;
	}
	list_add(&pool->link, &pools);
	return pool;
}

static bool should_grow(const struct softhca_pool *pool)
{
	return pool->count < min(THREADS_PER_QP * pool->members, nr_cpu_ids) &&
	       cpumask_intersects(&pool->vacant, cpu_online_mask);
}

int softhca_pool_join(struct softhca_turn *turn, bool for_process)
{
	struct softhca_pool *pool;

	mutex_lock(&pools_lock);
	pool = get_pool(for_process);
	if (pool) {
		pool->members++;
		/* One thread is enough, if no more can be had. */
		while (should_grow(pool) && !add_thread(pool))
			;
		INIT_LIST_HEAD(&turn->node);
		turn->pool = pool;
		turn->owner = for_process ? current->mm : NULL;
		turn->thread = pool->joins++ % pool->count;
	}
	mutex_unlock(&pools_lock);
	return pool ? 0 : -ENOMEM;
}

/*
 * The threads end with the last member, so that the cgroup is empty once its processes have gone. They
 * leave it first, since its limit could keep them from running for seconds.
 */
static void put_member(struct softhca_pool *pool)
{
	unsigned int i;
	bool last;

	mutex_lock(&pools_lock);
	last = !--pool->members;
	if (last)
		list_del(&pool->link);
	mutex_unlock(&pools_lock);
	for (i = 0; last && i < pool->count; i++) {
		struct task_struct *task = pool->threads[i]->task;

		if (!softhca_same_cgroups(task, &init_task))
			cgroup_attach_task_all(&init_task, task);
		kthread_stop(task);
	}
}

void softhca_pool_leave(struct softhca_turn *turn)
{
	WRITE_ONCE(turn->left, true);
	put_member(turn->pool);
}

void softhca_turn_cancel(struct softhca_turn *turn)
{
	struct thread *thread = turn->pool->threads[READ_ONCE(turn->thread)];

	spin_lock_irq(&thread->lock);
	list_del_init(&turn->node);
	spin_unlock_irq(&thread->lock);
}

static void free_pool(struct kref *references)
{
	struct softhca_pool *pool = container_of(references, struct softhca_pool, references);
	unsigned int i;

	for (i = 0; i < pool->count; i++)
		cancel_delayed_work_sync(&pool->threads[i]->look);
	for (i = 0; i < pool->count; i++) {
		put_task_struct(pool->threads[i]->task);
		kfree(pool->threads[i]);
	}
	kfree(pool);
}

void softhca_turn_release(struct softhca_turn *turn)
{
	kref_put(&turn->pool->references, free_pool);
}

void softhca_pool_keep(struct softhca_pool **kept, struct softhca_pool *pool)
{
	mutex_lock(&pools_lock);
	if (!*kept) {
		*kept = pool;
		pool->members++;
		kref_get(&pool->references);
	}
	mutex_unlock(&pools_lock);
}

void softhca_pool_drop(struct softhca_pool *kept)
{
	put_member(kept);
	kref_put(&kept->references, free_pool);
}

int softhca_threads_init(void)
{
	looks = alloc_workqueue("softhca_look", WQ_UNBOUND | WQ_HIGHPRI | WQ_MEM_RECLAIM, 0);
	return looks ? 0 : -ENOMEM;
}

void softhca_threads_exit(void)
{
	destroy_workqueue(looks);
}
