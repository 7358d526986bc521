// SPDX-License-Identifier: GPL-2.0
/* The workers that wait for the pages of on-demand regions. */
#include "shim/softhca.h"

#include <linux/delay.h>
#include <linux/memcontrol.h>
#include <linux/sched/mm.h>
#include <linux/sched/signal.h>
#include <linux/slab.h>

#define PAUSE_MS 20

struct job {
	struct work_struct work;
	struct hca_page_job *core;
	struct mem_cgroup *memcg; /* Who pays for the page table. */
	struct workqueue_struct *queue;
	struct task_struct *worker;
	struct delayed_work interruption;
};

/* Apart, so that no amount of advice can hold up a fault. */
static struct workqueue_struct *faults, *prefetches;

static void interrupt(struct work_struct *work)
{
	send_sig(SIGKILL, container_of(work, struct job, interruption.work)->worker, 1);
}

/*
 * A worker that waits for a page keeps the process's memory alive, and through its mappings the
 * process's QPs. Only a fatal signal ends such a wait, so each gets one within two seconds. That is
 * on a whole second, and a pause follows, so that all the workers have let go at the same time.
 */
static void run_job(struct work_struct *work)
{
	struct job *job = container_of(work, struct job, work);
	struct mem_cgroup *previous = set_active_memcg(job->memcg);
	bool again;

	job->worker = current;
	allow_kernel_signal(SIGKILL);
	queue_delayed_work(system_dfl_wq, &job->interruption, 2 * HZ - jiffies % HZ);
	again = hca_page_job_run(job->core);
	cancel_delayed_work_sync(&job->interruption);
	disallow_signal(SIGKILL);
	set_active_memcg(previous);

	if (again) {
		msleep(PAUSE_MS);
		queue_work(job->queue, work);
		return;
	}
	mem_cgroup_put(job->memcg);
	kfree(job);
}

static int start_job(struct env_mirror *mirror, struct hca_page_job *core,
		     struct workqueue_struct *queue)
{
	struct job *job = env_alloc(sizeof(*job), queue == prefetches);

	if (!job)
		return -ENOMEM;
	job->core = core;
	job->memcg = get_mem_cgroup_from_mm(softhca_mirror_mm(mirror));
	job->queue = queue;
	INIT_WORK(&job->work, run_job);
	INIT_DELAYED_WORK(&job->interruption, interrupt);
	queue_work(queue, &job->work);
	return 0;
}

int env_prefetch_start(struct env_mirror *mirror, struct hca_page_job *job)
{
	return start_job(mirror, job, prefetches);
}

int env_fault_start(struct env_mirror *mirror, struct hca_page_job *job)
{
	return start_job(mirror, job, faults);
}

int softhca_page_jobs_init(void)
{
	faults = alloc_workqueue("softhca_fault", WQ_UNBOUND | WQ_HIGHPRI, WQ_MAX_ACTIVE);
	if (!faults)
		return -ENOMEM;
	prefetches = alloc_workqueue("softhca_prefetch", WQ_UNBOUND, 0);
	if (prefetches)
		return 0;
	destroy_workqueue(faults);
	return -ENOMEM;
}

void softhca_page_jobs_exit(void)
{
	destroy_workqueue(prefetches);
	destroy_workqueue(faults);
}
