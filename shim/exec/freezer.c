// SPDX-License-Identifier: GPL-2.0
/*
 * A kernel thread cannot be frozen, so a cgroup that has one never finishes freezing, and `docker pause`
 * would fail. Our threads therefore leave a cgroup that is being frozen.
 *
 * The freezer counts its tasks again only when one that is no kernel thread comes or goes. A user-mode
 * helper is the only such task that a module can make. Ours escorts the thread out, and runs no program.
 */
#include "shim/exec/freezer.h"

#include <linux/cgroup.h>
#include <linux/sched/task.h>
#include <linux/umh.h>

#include "shim/compat.h"

static int escort(struct subprocess_info *helper, struct cred *cred)
{
	struct task_struct *thread = helper->data;

	cgroup_attach_task_all(thread, current);
	cgroup_attach_task_all(&init_task, thread);
	cgroup_attach_task_all(&init_task, current);
	return -ECANCELED;
}

bool softhca_leave_freezing_cgroup(void)
{
	char *nothing = NULL;
	struct subprocess_info *helper;

	if (likely(!softhca_cgroup_is_freezing()))
		return false;
	helper = call_usermodehelper_setup("/", &nothing, &nothing, GFP_KERNEL, escort, NULL, current);
	if (!helper || call_usermodehelper_exec(helper, UMH_WAIT_EXEC) != -ECANCELED)
		cgroup_attach_task_all(&init_task, current);
	return true;
}
