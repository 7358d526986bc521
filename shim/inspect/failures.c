// SPDX-License-Identifier: GPL-2.0
/* The debugfs file `failures`: a device's latest QP failures, which outlast the QPs. */
#include "shim/inspect/inspect.h"

#include <linux/seq_file.h>
#include <net/ipv6.h>

#include "shim/exec/exec.h"

#define FAILURES_KEPT 64

struct failure {
	struct timespec64 time;
	u32 qpn;
	pid_t pid; /* Zero for a kernel consumer. */
	u64 cgroup;
	char owner[TASK_COMM_LEN];
	struct in6_addr peer;
	u32 peer_qpn; /* Zero if it has no peer. */
	char description[ENV_FAILURE_BYTES];
};

struct softhca_failures {
	spinlock_t lock;
	u64 count;
	struct failure latest[FAILURES_KEPT];
};

int softhca_failures_create(struct softhca_device *dev)
{
	dev->failures = kvzalloc(sizeof(*dev->failures), GFP_KERNEL);
	if (!dev->failures)
		return -ENOMEM;
	spin_lock_init(&dev->failures->lock);
	return 0;
}

void env_qp_failed(struct env_qp *gate, const struct hca_av *peer, u32 peer_qpn,
		   const char *description)
{
	struct softhca_failures *log = gate->dev->failures;
	const struct ib_qp *ibqp = &gate->qp->ibqp;
	struct task_struct *task = ibqp->res.task;
	struct failure *failure;
	unsigned long flags;

	spin_lock_irqsave(&log->lock, flags);
	failure = &log->latest[log->count++ % FAILURES_KEPT];
	memset(failure, 0, sizeof(*failure));
	ktime_get_real_ts64(&failure->time);
	failure->qpn = ibqp->qp_num;
	failure->pid = task ? task_tgid_nr(task) : 0;
	failure->cgroup = gate->qp->cgroup;
	strscpy(failure->owner, task ? task->comm : ibqp->res.kern_name ?: "", TASK_COMM_LEN);
	if (peer) {
		memcpy(&failure->peer, peer->destination, sizeof(failure->peer));
		failure->peer_qpn = peer_qpn;
	}
	strscpy(failure->description, description, ENV_FAILURE_BYTES);
	spin_unlock_irqrestore(&log->lock, flags);
}

static void show_failure(struct seq_file *file, u64 index, const struct failure *failure)
{
	seq_printf(file, "number=%llu time=%lld.%06ld qp=%u ", index + 1, failure->time.tv_sec,
		   failure->time.tv_nsec / NSEC_PER_USEC, failure->qpn);
	if (failure->pid)
		seq_printf(file, "cgroup=%llu pid=%d ", failure->cgroup, failure->pid);
	/* A process chooses its own name. */
	seq_puts(file, failure->pid ? "process=\"" : "module=\"");
	seq_escape_str(file, failure->owner, ESCAPE_OCTAL | ESCAPE_NAP | ESCAPE_APPEND, "\"\\");
	seq_puts(file, "\" ");
	if (ipv6_addr_v4mapped(&failure->peer))
		seq_printf(file, "peer=%pI4 ", &failure->peer.s6_addr32[3]);
	else if (failure->peer_qpn)
		seq_printf(file, "peer=%pI6c ", &failure->peer);
	if (failure->peer_qpn)
		seq_printf(file, "peer_qp=%u ", failure->peer_qpn);
	seq_printf(file, "%s\n", failure->description);
}

int softhca_failures_show(struct seq_file *file, void *unused)
{
	struct softhca_failures *log = file->private;
	u64 i;

	spin_lock_irq(&log->lock);
	for (i = log->count - min_t(u64, log->count, FAILURES_KEPT); i < log->count; i++)
		show_failure(file, i, &log->latest[i % FAILURES_KEPT]);
	spin_unlock_irq(&log->lock);
	return 0;
}
