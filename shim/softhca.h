/* SPDX-License-Identifier: GPL-2.0 */
/* The objects that every room of the shim shares: a device, a process's context and a QP. */
#ifndef SOFTHCA_H
#define SOFTHCA_H

#undef pr_fmt
#define pr_fmt(fmt) "softhca: " fmt

#include <linux/hashtable.h>
#include <linux/netdevice.h>
#include <linux/types.h>
#include <linux/workqueue.h>
#include <linux/xarray.h>
#include <rdma/ib_verbs.h>

#include "core/api.h"
#include "core/fault/api.h"
#include "shim/compat.h"

#define SOFTHCA_PORT 1
#define SOFTHCA_USUAL_GIDS 128
#define SOFTHCA_MOST_GIDS 1024

struct softhca_doorbell;
struct softhca_pool;

struct softhca_counters {
	u64 value[HCA_COUNTERS];
};

/* Those of the InfiniBand specification's that can move. */
enum softhca_port_counter {
	PORT_LINK_DOWNED,
	PORT_RCV_ERRORS,
	PORT_XMIT_DISCARDS,
	PORT_RCV_CONSTRAINT_ERRORS,
	PORT_XMIT_DATA,
	PORT_RCV_DATA,
	PORT_XMIT_PACKETS,
	PORT_RCV_PACKETS,
	PORT_COUNTERS
};

/* A device's trains that are not to leave yet. Each socket's sk_wmem_queued is its share of them. */
struct softhca_sender {
	struct sk_buff_head delayed; /* By a fault rule, in the order of skb->tstamp. */
	struct hrtimer release;
};

struct softhca_device {
	struct ib_device ibdev;
	struct hca_device *core;
	const struct hca_format_info *format;
	struct xarray qps; /* Gates by QPN, read under RCU. */
	struct softhca_counters __percpu *counters;
	u64 port_counters_cleared_at[PORT_COUNTERS];
	atomic_t backlog; /* Bytes in all the gates' inboxes. */
	atomic_t parked; /* Those of them that wait for a page. */

	struct net_device *netdev;
	struct net_device *real_netdev; /* The one beneath a VLAN, or else `netdev`. */
	struct net *net;
	u64 network; /* The cookie of `net`. */
	struct in6_addr default_gid; /* GID 0, which the RDMA core makes from a MAC address. */
	u32 gids;
	bool batching;
	bool disguised; /* As the adapter that its format names. */
	struct softhca_sender sender;

	/* Changed under the RTNL. */
	struct hlist_node link; /* This list and the next two are also read under RCU. */
	struct list_head interfaces;
	DECLARE_HASHTABLE(groups, 8);
	u32 group_count;
	u64 serial; /* Lower for an older device. */
	bool port_active;
	u32 times_down;
	bool unplugged; /* By an injected fault. */
	struct kobject *net_directory; /* In `adapter`. */
	char net_entry[IFNAMSIZ];

	struct mutex bindings_lock; /* Guards the QPs bound to counter sets, and their sum. */
	struct list_head bindings;
	struct softhca_counters bound;

	struct device *adapter; /* What `device` leads to in sysfs. */
	struct softhca_disguise *disguise;
	struct dentry *debugfs;
	struct softhca_failures *failures;
	char refusal[HCA_FAULT_TEXT_BYTES]; /* Of the last fault command. */
	bool leaving; /* The RDMA core has begun to take it from its users. */
	struct completion settled; /* Registration has succeeded or failed. */
	struct work_struct removal;
	struct work_struct rescan; /* Of the netdevs' addresses. */
};

struct env_context {
	struct ib_ucontext ibucontext;
	struct hca_context *core;
	struct mutex rings_lock; /* Keeps a ring alive while it is being mapped. */
	struct xarray rings; /* By page offset. */
	u32 next_ring;
	struct softhca_doorbell *doorbell;
	struct softhca_pool *pool;
};

/* What an object's consumer has yet to hear: a bit for each enum hca_event. */
struct softhca_events {
	struct work_struct work;
	unsigned long pending;
};

struct softhca_qp {
	struct ib_qp ibqp;
	struct mutex lock; /* Keeps `core` for netlink, which can still find a destroyed QP. */
	struct hca_qp *core;
	struct env_qp *gate;
	struct softhca_events events;
	struct rdma_ah_attr peer;
	u64 cgroup; /* Of the task that created it. */
	u64 exec_id; /* Tells that task's program from those that it executes later. */
	bool signal_all;
	bool for_process;
};

#define to_device(pointer) container_of(pointer, struct softhca_device, ibdev)
#define to_context(pointer) container_of(pointer, struct env_context, ibucontext)
#define to_qp(pointer) container_of(pointer, struct softhca_qp, ibqp)

static inline bool softhca_is_ours(const struct ib_device *ibdev)
{
	return ibdev->ops.owner == THIS_MODULE;
}

/* Counts something that happened outside a run. Bottom halves are off. */
static inline void softhca_count(struct softhca_device *dev, enum hca_counter counter, u32 amount)
{
	this_cpu_add(dev->counters->value[counter], amount);
}

static inline u64 softhca_total(struct softhca_device *dev, enum hca_counter counter)
{
	u64 total = 0;
	int cpu;

	for_each_possible_cpu(cpu)
		total += READ_ONCE(per_cpu_ptr(dev->counters, cpu)->value[counter]);
	return total;
}

#endif
