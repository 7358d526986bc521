// SPDX-License-Identifier: GPL-2.0
/*
 * A fault can last for ever, under userfaultfd or on a file server that has stopped. So each address
 * space has threads of its own for its jobs, which come as they are needed and go when they are idle.
 *
 * Only SIGKILL ends a wait for a page. A thread gets it when its region has gone, when its process
 * has, or when it has kept other jobs waiting for long. FUSE ignores even that once the daemon has
 * read the request. Nothing waits for such a thread, and its job keeps the module loaded.
 */
#include "shim/paging/pager.h"

#include <linux/cred.h>
#include <linux/delay.h>
#include <linux/kthread.h>
#include <linux/memcontrol.h>
#include <linux/module.h>
#include <linux/sched/mm.h>
#include <linux/sched/signal.h>
#include <linux/slab.h>

#include "core/placement/api.h"

#define TICK (HZ / 10)
#define LONGEST_IDLE HZ
/* A job's turn doubles each time that it is cut short, so that a slow fault does finish. */
#define FIRST_TURN HZ
#define LONGEST_TURN (64 * HZ)
#define PAUSE_MS 20

struct waiter {
	bool done;
	int outcome;
};

struct job {
	struct list_head node;
	struct hca_page_job *core;
	const struct softhca_pager_client *client; /* Only to compare: it can go before the job does. */
	const struct cred *cred;
	struct mem_cgroup *memcg; /* Who pays for the page table. */
	struct waiter *waiter;
	unsigned long turn;
	bool is_fault, cancelled;
};

struct worker {
	struct softhca_pager *pager;
	struct task_struct *task; /* NULL if there is no such worker. */
	struct job *job;
	unsigned long since; /* When it last began or ended a job. */
};

struct softhca_pager {
	struct list_head link; /* This and `clients` are guarded by pagers_lock. */
	unsigned int clients;
	struct mm_struct *mm;
	struct delayed_work supervision;
	struct work_struct release;

	spinlock_t lock; /* Guards the rest, and the jobs. */
	struct list_head faults, prefetches; /* Those that have no worker. */
	unsigned int prefetching;
	unsigned int inside; /* Workers that use the address space. They share one reference to it. */
	bool holds_mm;
	bool orphaned; /* The process has gone. */
	struct worker workers[HCA_PAGE_WORKERS];
};

#define for_each_worker(worker, pager) \
	for (worker = (pager)->workers; worker < (pager)->workers + HCA_PAGE_WORKERS; worker++)

static DEFINE_MUTEX(pagers_lock);
static LIST_HEAD(pagers);
static struct workqueue_struct *supervisors;
static DECLARE_WAIT_QUEUE_HEAD(endings);
static atomic_t cancelled_jobs;

/* ---- Sharing out the jobs, under the pager's lock ---- */

static struct list_head *queue_for(struct softhca_pager *pager, const struct job *job)
{
	return job->is_fault ? &pager->faults : &pager->prefetches;
}

/* Advice gets only some of the workers, so that no amount of it can hold up a fault. */
static struct job *next_job(struct softhca_pager *pager)
{
	if (!list_empty(&pager->faults))
		return list_first_entry(&pager->faults, struct job, node);
	if (pager->prefetching == HCA_PREFETCH_WORKERS)
		return NULL;
	return list_first_entry_or_null(&pager->prefetches, struct job, node);
}

/* Returns a vacant place, if a job is left that a new worker there could take. */
static struct worker *dispatch(struct softhca_pager *pager)
{
	struct worker *worker, *vacant = NULL;

	for_each_worker(worker, pager) {
		struct job *job = next_job(pager);

		if (!job)
			break;
		if (!worker->task) {
			vacant = vacant ?: worker;
		} else if (!worker->job) {
			list_del(&job->node);
			pager->prefetching += !job->is_fault;
			worker->since = jiffies;
			smp_store_release(&worker->job, job); /* Pairs with worker_main(). */
			wake_up_process(worker->task);
		}
	}
	return next_job(pager) ? vacant : NULL;
}

static void interrupt(struct worker *worker)
{
	send_sig(SIGKILL, worker->task, 1);
}

/* ---- A worker ---- */

static int run_job(struct job *job)
{
	struct mem_cgroup *memcg = set_active_memcg(job->memcg);
	const struct cred *cred = override_creds(job->cred);
	int outcome = hca_page_job_run(job->core);

	revert_creds(cred);
	set_active_memcg(memcg);
	if (outcome == -EAGAIN && !fatal_signal_pending(current))
		msleep(PAUSE_MS); /* Memory is short. */
	return outcome;
}

static void free_job(struct job *job)
{
	bool awaited = job->waiter, cancelled = job->cancelled;

	put_cred(job->cred);
	mem_cgroup_put(job->memcg);
	kfree(job);
	module_put(THIS_MODULE); /* The module's exit waits for this thread to end. */
	if ((cancelled && atomic_dec_and_test(&cancelled_jobs)) || awaited)
		wake_up_all(&endings);
}

static void end_turn(struct worker *self, struct job *job, int outcome)
{
	struct softhca_pager *pager = self->pager;

	spin_lock_bh(&pager->lock);
	flush_signals(current);
	self->job = NULL;
	self->since = jiffies;
	pager->prefetching -= !job->is_fault;
	if (outcome == -EAGAIN) {
		job->turn = min(2 * job->turn, (unsigned long)LONGEST_TURN);
		if (job->cancelled)
			list_add(&job->node, queue_for(pager, job));
		else
			list_add_tail(&job->node, queue_for(pager, job));
	} else if (job->waiter) {
		job->waiter->outcome = outcome;
		WRITE_ONCE(job->waiter->done, true);
	}
	dispatch(pager);
	spin_unlock_bh(&pager->lock);
	if (outcome != -EAGAIN)
		free_job(job);
}

static int worker_main(void *argument)
{
	struct worker *self = argument;
	struct job *job;

	allow_kernel_signal(SIGKILL); /* One that came sooner was lost, and is sent again at the next tick. */
	for (;;) {
		set_current_state(TASK_IDLE);
		job = smp_load_acquire(&self->job); /* Pairs with dispatch(). */
		if (!job && !kthread_should_stop()) {
			schedule();
			continue;
		}
		__set_current_state(TASK_RUNNING);
		if (!job)
			return 0;
		end_turn(self, job, run_job(job));
		cond_resched();
	}
}

bool softhca_pager_enter(struct softhca_pager *pager)
{
	bool entered;

	spin_lock_bh(&pager->lock);
	entered = !pager->orphaned && (pager->holds_mm || mmget_not_zero(pager->mm));
	pager->holds_mm |= entered;
	pager->inside += entered;
	spin_unlock_bh(&pager->lock);
	return entered;
}

static void let_go_of_mm(struct softhca_pager *pager)
{
	if (pager->holds_mm)
		mmput_async(pager->mm);
	pager->holds_mm = false;
}

void softhca_pager_exit(struct softhca_pager *pager)
{
	spin_lock_bh(&pager->lock);
	if (!--pager->inside)
		let_go_of_mm(pager);
	spin_unlock_bh(&pager->lock);
}

/* ---- Supervision, which runs each tick while there are workers or jobs ---- */

/*
 * The address space keeps the process's mappings, and they keep its QPs. It need not wait for a worker
 * that sleeps through its signal without the mmap lock: to that fault it is as if everything had been
 * unmapped meanwhile, and the signal keeps the worker from looking again.
 */
static void follow_process(struct softhca_pager *pager)
{
	struct worker *worker;
	bool all_asleep = true;

	if (!pager->holds_mm || (!pager->orphaned && atomic_read(&pager->mm->mm_users) > 1))
		return;
	pager->orphaned = true;
	for_each_worker(worker, pager) {
		if (worker->job) {
			interrupt(worker);
			smp_mb(); /* One that is seen asleep will see the signal when it wakes. */
			all_asleep &= READ_ONCE(worker->task->__state) == TASK_UNINTERRUPTIBLE;
		}
	}
	smp_rmb(); /* One that is seen asleep is seen to have taken the lock. */
	if (all_asleep && !rwsem_is_locked(&pager->mm->mmap_lock))
		let_go_of_mm(pager);
}

static bool should_yield(struct softhca_pager *pager, const struct worker *worker)
{
	const struct job *job = worker->job;

	return time_after(jiffies, worker->since + job->turn) &&
	       (!list_empty(&pager->faults) || !list_empty(queue_for(pager, job)));
}

static void hire(struct softhca_pager *pager)
{
	struct task_struct *task = NULL;
	struct worker *vacant = NULL;

	do {
		spin_lock_bh(&pager->lock);
		if (vacant)
			vacant->task = task;
		vacant = dispatch(pager);
		spin_unlock_bh(&pager->lock);
		if (!vacant)
			return;
		vacant->pager = pager;
		vacant->since = jiffies;
		task = kthread_run(worker_main, vacant, "softhca/pager");
	} while (!IS_ERR(task));
}

/* Returns whether there is still such a worker. */
static bool review(struct softhca_pager *pager, struct worker *worker)
{
	struct task_struct *idle = NULL;

	spin_lock_bh(&pager->lock);
	if (worker->job && (worker->job->cancelled || should_yield(pager, worker)))
		interrupt(worker);
	else if (!worker->job && time_after(jiffies, worker->since + LONGEST_IDLE))
		swap(idle, worker->task);
	spin_unlock_bh(&pager->lock);
	if (idle)
		kthread_stop(idle);
	return worker->task;
}

static void supervise(struct work_struct *work)
{
	struct softhca_pager *pager = container_of(to_delayed_work(work), typeof(*pager), supervision);
	struct worker *worker;
	bool busy = false;

	hire(pager);
	for_each_worker(worker, pager)
		busy |= worker->task && review(pager, worker);
	spin_lock_bh(&pager->lock);
	follow_process(pager);
	if (busy || next_job(pager))
		queue_delayed_work(supervisors, &pager->supervision, TICK);
	spin_unlock_bh(&pager->lock);
}

/* ---- Starting and cancelling jobs ---- */

static struct job *start_job(struct softhca_pager_client *client, struct hca_page_job *core,
			     bool is_fault, struct waiter *waiter)
{
	struct softhca_pager *pager = client->pager;
	struct job *job = env_alloc(sizeof(*job), !is_fault);

	if (!job || !try_module_get(THIS_MODULE)) {
		kfree(job);
		return NULL;
	}
	*job = (struct job){
		.core = core,
		.client = client,
		.cred = get_cred(client->cred),
		.memcg = get_mem_cgroup_from_mm(pager->mm),
		.waiter = waiter,
		.turn = FIRST_TURN,
		.is_fault = is_fault,
	};
	spin_lock_bh(&pager->lock);
	list_add_tail(&job->node, queue_for(pager, job));
	if (dispatch(pager))
		mod_delayed_work(supervisors, &pager->supervision, 0);
	spin_unlock_bh(&pager->lock);
	return job;
}

int softhca_pager_fault(struct softhca_pager_client *client, struct hca_page_job *core)
{
	return start_job(client, core, true, NULL) ? 0 : -ENOMEM;
}

int softhca_pager_prefetch(struct softhca_pager_client *client, struct hca_page_job *core)
{
	return start_job(client, core, false, NULL) ? 0 : -ENOMEM;
}

int softhca_pager_prefetch_and_wait(struct softhca_pager_client *client, struct hca_page_job *core,
				    const struct softhca_device *dev, int *outcome)
{
	struct waiter waiter = {};
	struct job *job = start_job(client, core, false, &waiter);
	int killed;

	if (!job)
		return -ENOMEM;
	killed = wait_event_killable(endings, READ_ONCE(waiter.done) || READ_ONCE(dev->leaving));
	spin_lock_bh(&client->pager->lock);
	if (!waiter.done) {
		job->waiter = NULL;
		waiter.outcome = killed ? -EINTR : -EIO;
	}
	spin_unlock_bh(&client->pager->lock);
	*outcome = waiter.outcome;
	return 0;
}

void softhca_pagers_wake_waiters(void)
{
	wake_up_all(&endings);
}

static bool cancel(struct job *job, const struct softhca_pager_client *client)
{
	if (job->client != client || job->cancelled)
		return false;
	job->cancelled = true;
	atomic_inc(&cancelled_jobs);
	return true;
}

static void cancel_queued(struct list_head *queue, const struct softhca_pager_client *client)
{
	struct job *job, *next;

	list_for_each_entry_safe(job, next, queue, node)
		if (cancel(job, client))
			list_move(&job->node, queue);
}

void softhca_pager_cancel(struct softhca_pager_client *client)
{
	struct softhca_pager *pager = client->pager;
	struct worker *worker;

	spin_lock_bh(&pager->lock);
	cancel_queued(&pager->faults, client);
	cancel_queued(&pager->prefetches, client);
	for_each_worker(worker, pager)
		if (worker->job && cancel(worker->job, client))
			interrupt(worker);
	spin_unlock_bh(&pager->lock);
}

void softhca_pagers_settle(void)
{
	wait_event_timeout(endings, !atomic_read(&cancelled_jobs), HZ / 2);
}

/* ---- A pager's life ---- */

/* In a work item, since the last client can be detached by one of the workers. */
static void release(struct work_struct *work)
{
	struct softhca_pager *pager = container_of(work, struct softhca_pager, release);
	struct worker *worker;

	cancel_delayed_work_sync(&pager->supervision);
	for_each_worker(worker, pager)
		if (worker->task)
			kthread_stop(worker->task);
	mmdrop(pager->mm);
	kfree(pager);
}

static struct softhca_pager *pager_of(struct mm_struct *mm)
{
	struct softhca_pager *pager;

	list_for_each_entry(pager, &pagers, link)
		if (pager->mm == mm)
			return pager;
	pager = kzalloc(sizeof(*pager), GFP_KERNEL_ACCOUNT);
	if (!pager)
		return NULL;
	mmgrab(mm);
	pager->mm = mm;
	INIT_DELAYED_WORK(&pager->supervision, supervise);
	INIT_WORK(&pager->release, release);
	spin_lock_init(&pager->lock);
	INIT_LIST_HEAD(&pager->faults);
	INIT_LIST_HEAD(&pager->prefetches);
	list_add(&pager->link, &pagers);
	return pager;
}

int softhca_pager_attach(struct softhca_pager_client *client)
{
	mutex_lock(&pagers_lock);
	client->pager = pager_of(current->mm);
	if (client->pager) {
		client->pager->clients++;
		client->cred = get_current_cred();
	}
	mutex_unlock(&pagers_lock);
	return client->pager ? 0 : -ENOMEM;
}

void softhca_pager_detach(struct softhca_pager_client *client)
{
	put_cred(client->cred);
	mutex_lock(&pagers_lock);
	if (!--client->pager->clients) {
		list_del(&client->pager->link);
		queue_work(supervisors, &client->pager->release);
	}
	mutex_unlock(&pagers_lock);
}

int softhca_pagers_init(void)
{
	supervisors = alloc_workqueue("softhca_pager", WQ_UNBOUND | WQ_HIGHPRI, 0);
	return supervisors ? 0 : -ENOMEM;
}

void softhca_pagers_exit(void)
{
	destroy_workqueue(supervisors);
}
