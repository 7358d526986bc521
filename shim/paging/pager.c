// SPDX-License-Identifier: GPL-2.0
/*
 * Runs the jobs that bring in pages. A fault can last for ever, under userfaultfd or on a file server
 * that has stopped, so each address space has workqueues of its own.
 *
 * Only SIGKILL ends a wait for a page. A worker gets it when its region has gone, when its process
 * has, or when it has kept other jobs waiting for long. FUSE ignores even that once the daemon has
 * read the request. Nothing waits for such a worker, and its job keeps the module loaded.
 */
#include "shim/paging/pager.h"

#include <linux/delay.h>
#include <linux/memcontrol.h>
#include <linux/module.h>
#include <linux/sched/mm.h>
#include <linux/sched/signal.h>
#include <linux/slab.h>

#include "shim/exec/exec.h"

#define TICK (HZ / 10)
/* A job's turn doubles each time that it is cut short, so that a slow fault does finish. */
#define FIRST_TURN HZ
#define LONGEST_TURN (64UL * HZ)
#define PAUSE_MS 20

/* Faults and advice each have one, so that no amount of advice can hold up a fault. */
struct lane {
	struct workqueue_struct *workers;
	struct list_head waiting;
};

struct pager {
	struct softhca_address_space space;
	struct list_head link; /* Guarded by pagers_lock. */
	refcount_t users; /* Mirrors and jobs. */
	struct delayed_work supervision;
	struct work_struct release;

	spinlock_t lock; /* Guards the lists, and the jobs. */
	struct lane faults, prefetches;
	struct list_head running;
};

struct job {
	struct work_struct work;
	struct list_head node;
	struct hca_page_job *core;
	struct pager *pager;
	struct lane *lane;
	const struct env_mirror *mirror; /* Only to compare: it can go before the job does. */
	const struct cred *cred;
	struct mem_cgroup *memcg; /* Who pays for the page table. */
	struct task_struct *worker;
	unsigned long turn, turn_ends_at;
	int *outcome; /* Of whoever waits for it, or NULL. */
	bool cancelled;
};

static DEFINE_MUTEX(pagers_lock);
static LIST_HEAD(pagers);
static DECLARE_WAIT_QUEUE_HEAD(endings);
static atomic_t cancelled_jobs;

static struct pager *pager_of(struct softhca_address_space *space)
{
	return container_of(space, struct pager, space);
}

/* Under the pager's lock. A cancelled job has only to end, and need not wait for stuck workers. */
static void queue_job(struct job *job)
{
	list_move_tail(&job->node, &job->lane->waiting);
	queue_work(job->cancelled ? softhca_wq[WQ_OF_PAGERS] : job->lane->workers, &job->work);
}

static void begin_turn(struct job *job)
{
	struct pager *pager = job->pager;

	allow_kernel_signal(SIGKILL);
	spin_lock_bh(&pager->lock);
	list_move(&job->node, &pager->running);
	job->worker = current;
	job->turn_ends_at = jiffies + job->turn;
	queue_delayed_work(softhca_wq[WQ_OF_PAGERS], &pager->supervision, TICK);
	spin_unlock_bh(&pager->lock);
}

/* Unless the outcome is -EAGAIN, the job is the caller's to free. */
static void end_turn(struct job *job, int outcome)
{
	struct pager *pager = job->pager;

	spin_lock_bh(&pager->lock);
	disallow_signal(SIGKILL); /* Which also discards one that is pending. */
	if (outcome == -EAGAIN) {
		job->turn = min(2 * job->turn, LONGEST_TURN);
		queue_job(job);
	} else {
		list_del(&job->node);
		if (job->outcome)
			WRITE_ONCE(*job->outcome, outcome);
	}
	spin_unlock_bh(&pager->lock);
}

static void run_job(struct work_struct *work)
{
	struct job *job = container_of(work, struct job, work);
	struct mem_cgroup *memcg = set_active_memcg(job->memcg);
	const struct cred *cred = override_creds(job->cred);
	int outcome;

	begin_turn(job);
	outcome = hca_page_job_run(job->core);
	revert_creds(cred);
	set_active_memcg(memcg);
	if (outcome == -EAGAIN && !fatal_signal_pending(current))
		msleep(PAUSE_MS); /* Memory is short. */
	end_turn(job, outcome);
	if (outcome == -EAGAIN)
		return;

	put_cred(job->cred);
	mem_cgroup_put(job->memcg);
	softhca_pager_put(&job->pager->space);
	module_put(THIS_MODULE); /* The module's exit waits for the workqueue. */
	if ((job->cancelled && atomic_dec_and_test(&cancelled_jobs)) || job->outcome)
		wake_up_all(&endings);
	kfree(job);
}

/* Runs each tick while any job does. */
static void supervise(struct work_struct *work)
{
	struct pager *pager = container_of(to_delayed_work(work), struct pager, supervision);
	struct job *job;

	softhca_address_space_check(&pager->space);
	spin_lock_bh(&pager->lock);
	list_for_each_entry(job, &pager->running, node)
		if (time_after(jiffies, job->turn_ends_at) && !list_empty(&job->lane->waiting))
			send_sig(SIGKILL, job->worker, 1);
	if (!list_empty(&pager->running))
		queue_delayed_work(softhca_wq[WQ_OF_PAGERS], &pager->supervision, TICK);
	spin_unlock_bh(&pager->lock);
}

static struct job *start_job(struct env_mirror *mirror, struct hca_page_job *core, bool is_fault,
			     int *outcome)
{
	struct pager *pager = pager_of(mirror->space);
	struct job *job = env_alloc(sizeof(*job), !is_fault);

	if (!job || !try_module_get(THIS_MODULE)) {
		kfree(job);
		return NULL;
	}
	*job = (struct job){
		.node = LIST_HEAD_INIT(job->node),
		.core = core,
		.pager = pager,
		.lane = is_fault ? &pager->faults : &pager->prefetches,
		.mirror = mirror,
		.cred = get_cred(mirror->cred),
		.memcg = get_mem_cgroup_from_mm(pager->space.mm),
		.turn = FIRST_TURN,
		.outcome = outcome,
	};
	INIT_WORK(&job->work, run_job);
	refcount_inc(&pager->users);
	spin_lock_bh(&pager->lock);
	queue_job(job);
	spin_unlock_bh(&pager->lock);
	return job;
}

int env_fault_start(struct env_mirror *mirror, struct hca_page_job *core)
{
	return start_job(mirror, core, true, NULL) ? 0 : -ENOMEM;
}

int env_prefetch_start(struct env_mirror *mirror, struct hca_page_job *core)
{
	return start_job(mirror, core, false, NULL) ? 0 : -ENOMEM;
}

int env_prefetch_wait(struct env_context *context, struct env_mirror *mirror,
		      struct hca_page_job *core, int *outcome)
{
	struct softhca_device *dev = to_device(context->ibucontext.device);
	struct pager *pager = pager_of(mirror->space);
	struct job *job;
	int killed;

	*outcome = -EAGAIN; /* With which no job ends. */
	job = start_job(mirror, core, false, outcome);
	if (!job)
		return -ENOMEM;
	killed = wait_event_killable(endings, READ_ONCE(*outcome) != -EAGAIN || READ_ONCE(dev->leaving));
	spin_lock_bh(&pager->lock);
	if (*outcome == -EAGAIN) {
		job->outcome = NULL;
		*outcome = killed ? -EINTR : -EIO;
	}
	spin_unlock_bh(&pager->lock);
	return 0;
}

void softhca_pagers_wake_waiters(void)
{
	wake_up_all(&endings);
}

static bool cancel(struct job *job, const struct env_mirror *mirror)
{
	if (job->mirror != mirror || job->cancelled)
		return false;
	job->cancelled = true;
	atomic_inc(&cancelled_jobs);
	return true;
}

static void cancel_waiting(struct lane *lane, const struct env_mirror *mirror)
{
	struct job *job;

	list_for_each_entry(job, &lane->waiting, node)
		if (cancel(job, mirror) && cancel_work(&job->work))
			queue_work(softhca_wq[WQ_OF_PAGERS], &job->work);
}

void env_mirror_close(struct env_mirror *mirror)
{
	struct pager *pager = pager_of(mirror->space);
	struct job *job;

	spin_lock_bh(&pager->lock);
	cancel_waiting(&pager->faults, mirror);
	cancel_waiting(&pager->prefetches, mirror);
	list_for_each_entry(job, &pager->running, node)
		if (cancel(job, mirror))
			send_sig(SIGKILL, job->worker, 1);
	spin_unlock_bh(&pager->lock);
}

void softhca_pagers_settle(void)
{
	wait_event_timeout(endings, !atomic_read(&cancelled_jobs), HZ / 2);
}

/* A work item, since the last user can be one of the pager's own workers. */
static void release(struct work_struct *work)
{
	struct pager *pager = container_of(work, struct pager, release);

	cancel_delayed_work_sync(&pager->supervision);
	if (pager->faults.workers)
		destroy_workqueue(pager->faults.workers);
	if (pager->prefetches.workers)
		destroy_workqueue(pager->prefetches.workers);
	mmdrop(pager->space.mm);
	kfree(pager);
}

static bool open_lane(struct lane *lane, const char *name, int workers)
{
	INIT_LIST_HEAD(&lane->waiting);
	lane->workers = alloc_workqueue("softhca_%s", WQ_UNBOUND, workers, name);
	return lane->workers;
}

static struct softhca_address_space *find_or_create(struct mm_struct *mm)
{
	struct pager *pager;

	list_for_each_entry(pager, &pagers, link) {
		if (pager->space.mm == mm) {
			refcount_inc(&pager->users);
			return &pager->space;
		}
	}
	pager = kzalloc(sizeof(*pager), GFP_KERNEL_ACCOUNT);
	if (!pager)
		return NULL;
	mmgrab(mm);
	pager->space.mm = mm;
	spin_lock_init(&pager->space.lock);
	INIT_LIST_HEAD(&pager->space.visits);
	refcount_set(&pager->users, 1);
	INIT_DELAYED_WORK(&pager->supervision, supervise);
	INIT_WORK(&pager->release, release);
	spin_lock_init(&pager->lock);
	INIT_LIST_HEAD(&pager->running);
	if (!open_lane(&pager->faults, "fault", HCA_PAGE_WORKERS) ||
	    !open_lane(&pager->prefetches, "advice", HCA_PREFETCH_WORKERS)) {
		release(&pager->release);
		return NULL;
	}
	list_add(&pager->link, &pagers);
	return &pager->space;
}

struct softhca_address_space *softhca_pager_get(void)
{
	struct softhca_address_space *space;

	mutex_lock(&pagers_lock);
	space = find_or_create(current->mm);
	mutex_unlock(&pagers_lock);
	return space;
}

void softhca_pager_put(struct softhca_address_space *space)
{
	struct pager *pager = pager_of(space);

	if (!refcount_dec_and_mutex_lock(&pager->users, &pagers_lock))
		return;
	list_del(&pager->link);
	mutex_unlock(&pagers_lock);
	queue_work(softhca_wq[WQ_OF_PAGERS], &pager->release);
}
