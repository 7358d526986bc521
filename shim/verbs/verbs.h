/* SPDX-License-Identifier: GPL-2.0 */
/* The verbs, and the kernel's side of the objects that only they use. */
#ifndef SOFTHCA_VERBS_H
#define SOFTHCA_VERBS_H

#include "shim/softhca.h"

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

#define to_pd(pointer) container_of(pointer, struct softhca_pd, ibpd)
#define to_ah(pointer) container_of(pointer, struct softhca_ah, ibah)
#define to_mr(pointer) container_of(pointer, struct softhca_mr, ibmr)
#define to_dm(pointer) container_of(pointer, struct softhca_dm, ibdm)
#define to_mw(pointer) container_of(pointer, struct softhca_mw, ibmw)
#define to_cq(pointer) container_of(pointer, struct env_cq, ibcq)
#define to_srq(pointer) container_of(pointer, struct env_srq, ibsrq)

static inline struct env_call *to_call(struct ib_udata *udata)
{
	return (struct env_call *)udata;
}

/* Each file fills in its own part of a device's operations. */
extern const struct ib_device_ops softhca_ah_ops, softhca_context_ops, softhca_cq_ops,
	softhca_mr_ops, softhca_port_ops, softhca_post_ops, softhca_qp_ops, softhca_srq_ops;

/* mlx5.c. Gives a device the methods that only that provider calls, if it is of that format. */
void softhca_mlx5_describe(struct ib_device *ibdev);

/* context.c. NULL for a kernel consumer. */
struct hca_context *softhca_caller(struct ib_udata *udata);

/* ring.c */
int softhca_mmap(struct ib_ucontext *ibucontext, struct vm_area_struct *vma);

/* ah.c */
int softhca_av_from_attr(struct softhca_device *dev, const struct rdma_ah_attr *attr,
			 bool for_process, struct hca_av *av);
void softhca_keep_ah_attr(struct rdma_ah_attr *kept, const struct rdma_ah_attr *attr);

/* event.c. An object cancels its work once the core has let go of it. */
void softhca_cq_events_init(struct env_cq *cq);
void softhca_srq_events_init(struct env_srq *srq);
void softhca_qp_events_init(struct softhca_qp *qp);
/* Calls the completion handler if a call is owed. One that is under way has ended on return. */
void softhca_cq_notify_now(struct env_cq *cq);

#endif
