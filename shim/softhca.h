/* SPDX-License-Identifier: GPL-2.0 */
/* The kernel's side of each RDMA object, and what the shim's verbs files offer each other. */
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
struct softhca_sender;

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
	struct softhca_sender *sender;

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

struct softhca_pd {
	struct ib_pd ibpd;
	struct hca_pd *core;
};

struct softhca_ah {
	struct ib_ah ibah;
	struct hca_ah *core;
	struct rdma_ah_attr attr;
};

struct softhca_mr {
	struct ib_mr ibmr;
	struct hca_mr *core;
	u32 staged_pages;
};

struct softhca_dm {
	struct ib_dm ibdm;
	struct hca_dm *core;
};

struct softhca_mw {
	struct ib_mw ibmw;
	struct hca_mr *core;
};

/* What an object's consumer has yet to hear: a bit for each enum hca_event. */
struct softhca_events {
	struct work_struct work;
	unsigned long pending;
};

struct env_cq {
	struct ib_cq ibcq;
	struct hca_cq *core;
	struct softhca_events events;
	struct work_struct notification;
	int notification_owed;
	spinlock_t handler_lock; /* Held while the completion handler runs. */
};

struct env_srq {
	struct ib_srq ibsrq;
	struct hca_srq *core;
	struct softhca_events events;
};

struct softhca_qp {
	struct ib_qp ibqp;
	struct mutex lock; /* Keeps `core` for netlink, which can still find a destroyed QP. */
	struct hca_qp *core;
	struct env_qp *gate;
	struct softhca_events events;
	struct rdma_ah_attr peer;
	u64 cgroup; /* Of the task that created it. */
	bool signal_all;
	bool for_process;
};

#define to_device(pointer) container_of(pointer, struct softhca_device, ibdev)
#define to_context(pointer) container_of(pointer, struct env_context, ibucontext)
#define to_pd(pointer) container_of(pointer, struct softhca_pd, ibpd)
#define to_ah(pointer) container_of(pointer, struct softhca_ah, ibah)
#define to_mr(pointer) container_of(pointer, struct softhca_mr, ibmr)
#define to_dm(pointer) container_of(pointer, struct softhca_dm, ibdm)
#define to_mw(pointer) container_of(pointer, struct softhca_mw, ibmw)
#define to_cq(pointer) container_of(pointer, struct env_cq, ibcq)
#define to_srq(pointer) container_of(pointer, struct env_srq, ibsrq)
#define to_qp(pointer) container_of(pointer, struct softhca_qp, ibqp)

static inline bool softhca_is_ours(const struct ib_device *ibdev)
{
	return ibdev->ops.owner == THIS_MODULE;
}

static inline struct env_call *to_call(struct ib_udata *udata)
{
	return (struct env_call *)udata;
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

/* Each verbs file fills in its own part of a device's operations. */
extern const struct ib_device_ops softhca_ah_ops, softhca_context_ops, softhca_counter_ops,
	softhca_cq_ops, softhca_inspect_ops, softhca_mr_ops, softhca_multicast_ops, softhca_pma_ops,
	softhca_port_ops, softhca_post_ops, softhca_qp_ops, softhca_srq_ops, softhca_sysfs_ops;

/* exec/workqueues.c. Both queues are per CPU. */
extern struct workqueue_struct *softhca_wq; /* Threads of high priority, safe in reclaim. */
extern struct workqueue_struct *softhca_bh_wq; /* Softirqs, where the kernel offers that. */
int softhca_workqueues_init(void);
void softhca_workqueues_exit(void);

/* client.c */
int softhca_client_init(void);
void softhca_client_exit(void);

/* device.c */
int softhca_devices_init(void);
void softhca_devices_exit(void);

struct softhca_settings {
	struct hca_device_config core;
	u32 gids;
	bool disguised;
};

int softhca_device_add(const struct softhca_settings *settings, const char *name,
		       struct net_device *netdev);

/* verbs/port.c. Under the RTNL. */
void softhca_port_follow_netdev(struct softhca_device *dev);
void softhca_port_announce(struct softhca_device *dev);

/* inspect/disguise.c. `entry` is the ib_device as one network namespace sees it. */
int softhca_disguise_create(struct softhca_device *dev);
void softhca_disguise_destroy(struct softhca_disguise *disguise);
int softhca_disguise_put_on(struct softhca_disguise *disguise, struct device *entry);
void softhca_disguise_take_off(struct softhca_disguise *disguise, struct device *entry);

/* inspect/sysfs.c */
int softhca_sysfs_init(void);
void softhca_sysfs_exit(void);
int softhca_sysfs_create(struct softhca_device *dev);
void softhca_sysfs_follow_netdev(struct softhca_device *dev);
void softhca_sysfs_destroy(struct softhca_device *dev);

/* inspect/debugfs.c */
void softhca_debugfs_init(void);
void softhca_debugfs_exit(void);
void softhca_debugfs_add(struct softhca_device *dev);
void softhca_debugfs_remove(struct softhca_device *dev);

/* inspect/faults.c */
extern const struct file_operations softhca_faults_fops;

/* inspect/failures.c */
extern const struct file_operations softhca_failures_fops;
int softhca_failures_create(struct softhca_device *dev);

/* inspect/counters.c */
void softhca_counters_forget(struct softhca_qp *qp);

/* verbs/context.c */
struct hca_context *softhca_caller(struct ib_udata *udata);

/* verbs/mlx5.c. Gives a device the methods that only that provider calls, if it is of that format. */
void softhca_mlx5_describe(struct ib_device *ibdev);

/* verbs/ring.c */
int softhca_mmap(struct ib_ucontext *ibucontext, struct vm_area_struct *vma);

/* verbs/ah.c */
int softhca_av_from_attr(struct softhca_device *dev, const struct rdma_ah_attr *attr,
			 bool for_process, struct hca_av *av);
void softhca_keep_ah_attr(struct rdma_ah_attr *kept, const struct rdma_ah_attr *attr);

/* verbs/event.c. An object cancels its work once the core has let go of it. */
void softhca_cq_events_init(struct env_cq *cq);
/* Calls the completion handler if a call is owed. One that is under way has ended on return. */
void softhca_cq_notify_now(struct env_cq *cq);
void softhca_srq_events_init(struct env_srq *srq);
void softhca_qp_events_init(struct softhca_qp *qp);
void softhca_device_event(struct softhca_device *dev, enum ib_event_type type);

/* inspect/trace.c */
bool softhca_tracing(void);

#endif
