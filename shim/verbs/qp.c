// SPDX-License-Identifier: GPL-2.0
/* The verbs that create, change, query and destroy queue pairs. */
#include "shim/verbs/verbs.h"

#include <linux/nsproxy.h>

#include "core/strict/api.h"
#include "shim/inspect/inspect.h"
#include "shim/net/net.h"

/* Enough, several times over, to flush the longest send and receive queues. */
#define FLUSH_BUDGET SZ_256K
#define FLUSH_RUNS 1024

static void caps_from_core(struct ib_qp_cap *cap, const struct hca_qp_caps *caps)
{
	cap->max_send_wr = caps->max_send_wr;
	cap->max_recv_wr = caps->max_recv_wr;
	cap->max_send_sge = caps->max_send_sge;
	cap->max_recv_sge = caps->max_recv_sge;
	cap->max_inline_data = caps->max_inline;
}

static void qp_release(struct softhca_qp *qp)
{
	softhca_gate_close(qp->gate);
	softhca_socket_close(qp->gate);
	cancel_work_sync(&qp->events.work);
	mutex_lock(&qp->lock);
	softhca_counters_forget(qp);
	hca_qp_destroy(qp->core);
	qp->core = NULL;
	mutex_unlock(&qp->lock);
	softhca_gate_free(qp->gate);
}

static int create_qp(struct ib_qp *ibqp, struct ib_qp_init_attr *init, struct ib_udata *udata)
{
	struct softhca_device *dev = to_device(ibqp->device);
	struct softhca_qp *qp = to_qp(ibqp);
	const struct ib_qp_cap *cap = &init->cap;
	struct hca_qp_spec spec = {
		.send_cq = init->send_cq ? to_cq(init->send_cq)->core : NULL,
		.recv_cq = init->recv_cq ? to_cq(init->recv_cq)->core : NULL,
		.srq = init->srq ? to_srq(init->srq)->core : NULL,
		.caps = { cap->max_send_wr, cap->max_recv_wr, cap->max_send_sge, cap->max_recv_sge,
			  cap->max_inline_data },
		.type = init->qp_type,
		.signal_all = init->sq_sig_type == IB_SIGNAL_ALL_WR,
		.device = dev->core,
		.xrc_domain = (uintptr_t)init->xrcd,
	};
	int err;

	if (init->create_flags || (!ibqp->pd && init->qp_type != IB_QPT_XRC_TGT))
		return -EOPNOTSUPP;
	spec.pd = ibqp->pd ? to_pd(ibqp->pd)->core : NULL;
	qp->signal_all = spec.signal_all;
	qp->for_process = udata;
	qp->cgroup = env_cgroup();
	qp->exec_id = current->self_exec_id;
	mutex_init(&qp->lock);
	softhca_qp_events_init(qp);
	qp->gate = softhca_gate_create(dev, qp);
	if (!qp->gate)
		return -ENOMEM;
	if (udata && ibqp->pd)
		softhca_pool_keep(&to_context(ibqp->pd->uobject->context)->pool, qp->gate->turn.pool);
	softhca_placement_init(qp->gate);
	qp->gate->hearing.network = udata ? current->nsproxy->net_ns->net_cookie : 0;
	qp->gate->hearing.datagrams = spec.type == HCA_QP_UD || spec.type == HCA_QP_GSI;

	err = softhca_socket_open(qp->gate) ?:
		hca_qp_create(qp->gate, &spec, to_call(udata), &qp->core);
	if (!err) {
		ibqp->qp_num = hca_qp_number(qp->core);
		softhca_gate_open(qp->gate, qp->core);
		err = xa_insert(&dev->qps, ibqp->qp_num, qp->gate, GFP_KERNEL);
	}
	if (err)
		qp_release(qp);
	else
		caps_from_core(&init->cap, &spec.caps);
	return err;
}

static int path_from_attr(struct softhca_qp *qp, const struct rdma_ah_attr *attr, struct hca_av *av)
{
	struct softhca_device *dev = to_device(qp->ibqp.device);
	int err = softhca_av_from_attr(dev, attr, qp->for_process, av);

	return err ?: softhca_route_can_return(dev, av) ? 0 : -EADDRNOTAVAIL;
}

/* The runs are counted, because the process can go on posting to a ring that it has mapped. */
static void run_to_the_end(struct softhca_qp *qp)
{
	const struct hca_run_plan plan = { .send_budget = FLUSH_BUDGET, .waits = true };
	enum softhca_outcome outcome = GATE_UNFINISHED;
	int runs;

	for (runs = 0; runs < FLUSH_RUNS && outcome == GATE_UNFINISHED; runs++) {
		local_bh_disable();
		outcome = softhca_gate_run(qp->gate, plan);
		local_bh_enable();
		cond_resched();
	}
}

static void send_last_ack(struct softhca_qp *qp)
{
	if (hca_qp_hasten(qp->core))
		run_to_the_end(qp);
}

static int modify_qp(struct ib_qp *ibqp, struct ib_qp_attr *given, int mask, struct ib_udata *udata)
{
	struct softhca_qp *qp = to_qp(ibqp);
	struct hca_qp_attr attr = {
		.state = given->qp_state,
		.current_state = given->cur_qp_state,
		.access = given->qp_access_flags,
		.qkey = given->qkey,
		.dest_qp_num = given->dest_qp_num,
		.rq_psn = given->rq_psn,
		.sq_psn = given->sq_psn,
		.path_mtu = ib_mtu_enum_to_int(given->path_mtu),
		.pkey_index = given->pkey_index,
		.port = min_t(u32, given->port_num, U8_MAX),
		.timeout = given->timeout,
		.retry_cnt = given->retry_cnt,
		.rnr_retry = given->rnr_retry,
		.min_rnr_timer = given->min_rnr_timer,
		.max_rd_atomic = given->max_rd_atomic,
		.max_dest_rd_atomic = given->max_dest_rd_atomic,
		.en_sqd_async_notify = given->en_sqd_async_notify,
	};
	int err = 0;

	if (mask & ~IB_QP_ATTR_STANDARD_BITS)
		return -EOPNOTSUPP;
	/* A modify that leaves the state alone may be a doorbell, which must not wait for the gate. */
	if (mask & IB_QP_STATE)
		send_last_ack(qp);
	if (mask & IB_QP_AV)
		err = path_from_attr(qp, &given->ah_attr, &attr.av);
	if (err)
		hca_address_refused(to_device(ibqp->device)->core, qp->core, err);
	err = err ?: hca_qp_modify(qp->core, &attr, mask);
	if (!err && mask & IB_QP_AV) {
		softhca_keep_ah_attr(&qp->peer, &given->ah_attr);
		WRITE_ONCE(qp->gate->hearing.network, attr.av.network);
	}
	return err;
}

static int query_qp(struct ib_qp *ibqp, struct ib_qp_attr *wanted, int mask,
		    struct ib_qp_init_attr *init)
{
	struct softhca_qp *qp = to_qp(ibqp);
	struct hca_qp_attr attr = { .state = HCA_RESET };
	struct hca_qp_caps caps = {};

	mutex_lock(&qp->lock);
	if (qp->core)
		hca_qp_query(qp->core, &attr, &caps);
	mutex_unlock(&qp->lock);

	*wanted = (struct ib_qp_attr){
		.qp_state = attr.state,
		.cur_qp_state = attr.state,
		.path_mtu = ib_mtu_int_to_enum(attr.path_mtu),
		.path_mig_state = IB_MIG_MIGRATED,
		.qkey = attr.qkey,
		.rq_psn = attr.rq_psn,
		.sq_psn = attr.sq_psn,
		.dest_qp_num = attr.dest_qp_num,
		.qp_access_flags = attr.access,
		.ah_attr = qp->peer,
		.pkey_index = attr.pkey_index,
		.en_sqd_async_notify = attr.en_sqd_async_notify,
		.sq_draining = attr.sq_draining,
		.max_rd_atomic = attr.max_rd_atomic,
		.max_dest_rd_atomic = attr.max_dest_rd_atomic,
		.min_rnr_timer = attr.min_rnr_timer,
		.port_num = SOFTHCA_PORT,
		.timeout = attr.timeout,
		.retry_cnt = attr.retry_cnt,
		.rnr_retry = attr.rnr_retry,
	};
	caps_from_core(&wanted->cap, &caps);
	*init = (struct ib_qp_init_attr){
		.event_handler = ibqp->event_handler,
		.qp_context = ibqp->qp_context,
		.send_cq = ibqp->send_cq,
		.recv_cq = ibqp->recv_cq,
		.srq = ibqp->srq,
		.cap = wanted->cap,
		.sq_sig_type = qp->signal_all ? IB_SIGNAL_ALL_WR : IB_SIGNAL_REQ_WR,
		.qp_type = ibqp->qp_type,
		.port_num = SOFTHCA_PORT,
	};
	return 0;
}

static void qp_flush(struct softhca_qp *qp)
{
	const struct hca_qp_attr attr = { .state = HCA_ERR };

	set_bit(GATE_CLOSING, &qp->gate->flags);
	if (!hca_qp_modify(qp->core, &attr, HCA_ATTR_STATE))
		run_to_the_end(qp);
}

static int destroy_qp(struct ib_qp *ibqp, struct ib_udata *udata)
{
	struct softhca_device *dev = to_device(ibqp->device);
	struct softhca_qp *qp = to_qp(ibqp);

	send_last_ack(qp);
	/* The device is going, under a process that keeps its CQs' rings and may be polling them. */
	if (qp->for_process && READ_ONCE(dev->leaving))
		qp_flush(qp);
	/* A QP must stay in the table while it has a route, to be found if that namespace goes. */
	softhca_gate_close(qp->gate);
	softhca_route_forget(qp->gate);
	xa_erase(&dev->qps, ibqp->qp_num);
	qp_release(qp);

	/*
	 * ib_free_cq() stops its polling before it calls us, and a handler that ran afterwards would
	 * start that again. So no notification outlasts the QP that caused it.
	 */
	if (ibqp->send_cq)
		softhca_cq_notify_now(to_cq(ibqp->send_cq));
	if (ibqp->recv_cq)
		softhca_cq_notify_now(to_cq(ibqp->recv_cq));
	return 0;
}

const struct ib_device_ops softhca_qp_ops = {
	.create_qp = create_qp,
	.modify_qp = modify_qp,
	.query_qp = query_qp,
	.destroy_qp = destroy_qp,
	INIT_RDMA_OBJ_SIZE(ib_qp, softhca_qp, ibqp),
};
