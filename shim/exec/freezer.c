// SPDX-License-Identifier: GPL-2.0
/*
 * A kernel thread cannot be frozen, so a cgroup that has one never finishes freezing, and `docker pause`
 * would fail. Our threads therefore leave a cgroup that is being frozen, and return when it has thawed.
 *
 * A module can move a task only into the cgroups of another task, so each way needs a second one.
 */
#include "shim/exec/pool.h"

#include <linux/sched/signal.h>
#include <linux/umh.h>

#ifdef CONFIG_CGROUPS
static bool is_freezing(const struct cgroup *cgroup)
{
	return test_bit(CGRP_FREEZE, &cgroup->flags);
}

/*
 * The freezer counts its tasks again only when one that is no kernel thread comes or goes. A user-mode
 * helper is the only such task that a module can make. Ours escorts the thread out, and runs no program.
 */
static int escort(struct subprocess_info *helper, struct cred *cred)
{
	struct task_struct *thread = helper->data;

	cgroup_attach_task_all(thread, current);
	cgroup_attach_task_all(&init_task, thread);
	cgroup_attach_task_all(&init_task, current);
	return -ECANCELED;
}

static bool leave_if_freezing(struct softhca_thread *self)
{
	struct subprocess_info *helper;
	struct cgroup *cgroup;
	char *nothing = NULL;

	rcu_read_lock();
	cgroup = task_dfl_cgroup(current);
	if (unlikely(is_freezing(cgroup)) && cgroup_tryget(cgroup))
		WRITE_ONCE(self->home, cgroup);
	rcu_read_unlock();
	if (likely(!self->home))
		return false;

	helper = call_usermodehelper_setup("/", &nothing, &nothing, GFP_KERNEL, escort, NULL, current);
	if (!helper || call_usermodehelper_exec(helper, UMH_WAIT_EXEC) != -ECANCELED)
		cgroup_attach_task_all(&init_task, current);
	self->next_search = jiffies;
	return true;
}

static struct task_struct *get_running_member(struct cgroup *home)
{
	struct task_struct *process, *task, *found = NULL;

	rcu_read_lock();
	for_each_process_thread(process, task)
		if (!found && !(task->flags & (PF_KTHREAD | PF_EXITING)) &&
		    task_under_cgroup_hierarchy(task, home) && !is_freezing(task_dfl_cgroup(task)))
			found = get_task_struct(task);
	rcu_read_unlock();
	return found;
}

/*
 * A task that has exited still names its cgroup, which may have been removed, and the kernel would
 * attach us to that all the same. So the member is kept from exiting: it has to take this mutex after
 * it has set PF_EXITING, and before it leaves its cgroup.
 */
static bool join(struct task_struct *member)
{
	struct mutex *exit_mutex = softhca_exit_mutex(member);
	bool joined;

	if (!exit_mutex || !mutex_trylock(exit_mutex))
		return false;
	joined = !(member->flags & PF_EXITING) && !cgroup_attach_task_all(member, current);
	mutex_unlock(exit_mutex);
	return joined;
}

static bool return_if_thawed(struct softhca_thread *self)
{
	struct task_struct *member;

	if (is_freezing(self->home) || time_before(jiffies, self->next_search))
		return false;
	self->next_search = jiffies + HZ;
	member = get_running_member(self->home);
	if (!member)
		return false;
	if (join(member))
		softhca_forget_home(self);
	put_task_struct(member);
	return !self->home;
}

bool softhca_follow_freezer(struct softhca_thread *self)
{
	return self->home ? return_if_thawed(self) : leave_if_freezing(self);
}

void softhca_forget_home(struct softhca_thread *self)
{
	if (self->home)
		cgroup_put(self->home);
	WRITE_ONCE(self->home, NULL);
}
#endif
