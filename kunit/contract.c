// SPDX-License-Identifier: GPL-2.0
/* What the kernel's consumers take for granted, because the in-tree drivers do it. */
#include "kunit/stage.h"

#include <linux/delay.h>

#define UNKNOWN_INDEX 0x10000 /* Flips a key to one that does not exist. */

KUNIT_DEFINE_ACTION_WRAPPER(free_cq, ib_destroy_cq, struct ib_cq *);
KUNIT_DEFINE_ACTION_WRAPPER(free_srq, ib_destroy_srq, struct ib_srq *);

/* RDS sets `bad_wr` beforehand, and calls BUG() if it has changed. */
static void a_successful_post_leaves_bad_wr_alone(struct kunit *test)
{
	struct stage *stage = stage_set_up(test, IB_QPT_RC);
	const struct ib_recv_wr receive = { .wr_id = 1 }, *bad_receive = &receive;
	struct ib_rdma_wr send = stage_request(2, IB_WR_SEND, NULL);
	struct ib_srq_init_attr wanted = { .attr = { 4, 1 } };
	const struct ib_send_wr *bad_send = &send.wr;
	struct ib_srq *srq;

	KUNIT_EXPECT_EQ(test, ib_post_recv(stage->server, &receive, &bad_receive), 0);
	KUNIT_EXPECT_PTR_EQ(test, bad_receive, &receive);
	KUNIT_EXPECT_EQ(test, ib_post_send(stage->client, &send.wr, &bad_send), 0);
	KUNIT_EXPECT_TRUE(test, bad_send == &send.wr);
	if (!stage->dev->ibdev.attrs.max_srq)
		return;

	srq = ib_create_srq(stage->pd, &wanted);
	KUNIT_ASSERT_NOT_ERR_OR_NULL(test, srq);
	KUNIT_ASSERT_EQ(test, kunit_add_action_or_reset(test, free_srq, srq), 0);
	KUNIT_EXPECT_EQ(test, ib_post_srq_recv(srq, &receive, &bad_receive), 0);
	KUNIT_EXPECT_PTR_EQ(test, bad_receive, &receive);
}

/* NVMe, NFS, iSER and RTRS skip their own invalidation when they see the flag. */
static void a_receive_flags_what_came_with_it(struct kunit *test)
{
	struct stage *stage = stage_set_up(test, IB_QPT_RC);
	struct ib_mr *mr = stage_register_target(stage, IB_ACCESS_REMOTE_READ);
	struct ib_rdma_wr send = stage_request(2, IB_WR_SEND_WITH_INV, NULL);
	struct ib_rdma_wr write = stage_request(2, IB_WR_RDMA_WRITE_WITH_IMM, NULL);
	struct ib_wc wc;

	send.wr.ex.invalidate_rkey = mr->rkey;
	stage_receive(stage, stage->server, 1, 0);
	stage_post(stage, stage->client, &send.wr);
	KUNIT_EXPECT_EQ(test, stage_expect(stage, 1, IB_WC_SUCCESS).wc_flags, IB_WC_WITH_INVALIDATE);
	KUNIT_EXPECT_EQ(test, stage_expect(stage, 2, IB_WC_SUCCESS).wc_flags, 0);

	write.wr.ex.imm_data = cpu_to_be32(0x01020304);
	stage_receive(stage, stage->server, 1, 0);
	stage_post(stage, stage->client, &write.wr);
	wc = stage_expect(stage, 1, IB_WC_SUCCESS);
	KUNIT_EXPECT_EQ(test, wc.wc_flags, IB_WC_WITH_IMM);
	KUNIT_EXPECT_EQ(test, wc.opcode, IB_WC_RECV_RDMA_WITH_IMM);
	KUNIT_EXPECT_EQ(test, be32_to_cpu(wc.ex.imm_data), 0x01020304);
}

static void the_inline_flag_is_ignored_where_no_data_is_sent(struct kunit *test)
{
	struct stage *stage = stage_set_up(test, IB_QPT_RC);
	struct ib_mr *mr = stage_register_target(stage, IB_ACCESS_REMOTE_READ);
	struct ib_sge sge = stage_sge(stage, stage->source, SZ_4K);
	struct ib_rdma_wr read = stage_request(1, IB_WR_RDMA_READ, &sge);
	struct ib_rdma_wr invalidate = stage_request(2, IB_WR_LOCAL_INV, NULL);

	read.wr.send_flags |= IB_SEND_INLINE;
	read.remote_addr = mr->iova;
	read.rkey = mr->rkey;
	stage_post(stage, stage->client, &read.wr);
	stage_expect(stage, 1, IB_WC_SUCCESS);
	KUNIT_EXPECT_NULL(test, memchr_inv(stage->source, 0, SZ_4K));

	invalidate.wr.send_flags |= IB_SEND_INLINE;
	invalidate.wr.ex.invalidate_rkey = mr->rkey;
	stage_post(stage, stage->server, &invalidate.wr);
	KUNIT_EXPECT_EQ(test, stage_expect(stage, 2, IB_WC_SUCCESS).opcode, IB_WC_LOCAL_INV);
}

static void invalidating_an_unknown_key_fails_the_receive(struct kunit *test)
{
	struct stage *stage = stage_set_up(test, IB_QPT_RC);
	struct ib_rdma_wr send = stage_request(2, IB_WR_SEND_WITH_INV, NULL);

	send.wr.ex.invalidate_rkey = stage->pd->local_dma_lkey ^ UNKNOWN_INDEX;
	stage_receive(stage, stage->server, 1, 0);
	stage_post(stage, stage->client, &send.wr);
	stage_expect(stage, 1, IB_WC_REM_INV_REQ_ERR);
	stage_expect(stage, 2, IB_WC_REM_ACCESS_ERR);
}

static void a_responder_without_resources_refuses_a_read(struct kunit *test)
{
	struct stage *stage = stage_set_up(test, IB_QPT_RC);
	struct ib_rdma_wr read = stage_request(1, IB_WR_RDMA_READ, NULL);
	struct ib_qp *requester = stage_create_qp(stage, IB_QPT_RC, stage->cq, NULL);
	struct ib_qp *responder = stage_create_qp(stage, IB_QPT_RC, stage->cq, NULL);

	stage_connect(stage, requester, responder);
	stage->responder_resources = 0;
	stage_connect(stage, responder, requester);
	stage_post(stage, requester, &read.wr);
	stage_expect(stage, 1, IB_WC_REM_INV_REQ_ERR);
}

struct slow_handler {
	bool entered, left;
};

static void handle_slowly(struct ib_cq *cq, void *context)
{
	struct slow_handler *handler = context;

	WRITE_ONCE(handler->entered, true);
	mdelay(200);
	WRITE_ONCE(handler->left, true);
}

/* ib_free_cq() cancels its polling before it tells the driver, and a late handler would restart it. */
static void no_completion_handler_outlasts_the_last_qp(struct kunit *test)
{
	struct slow_handler *handler = kunit_kzalloc(test, sizeof(*handler), GFP_KERNEL);
	const struct ib_cq_init_attr attr = { .cqe = 2 * STAGE_DEPTH };
	struct stage *stage = stage_set_up(test, IB_QPT_RC);
	struct ib_rdma_wr write = stage_request(1, IB_WR_RDMA_WRITE, NULL);
	struct ib_cq *cq;
	struct ib_qp *qp;

	KUNIT_ASSERT_NOT_NULL(test, handler);
	cq = ib_create_cq(&stage->dev->ibdev, handle_slowly, NULL, handler, &attr);
	KUNIT_ASSERT_NOT_ERR_OR_NULL(test, cq);
	KUNIT_ASSERT_EQ(test, kunit_add_action_or_reset(test, free_cq, cq), 0);
	qp = stage_create_qp(stage, IB_QPT_RC, cq, NULL);
	stage_connect(stage, qp, qp);
	ib_req_notify_cq(cq, IB_CQ_NEXT_COMP);
	stage_post(stage, qp, &write.wr);

	/* Sleeping would leave this thread's timer on a CPU that the handler may be keeping busy. */
	while (!READ_ONCE(handler->entered))
		cond_resched();
	stage_destroy_qp(stage, qp);
	KUNIT_EXPECT_TRUE(test, READ_ONCE(handler->left));
}

static struct kunit_case cases[] = {
	KUNIT_CASE_PARAM(a_successful_post_leaves_bad_wr_alone, stage_next_format),
	KUNIT_CASE_PARAM(a_receive_flags_what_came_with_it, stage_next_format),
	KUNIT_CASE_PARAM(the_inline_flag_is_ignored_where_no_data_is_sent, stage_next_format),
	KUNIT_CASE_PARAM(invalidating_an_unknown_key_fails_the_receive, stage_next_format),
	KUNIT_CASE_PARAM(a_responder_without_resources_refuses_a_read, stage_next_format),
	KUNIT_CASE_PARAM(no_completion_handler_outlasts_the_last_qp, stage_next_format),
	{}
};

static struct kunit_suite suite = { .name = "softhca_contract", .test_cases = cases };
kunit_test_suite(suite);
