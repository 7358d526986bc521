// SPDX-License-Identifier: GPL-2.0
/* Builds the stage for the verbs suite. The guest has made kunit0, with the address 192.0.2.1. */
#include "kunit/stage.h"

#include <rdma/ib_cache.h>

#include "shim/net/net.h"

KUNIT_DEFINE_ACTION_WRAPPER(remove_device, ib_unregister_device, struct ib_device *);
KUNIT_DEFINE_ACTION_WRAPPER(put_gid, rdma_put_gid_attr, const struct ib_gid_attr *);
KUNIT_DEFINE_ACTION_WRAPPER(free_pd, ib_dealloc_pd, struct ib_pd *);
KUNIT_DEFINE_ACTION_WRAPPER(free_cq, ib_destroy_cq, struct ib_cq *);
KUNIT_DEFINE_ACTION_WRAPPER(free_qp, ib_destroy_qp, struct ib_qp *);
KUNIT_DEFINE_ACTION_WRAPPER(free_mr, ib_dereg_mr, struct ib_mr *);

static void *own(struct stage *stage, kunit_action_t *undo, const void *object)
{
	KUNIT_ASSERT_NOT_ERR_OR_NULL(stage->test, object);
	KUNIT_ASSERT_EQ(stage->test, kunit_add_action_or_reset(stage->test, undo, (void *)object), 0);
	return (void *)object;
}

const void *GENERATOR(stage_next_format)
{
	u32 index = 0;

	while (previous && hca_format(index++) != previous)
		;
	if (hca_format(index))
		strscpy(name, hca_format(index)->name, KUNIT_PARAM_DESC_SIZE);
	return hca_format(index);
}

static void add_device(struct stage *stage)
{
	struct softhca_settings settings = {
		.core = { .batching = true, .tid = true },
		.gids = SOFTHCA_USUAL_GIDS,
	};
	struct net_device *netdev = dev_get_by_name(&init_net, "kunit0");
	int err;

	KUNIT_ASSERT_NOT_NULL(stage->test, netdev);
	while (hca_format(settings.core.format) != stage->test->param_value)
		settings.core.format++;
	err = softhca_device_add(&settings, "kunit", netdev);
	rcu_read_lock();
	stage->dev = softhca_device_on(netdev);
	rcu_read_unlock();
	dev_put(netdev);
	KUNIT_ASSERT_EQ(stage->test, err, 0);
	own(stage, remove_device, &stage->dev->ibdev);
}

static void find_path(struct stage *stage)
{
	union ib_gid gid = { .raw = { [10] = 0xff, 0xff, 192, 0, 2, 1 } };
	struct ib_device *ibdev = &stage->dev->ibdev;
	const struct ib_gid_attr *source;

	source = own(stage, put_gid, rdma_find_gid(ibdev, &gid, IB_GID_TYPE_ROCE_UDP_ENCAP, NULL));
	stage->path.type = RDMA_AH_ATTR_TYPE_ROCE;
	rdma_ah_set_port_num(&stage->path, SOFTHCA_PORT);
	rdma_ah_set_grh(&stage->path, &gid, 0, source->index, 64, 0);
}

static void note_event(struct ib_event *event, void *context)
{
	set_bit(event->event, &((struct stage *)context)->events);
}

struct ib_qp *stage_create_qp(struct stage *stage, enum ib_qp_type type, struct ib_cq *cq,
			      struct ib_srq *srq)
{
	struct ib_qp_init_attr wanted = {
		.event_handler = note_event,
		.qp_context = stage,
		.send_cq = cq,
		.recv_cq = cq,
		.srq = srq,
		.cap = { STAGE_DEPTH, STAGE_DEPTH, 2, 2, 64 },
		.sq_sig_type = IB_SIGNAL_REQ_WR,
		.qp_type = type,
	};

	return own(stage, free_qp, ib_create_qp(stage->pd, &wanted));
}

void stage_destroy_qp(struct stage *stage, struct ib_qp *qp)
{
	kunit_release_action(stage->test, free_qp, qp);
}

void stage_connect(struct stage *stage, struct ib_qp *qp, struct ib_qp *peer)
{
	bool rc = qp->qp_type == IB_QPT_RC;
	const int masks[] = {
		[IB_QPS_INIT] = IB_QP_PKEY_INDEX | IB_QP_PORT | (rc ? IB_QP_ACCESS_FLAGS : IB_QP_QKEY),
		[IB_QPS_RTR] = rc ? IB_QP_AV | IB_QP_PATH_MTU | IB_QP_DEST_QPN | IB_QP_RQ_PSN |
				    IB_QP_MAX_DEST_RD_ATOMIC | IB_QP_MIN_RNR_TIMER : 0,
		[IB_QPS_RTS] = IB_QP_SQ_PSN | (rc ? IB_QP_TIMEOUT | IB_QP_RETRY_CNT |
						    IB_QP_RNR_RETRY | IB_QP_MAX_QP_RD_ATOMIC : 0),
	};
	struct ib_qp_attr attr = {
		.path_mtu = IB_MTU_1024,
		.qkey = STAGE_QKEY,
		.dest_qp_num = peer->qp_num,
		.qp_access_flags = IB_ACCESS_REMOTE_READ | IB_ACCESS_REMOTE_WRITE,
		.ah_attr = stage->path,
		.max_rd_atomic = 4,
		.max_dest_rd_atomic = stage->responder_resources,
		.min_rnr_timer = 18,
		.port_num = SOFTHCA_PORT,
		.timeout = 18,
		.retry_cnt = 7,
		.rnr_retry = 7,
	};

	for (attr.qp_state = IB_QPS_INIT; attr.qp_state <= IB_QPS_RTS; attr.qp_state++)
		KUNIT_ASSERT_EQ(stage->test,
				ib_modify_qp(qp, &attr, IB_QP_STATE | masks[attr.qp_state]), 0);
}

struct stage *stage_set_up(struct kunit *test, enum ib_qp_type type)
{
	struct stage *stage = kunit_kzalloc(test, sizeof(*stage), GFP_KERNEL);
	const struct ib_cq_init_attr cq_attr = { .cqe = 8 * STAGE_DEPTH };
	struct ib_device *ibdev;

	KUNIT_ASSERT_NOT_NULL(test, stage);
	stage->test = test;
	stage->responder_resources = 4;
	stage->source = kunit_kmalloc(test, STAGE_BYTES, GFP_KERNEL);
	stage->target = kunit_kzalloc(test, STAGE_BYTES, GFP_KERNEL);
	KUNIT_ASSERT_TRUE(test, stage->source && stage->target);
	get_random_bytes(stage->source, STAGE_BYTES);

	add_device(stage);
	find_path(stage);
	ibdev = &stage->dev->ibdev;
	stage->pd = own(stage, free_pd, ib_alloc_pd(ibdev, 0));
	stage->cq = own(stage, free_cq, ib_create_cq(ibdev, NULL, NULL, NULL, &cq_attr));
	stage->client = stage_create_qp(stage, type, stage->cq, NULL);
	hca_qp_count_into(to_qp(stage->client)->core, stage->client_counters);
	stage->server = stage_create_qp(stage, type, stage->cq, NULL);
	stage_connect(stage, stage->client, stage->server);
	stage_connect(stage, stage->server, stage->client);
	return stage;
}

struct ib_mr *stage_register_target(struct stage *stage, int access)
{
	struct ib_mr *mr = own(stage, free_mr,
			       ib_alloc_mr(stage->pd, IB_MR_TYPE_MEM_REG, STAGE_BYTES / SZ_4K));
	struct ib_reg_wr wr = {
		.wr = { .opcode = IB_WR_REG_MR, .send_flags = IB_SEND_SIGNALED },
		.mr = mr,
		.access = access,
	};
	struct scatterlist list;

	sg_init_one(&list, stage->target, STAGE_BYTES);
	KUNIT_ASSERT_EQ(stage->test, ib_dma_map_sg(mr->device, &list, 1, DMA_BIDIRECTIONAL), 1);
	KUNIT_ASSERT_EQ(stage->test, ib_map_mr_sg(mr, &list, 1, NULL, SZ_4K), 1);
	ib_update_fast_reg_key(mr, ib_inc_rkey(mr->rkey));
	wr.key = mr->rkey;
	stage_post(stage, stage->server, &wr.wr);
	KUNIT_EXPECT_EQ(stage->test, stage_expect(stage, 0, IB_WC_SUCCESS).opcode, IB_WC_REG_MR);
	return mr;
}

struct ib_sge stage_sge(struct stage *stage, u8 *start, u32 length)
{
	return (struct ib_sge){ (uintptr_t)start, length, stage->pd->local_dma_lkey };
}

struct ib_rdma_wr stage_request(u64 id, enum ib_wr_opcode opcode, struct ib_sge *sge)
{
	return (struct ib_rdma_wr){ .wr = { .wr_id = id,
					    .sg_list = sge,
					    .num_sge = !!sge,
					    .opcode = opcode,
					    .send_flags = IB_SEND_SIGNALED } };
}

void stage_post(struct stage *stage, struct ib_qp *qp, const struct ib_send_wr *wr)
{
	KUNIT_ASSERT_EQ(stage->test, ib_post_send(qp, wr, NULL), 0);
}

void stage_receive(struct stage *stage, struct ib_qp *qp, u64 id, u32 length)
{
	struct ib_sge sge = stage_sge(stage, stage->target, length);
	const struct ib_recv_wr wr = { .wr_id = id, .sg_list = &sge, .num_sge = 1 };
	int err = qp->srq ? ib_post_srq_recv(qp->srq, &wr, NULL) : ib_post_recv(qp, &wr, NULL);

	KUNIT_ASSERT_EQ(stage->test, err, 0);
}

struct ib_wc stage_expect(struct stage *stage, u64 id, enum ib_wc_status status)
{
	struct ib_wc wc;

	stage_eventually(stage, ib_poll_cq(stage->cq, 1, &wc) == 1);
	KUNIT_EXPECT_EQ(stage->test, wc.wr_id, id);
	KUNIT_EXPECT_EQ(stage->test, wc.status, status);
	return wc;
}

void stage_move(struct stage *stage, struct ib_qp *qp, enum ib_qp_state state)
{
	struct ib_qp_attr attr = { .qp_state = state };

	KUNIT_ASSERT_EQ(stage->test, ib_modify_qp(qp, &attr, IB_QP_STATE), 0);
}
