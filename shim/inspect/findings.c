// SPDX-License-Identifier: GPL-2.0
/* The debugfs file `findings`, and what the sanitizer needs to know of processes and of other devices. */
#include "shim/inspect/inspect.h"

#include <linux/sched/signal.h>
#include <linux/seq_file.h>

#include "core/strict/api.h"
#include "shim/exec/exec.h"
#include "shim/net/net.h"

void env_identify(struct env_qp *gate, struct env_process *process)
{
	const struct rdma_restrack_entry *owner = gate ? &gate->qp->ibqp.res : NULL;
	struct task_struct *task = owner ? owner->task : current;

	if (!task) {
		strscpy(process->name, owner->kern_name ?: "", sizeof(process->name));
		return;
	}
	process->pid = task_tgid_nr(task);
	process->cgroup = gate ? gate->qp->cgroup : env_cgroup();
	strscpy(process->name, task->comm, sizeof(process->name));
}

/* Anyone may be able to read the kernel's log, so the details stay out of it. */
void env_finding_logged(const char *kind, const struct env_process *process)
{
	pr_notice_ratelimited("strict: %s, by process %u; see softhca/*/findings in debugfs\n", kind,
			      process->pid);
}

/*
 * The signal goes to the calling thread if that is the owner's, since it then stands at the very call.
 * A QP can outlive its owner's program, and the next one, which may be another user's, gets no signal.
 */
void env_stop_process(struct env_qp *gate)
{
	struct task_struct *creator = gate ? gate->qp->ibqp.res.task : current;
	struct task_struct *leader;

	if (!creator)
		return;
	rcu_read_lock();
	leader = pid_task(task_tgid(creator), PIDTYPE_TGID);
	if (leader && (!gate || READ_ONCE(leader->self_exec_id) == gate->qp->exec_id)) {
		if (!in_serving_softirq() && same_thread_group(current, leader))
			send_sig(SIGTRAP, current, 1);
		else
			kill_pid(task_tgid(leader), SIGTRAP, 1);
	}
	rcu_read_unlock();
}

static struct softhca_interface *find_holder(struct softhca_device *dev,
					     const struct in6_addr *address)
{
	struct softhca_interface *interface;

	softhca_for_each_interface(interface, dev)
		if (READ_ONCE(interface->owner) && (softhca_interface_holds(interface, address) ||
						    ipv6_addr_equal(address, &dev->default_gid)))
			return interface;
	return NULL;
}

/* A device is freed only after a grace period, and a run is under RCU. */
struct hca_sanitizer *env_find_sanitizer(const struct hca_av *av)
{
	struct softhca_device *dev, *found = NULL;
	unsigned int holders = 0;

	softhca_for_each_device(dev) {
		struct softhca_interface *holder = find_holder(dev, softhca_address(av->destination));

		if (holder && holder->network == av->network)
			return hca_device_sanitizer(dev->core);
		if (holder) {
			found = dev;
			holders++;
		}
	}
	return holders == 1 ? hca_device_sanitizer(found->core) : NULL;
}

int softhca_findings_show(struct seq_file *file, void *unused)
{
	struct softhca_device *dev = file->private;
	char line[HCA_FINDING_BYTES];
	u32 i;

	for (i = 0; hca_finding_read(dev->core, i, line); i++)
		seq_printf(file, "%s\n", line);
	return 0;
}
