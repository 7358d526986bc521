// SPDX-License-Identifier: GPL-2.0
/* The verbs on completion queues. */
#include "shim/verbs/verbs.h"

#include "shim/exec/exec.h"

#define POLL_BATCH 8

static int create_cq(struct ib_cq *ibcq, const struct ib_cq_init_attr *attr,
		     struct softhca_cq_request *request)
{
	struct ib_udata *udata = softhca_cq_udata(request);
	struct env_cq *cq = to_cq(ibcq);
	u32 entries = attr->cqe;
	int err;

	softhca_cq_events_init(cq);
	err = hca_cq_create(to_device(ibcq->device)->core, softhca_caller(udata), cq, &entries,
			    attr->flags, to_call(udata), &cq->core);
	ibcq->cqe = entries;
	return err;
}

static int resize_user_cq(struct ib_cq *ibcq, softhca_cq_size wanted, struct ib_udata *udata)
{
	u32 entries = wanted;
	int err = hca_cq_resize(to_cq(ibcq)->core, &entries, to_call(udata));

	if (!err)
		ibcq->cqe = entries;
	return err;
}

/*
 * A kernel consumer's handler polls, so it must finish before the queue goes. A process can arm by
 * a store, and so raise a notification, until the queue has gone.
 */
static int destroy_cq(struct ib_cq *ibcq, struct ib_udata *udata)
{
	struct env_cq *cq = to_cq(ibcq);

	cancel_work_sync(&cq->notification);
	hca_cq_destroy(cq->core);
	cancel_work_sync(&cq->notification);
	cancel_work_sync(&cq->events.work);
	return 0;
}

static int translate_flags(u8 flags)
{
	return (flags & HCA_WC_GRH ? IB_WC_GRH : 0) |
	       (flags & HCA_WC_IMMEDIATE ? IB_WC_WITH_IMM : 0) |
	       (flags & HCA_WC_INVALIDATED ? IB_WC_WITH_INVALIDATE : 0);
}

static void translate(const struct hca_wc *from, struct ib_qp *qp, struct ib_wc *wc)
{
	*wc = (struct ib_wc){
		.wr_id = from->wr_id,
		.status = from->status,
		.opcode = from->opcode == HCA_WC_FAST_REG ? IB_WC_REG_MR : from->opcode,
		.vendor_err = from->vendor_error,
		.byte_len = from->length,
		.qp = qp,
		.ex.invalidate_rkey = from->invalidated_key,
		.src_qp = from->source_qpn,
		.wc_flags = translate_flags(from->flags),
		.port_num = SOFTHCA_PORT,
	};
	if (!(from->flags & HCA_WC_GRH))
		return;
	wc->wc_flags |= IB_WC_WITH_NETWORK_HDR_TYPE;
	wc->network_hdr_type = from->ip_version == 4 ? RDMA_NETWORK_IPV4 : RDMA_NETWORK_IPV6;
	if (from->vlan != HCA_NO_VLAN) {
		wc->wc_flags |= IB_WC_WITH_VLAN;
		wc->vlan_id = from->vlan;
	}
}

/* A destroyed QP's completions vanish, as they do on hardware. */
static int poll_cq(struct ib_cq *ibcq, int most, struct ib_wc *wcs)
{
	struct softhca_device *dev = to_device(ibcq->device);
	struct hca_wc batch[POLL_BATCH];
	int stored = 0;
	u32 i, wanted, taken;

	if (most <= 0)
		return 0;
	rcu_read_lock();
	do {
		wanted = min(most - stored, POLL_BATCH);
		taken = hca_cq_poll(to_cq(ibcq)->core, batch, wanted);
		for (i = 0; i < taken; i++) {
			struct env_qp *gate = xa_load(&dev->qps, batch[i].qpn);

			if (gate)
				translate(&batch[i], &gate->qp->ibqp, &wcs[stored++]);
		}
	} while (taken == wanted && stored < most);
	rcu_read_unlock();
	return stored;
}

static int req_notify_cq(struct ib_cq *ibcq, enum ib_cq_notify_flags flags)
{
	bool solicited_only = (flags & IB_CQ_SOLICITED_MASK) == IB_CQ_SOLICITED;

	return hca_cq_arm(to_cq(ibcq)->core, solicited_only) && flags & IB_CQ_REPORT_MISSED_EVENTS;
}

const struct ib_device_ops softhca_cq_ops = {
	.create_cq = create_cq,
	.resize_user_cq = resize_user_cq,
	.destroy_cq = destroy_cq,
	.poll_cq = poll_cq,
	.req_notify_cq = req_notify_cq,
	INIT_RDMA_OBJ_SIZE(ib_cq, env_cq, ibcq),
};
