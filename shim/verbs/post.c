// SPDX-License-Identifier: GPL-2.0
/* Posting: a process's doorbell, and the translation of kernel consumers' requests. */
#include "shim/verbs/verbs.h"

/* Only the QP's type says that a SEND is the start of an ib_ud_wr. */
static void read_datagram(const struct ib_ud_wr *wr, struct hca_work *work)
{
	work->datagram.ah = wr->ah ? hca_ah_number(to_ah(wr->ah)->core) : 0;
	work->datagram.qpn = wr->remote_qpn;
	work->datagram.qkey = wr->remote_qkey;
}

static void read_registration(const struct ib_reg_wr *wr, struct hca_work *work)
{
	work->remote_address = wr->mr->iova;
	work->rkey = wr->key;
	work->fast_reg.length = wr->mr->length;
	work->fast_reg.access = wr->access;
	work->fast_reg.page_shift = wr->mr->page_size ? ilog2(wr->mr->page_size) : 0;
}

int env_send_wr_read(const struct env_send_wr *opaque, enum hca_qp_type type,
		     struct hca_send_wr *out, const struct env_send_wr **next)
{
	const struct ib_send_wr *wr = (const struct ib_send_wr *)opaque;
	struct hca_work *work = &out->work;

	*next = (const struct env_send_wr *)wr->next;
	out->sges = (const struct hca_sge *)wr->sg_list;
	out->sge_count = wr->num_sge;
	work->wr_id = wr->wr_id;
	work->operation = wr->opcode;
	work->flags = wr->send_flags & (HCA_FENCE | HCA_SIGNALLED | HCA_SOLICITED | HCA_INLINE);
	work->invalidate_key = wr->ex.invalidate_rkey;

	switch (wr->opcode) {
	case IB_WR_SEND:
	case IB_WR_SEND_WITH_IMM:
		if (type == HCA_QP_UD || type == HCA_QP_GSI)
			read_datagram(ud_wr(wr), work);
		return 0;
	case IB_WR_SEND_WITH_INV:
	case IB_WR_LOCAL_INV:
		return 0;
	case IB_WR_RDMA_READ_WITH_INV:
	case IB_WR_RDMA_READ:
	case IB_WR_RDMA_WRITE:
	case IB_WR_RDMA_WRITE_WITH_IMM:
		work->remote_address = rdma_wr(wr)->remote_addr;
		work->rkey = rdma_wr(wr)->rkey;
		return 0;
	case IB_WR_ATOMIC_CMP_AND_SWP:
	case IB_WR_ATOMIC_FETCH_AND_ADD:
		work->remote_address = atomic_wr(wr)->remote_addr;
		work->rkey = atomic_wr(wr)->rkey;
		work->atomic.compare_add = atomic_wr(wr)->compare_add;
		work->atomic.swap = atomic_wr(wr)->swap;
		return 0;
	case IB_WR_REG_MR:
		read_registration(reg_wr(wr), work);
		return 0;
	default:
		return -EINVAL;
	}
}

int env_recv_wr_read(const struct env_recv_wr *opaque, struct hca_recv_wr *out,
		     const struct env_recv_wr **next)
{
	const struct ib_recv_wr *wr = (const struct ib_recv_wr *)opaque;

	*next = (const struct env_recv_wr *)wr->next;
	*out = (struct hca_recv_wr){ wr->wr_id, (const struct hca_sge *)wr->sg_list, wr->num_sge };
	return 0;
}

static int post_send(struct ib_qp *ibqp, const struct ib_send_wr *wr, const struct ib_send_wr **bad)
{
	struct softhca_qp *qp = to_qp(ibqp);
	int err;

	if (!qp->for_process)
		return hca_qp_post_send(qp->core, (const struct env_send_wr *)wr,
					(const struct env_send_wr **)bad);
	err = hca_qp_doorbell(qp->core);
	if (err)
		*bad = wr;
	return err;
}

static int post_recv(struct ib_qp *ibqp, const struct ib_recv_wr *wr, const struct ib_recv_wr **bad)
{
	return hca_qp_post_recv(to_qp(ibqp)->core, (const struct env_recv_wr *)wr,
				(const struct env_recv_wr **)bad);
}

static int post_srq_recv(struct ib_srq *ibsrq, const struct ib_recv_wr *wr,
			 const struct ib_recv_wr **bad)
{
	return hca_srq_post(to_srq(ibsrq)->core, (const struct env_recv_wr *)wr,
			    (const struct env_recv_wr **)bad);
}

const struct ib_device_ops softhca_post_ops = {
	.post_send = post_send,
	.post_recv = post_recv,
	.post_srq_recv = post_srq_recv,
};
