// SPDX-License-Identifier: GPL-2.0
/* The debugfs file `faults`: commands go in, a line each, and the rules and the last refusal out. */
#include "shim/inspect/inspect.h"

#include <linux/rtnetlink.h>
#include <linux/seq_file.h>

#include "shim/net/net.h"

static DEFINE_MUTEX(refusals_lock);

static int strike_qp(struct softhca_device *dev, unsigned long qpn, void (*inject)(struct hca_qp *))
{
	struct env_qp *gate;
	int err = -ENOENT;

	rcu_read_lock();
	gate = xa_load(&dev->qps, qpn);
	if (gate) {
		env_gate_enter(gate);
		if (gate->core) {
			inject(gate->core);
			err = 0;
		}
		env_gate_leave(gate);
	}
	rcu_read_unlock();
	return err;
}

static int raise_event(struct softhca_device *dev, struct hca_fault_outcome *outcome)
{
	struct env_qp *gate;
	unsigned long qpn;

	switch (outcome->event) {
	case HCA_RAISE_QP_FATAL:
		return strike_qp(dev, outcome->qpn, hca_qp_inject_fatal);
	case HCA_RAISE_CQ_ERROR:
		return strike_qp(dev, outcome->qpn, hca_qp_inject_cq_error);
	case HCA_RAISE_PORT_DOWN:
	case HCA_RAISE_PORT_UP:
		rtnl_lock();
		WRITE_ONCE(dev->unplugged, outcome->event == HCA_RAISE_PORT_DOWN);
		softhca_port_follow_netdev(dev);
		rtnl_unlock();
		break;
	case HCA_RAISE_DEVICE_FATAL:
		softhca_device_event(dev, IB_EVENT_DEVICE_FATAL);
		xa_for_each(&dev->qps, qpn, gate)
			strike_qp(dev, qpn, hca_qp_inject_fatal);
		break;
	}
	return 0;
}

static int carry_out(struct softhca_device *dev, const char *line)
{
	struct hca_fault_outcome outcome;
	int err;

	err = hca_fault_command(dev->core, line, strlen(line), &outcome) ?:
		raise_event(dev, &outcome);
	if (err == -ENOENT)
		snprintf(outcome.refusal, sizeof(outcome.refusal), "there is no QP %u", outcome.qpn);
	if (outcome.refusal[0])
		pr_info_ratelimited("%s: %s\n", dev_name(&dev->ibdev.dev), outcome.refusal);
	mutex_lock(&refusals_lock);
	strscpy(dev->refusal, outcome.refusal, sizeof(dev->refusal));
	mutex_unlock(&refusals_lock);
	return err;
}

static ssize_t faults_write(struct file *file, const char __user *given, size_t bytes, loff_t *at)
{
	char *text, *rest, *line;
	int err = 0;

	if (bytes >= PAGE_SIZE)
		return -E2BIG;
	text = memdup_user_nul(given, bytes);
	if (IS_ERR(text))
		return PTR_ERR(text);
	for (rest = text; !err && (line = strsep(&rest, "\n"));)
		err = carry_out(file_inode(file)->i_private, line);
	kfree(text);
	return err ?: bytes;
}

static int faults_show(struct seq_file *file, void *unused)
{
	struct softhca_device *dev = file->private;
	char text[HCA_FAULT_TEXT_BYTES];
	u32 i;

	for (i = 0; hca_fault_describe(dev->core, i, text); i++)
		seq_printf(file, "%s\n", text);
	mutex_lock(&refusals_lock);
	if (dev->refusal[0])
		seq_printf(file, "# refused: %s\n", dev->refusal);
	mutex_unlock(&refusals_lock);
	return 0;
}

static int faults_open(struct inode *inode, struct file *file)
{
	return single_open(file, faults_show, inode->i_private);
}

const struct file_operations softhca_faults_fops = {
	.owner = THIS_MODULE,
	.open = faults_open,
	.read = seq_read,
	.write = faults_write,
	.llseek = seq_lseek,
	.release = single_release,
};
