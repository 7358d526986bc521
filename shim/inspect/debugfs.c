// SPDX-License-Identifier: GPL-2.0
/* Views of the inside: a QP's details for `rdma resource`, and each device's debugfs directory. */
#include "shim/inspect/inspect.h"

#include <linux/debugfs.h>
#include <linux/seq_file.h>
#include <net/netlink.h>
#include <rdma/restrack.h>

static struct dentry *debugfs_root;

static int put_report(struct sk_buff *msg, const struct hca_qp_report *report)
{
	return rdma_nl_put_driver_string(msg, "format", report->format) ||
	       rdma_nl_put_driver_u32(msg, "window", report->cwnd) ||
	       rdma_nl_put_driver_u32(msg, "packets_in_flight", report->packets_in_flight) ||
	       rdma_nl_put_driver_u32(msg, "requests_in_flight", report->requests_in_flight) ||
	       rdma_nl_put_driver_u32(msg, "retries_left", report->retries_left) ||
	       rdma_nl_put_driver_u32(msg, "rnr_retries_left", report->rnr_retries_left) ||
	       rdma_nl_put_driver_string(msg, "tid", report->tid) ||
	       rdma_nl_put_driver_string(msg, "waiting_for", report->waiting_for) ||
	       (report->failure && rdma_nl_put_driver_string(msg, "failure", report->failure));
}

static int fill_res_qp_entry(struct sk_buff *msg, struct ib_qp *ibqp)
{
	struct softhca_qp *qp = to_qp(ibqp);
	struct hca_qp_report report = {};
	struct nlattr *table;

	mutex_lock(&qp->lock);
	if (qp->core)
		hca_qp_report(qp->core, &report);
	mutex_unlock(&qp->lock);
	if (!report.format)
		return 0;

	table = nla_nest_start_noflag(msg, RDMA_NLDEV_ATTR_DRIVER);
	if (!table || put_report(msg, &report)) {
		nla_nest_cancel(msg, table);
		return -EMSGSIZE;
	}
	nla_nest_end(msg, table);
	return 0;
}

const struct ib_device_ops softhca_inspect_ops = { .fill_res_qp_entry = fill_res_qp_entry };

static int objects_show(struct seq_file *file, void *unused)
{
	struct softhca_device *dev = file->private;
	struct hca_census census;

	hca_device_census(dev->core, &census);
	seq_printf(file, "pd %u\nah %u\nmr %u\nmw %u\ncq %u\nsrq %u\nqp %u\ntid_flow %u\n",
		   census.pds, census.ahs, census.mrs, census.mws, census.cqs, census.srqs,
		   census.qps, census.tid_flows);
	seq_printf(file, "queued_bytes %d\n", atomic_read(&dev->backlog));
	seq_printf(file, "held_bytes %u\n", census.held_bytes);
	return 0;
}
DEFINE_SHOW_ATTRIBUTE(objects);
DEFINE_SHOW_ATTRIBUTE(softhca_failures);
DEFINE_SHOW_ATTRIBUTE(softhca_findings);

void softhca_debugfs_add(struct softhca_device *dev)
{
	dev->debugfs = debugfs_create_dir(dev_name(&dev->ibdev.dev), debugfs_root);
	debugfs_create_file("objects", 0400, dev->debugfs, dev, &objects_fops);
	debugfs_create_file("faults", 0600, dev->debugfs, dev, &softhca_faults_fops);
	debugfs_create_file("failures", 0400, dev->debugfs, dev->failures, &softhca_failures_fops);
	debugfs_create_file("findings", 0400, dev->debugfs, dev, &softhca_findings_fops);
}

void softhca_debugfs_remove(struct softhca_device *dev)
{
	debugfs_remove(dev->debugfs);
}

void softhca_debugfs_init(void)
{
	debugfs_root = debugfs_create_dir("softhca", NULL);
}

void softhca_debugfs_exit(void)
{
	debugfs_remove(debugfs_root);
}
