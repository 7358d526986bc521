// SPDX-License-Identifier: GPL-2.0
/*
 * A pool's life. Its threads are members of its cgroup, as vhost's are, so the scheduler charges their
 * time to the QPs' owners. It grows with its QPs, to one thread for each CPU that the cgroup may use.
 */
#include "shim/exec/pool.h"

#include <linux/cred.h>
#include <linux/kthread.h>
#include <linux/sched/isolation.h>
#include <linux/slab.h>

#define THREADS_PER_QP 2

static DEFINE_MUTEX(pools_lock);
static LIST_HEAD(pools);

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
	struct softhca_thread *thread = kzalloc(sizeof(*thread), GFP_KERNEL);
	struct task_struct *task;
	int err = 0;

	if (!thread)
		return -ENOMEM;
	task = kthread_create(softhca_thread_main, thread, "softhca/%c%u",
			      pool->for_processes ? 'u' : 'k', pool->count);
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
	INIT_DELAYED_WORK(&thread->watchdog, softhca_thread_watch);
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
	return uid_eq(pool->user, current_euid()) && !READ_ONCE(pool->threads[0]->home) &&
	       softhca_same_cgroups(current, pool->threads[0]->task);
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

static void free_pool(struct kref *references)
{
	struct softhca_pool *pool = container_of(references, struct softhca_pool, references);
	unsigned int i;

	for (i = 0; i < pool->count; i++)
		cancel_delayed_work_sync(&pool->threads[i]->watchdog);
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
