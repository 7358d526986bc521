// SPDX-License-Identifier: GPL-2.0
/* The verbs on shared receive queues. */
#include "shim/softhca.h"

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
	struct env_srq *srq = to_srq(ibsrq);
	int err;

	if (init->srq_type != IB_SRQT_BASIC)
		return -EOPNOTSUPP;
	softhca_srq_events_init(srq);
	err = hca_srq_create(to_pd(ibsrq->pd)->core, srq, &attr, to_call(udata), &srq->core);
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

	cancel_work_sync(&srq->events.work);
	hca_srq_destroy(srq->core);
	return 0;
}

const struct ib_device_ops softhca_srq_ops = {
	.create_srq = create_srq,
	.modify_srq = modify_srq,
	.query_srq = query_srq,
	.destroy_srq = destroy_srq,
	INIT_RDMA_OBJ_SIZE(ib_srq, env_srq, ibsrq),
};
