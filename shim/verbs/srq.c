// SPDX-License-Identifier: GPL-2.0
/* The verbs on shared receive queues and XRC domains. */
#include "shim/verbs/verbs.h"

struct softhca_xrcd {
	struct ib_xrcd ibxrcd;
};

static struct hca_srq_attr attr_to_core(const struct ib_srq_attr *attr)
{
	return (struct hca_srq_attr){ attr->max_wr, attr->max_sge, attr->srq_limit };
}

static void attr_from_core(struct ib_srq_attr *attr, const struct hca_srq_attr *from)
{
	*attr = (struct ib_srq_attr){ from->max_wr, from->max_sge, from->limit };
}

static int create_srq(struct ib_srq *ibsrq, struct ib_srq_init_attr *init, struct ib_udata *udata)
{
	struct hca_srq_attr attr = attr_to_core(&init->attr);
	struct hca_pd *pd = to_pd(ibsrq->pd)->core;
	struct env_srq *srq = to_srq(ibsrq);
	int err = -EOPNOTSUPP;

	softhca_srq_events_init(srq);
	if (init->srq_type == IB_SRQT_BASIC)
		err = hca_srq_create(pd, srq, &attr, to_call(udata), &srq->core);
	if (init->srq_type == IB_SRQT_XRC)
		err = hca_srq_create_xrc(pd, srq, &attr, (uintptr_t)init->ext.xrc.xrcd,
					 to_cq(init->ext.cq)->core, to_call(udata), &srq->core);
	if (!err && init->srq_type == IB_SRQT_XRC)
		ibsrq->ext.xrc.srq_num = hca_srq_number(srq->core);
	if (!err)
		attr_from_core(&init->attr, &attr);
	return err;
}

static int modify_srq(struct ib_srq *ibsrq, struct ib_srq_attr *given, enum ib_srq_attr_mask mask,
		      struct ib_udata *udata)
{
	struct hca_srq_attr attr = attr_to_core(given);
	int err = hca_srq_modify(to_srq(ibsrq)->core, &attr, mask, to_call(udata));

	if (!err)
		attr_from_core(given, &attr);
	return err;
}

static int query_srq(struct ib_srq *ibsrq, struct ib_srq_attr *wanted)
{
	struct hca_srq_attr attr;

	hca_srq_query(to_srq(ibsrq)->core, &attr);
	attr_from_core(wanted, &attr);
	return 0;
}

static int destroy_srq(struct ib_srq *ibsrq, struct ib_udata *udata)
{
	struct env_srq *srq = to_srq(ibsrq);

	hca_srq_destroy(srq->core);
	cancel_work_sync(&srq->events.work);
	return 0;
}

/* The RDMA core shares a domain between processes, and keeps it while it is used. So its address names it. */
static int alloc_xrcd(struct ib_xrcd *ibxrcd, struct ib_udata *udata)
{
	return to_device(ibxrcd->device)->format->limits.features & HCA_HAS_XRC ? 0 : -EOPNOTSUPP;
}

static int dealloc_xrcd(struct ib_xrcd *ibxrcd, struct ib_udata *udata)
{
	return 0;
}

const struct ib_device_ops softhca_srq_ops = {
	.create_srq = create_srq,
	.modify_srq = modify_srq,
	.query_srq = query_srq,
	.destroy_srq = destroy_srq,
	.alloc_xrcd = alloc_xrcd,
	.dealloc_xrcd = dealloc_xrcd,
	INIT_RDMA_OBJ_SIZE(ib_xrcd, softhca_xrcd, ibxrcd),
	INIT_RDMA_OBJ_SIZE(ib_srq, env_srq, ibsrq),
};
