// SPDX-License-Identifier: GPL-2.0
/* A kernel consumer's verbs, through the shim, the core, the network stack and each host half. */
#include "kunit/stage.h"

#define ALL_RIGHTS (IB_ACCESS_LOCAL_WRITE | IB_ACCESS_REMOTE_READ | IB_ACCESS_REMOTE_WRITE)

KUNIT_DEFINE_ACTION_WRAPPER(free_cq, ib_free_cq, struct ib_cq *);
KUNIT_DEFINE_ACTION_WRAPPER(free_srq, ib_destroy_srq, struct ib_srq *);

static void a_registered_region_is_written_read_and_invalidated(struct kunit *test)
{
	struct stage *stage = stage_set_up(test, IB_QPT_RC);
	struct ib_mr *mr = stage_register_target(stage, ALL_RIGHTS);
	struct ib_sge sge = stage_sge(stage, stage->source, STAGE_BYTES);
	struct ib_rdma_wr wr = stage_request(1, IB_WR_RDMA_WRITE, &sge);
	struct ib_rdma_wr send = stage_request(3, IB_WR_SEND_WITH_INV, NULL);
	struct ib_wc wc;

	wr.remote_addr = mr->iova;
	wr.rkey = mr->rkey;
	stage_post(stage, stage->client, &wr.wr);
	stage_expect(stage, 1, IB_WC_SUCCESS);
	KUNIT_EXPECT_FALSE(test, memcmp(stage->source, stage->target, STAGE_BYTES));

	memset(stage->source, 0, STAGE_BYTES);
	wr.wr.opcode = IB_WR_RDMA_READ;
	stage_post(stage, stage->client, &wr.wr);
	KUNIT_EXPECT_EQ(test, stage_expect(stage, 1, IB_WC_SUCCESS).byte_len, STAGE_BYTES);
	KUNIT_EXPECT_FALSE(test, memcmp(stage->source, stage->target, STAGE_BYTES));

	send.wr.ex.invalidate_rkey = mr->rkey;
	stage_receive(stage, stage->server, 2, 0);
	stage_post(stage, stage->client, &send.wr);
	wc = stage_expect(stage, 2, IB_WC_SUCCESS);
	KUNIT_EXPECT_TRUE(test, wc.qp == stage->server && wc.ex.invalidate_rkey == mr->rkey);
	stage_expect(stage, 3, IB_WC_SUCCESS);

	stage_post(stage, stage->client, &wr.wr);
	stage_expect(stage, 1, IB_WC_REM_ACCESS_ERR);
	stage_eventually(stage, test_bit(IB_EVENT_QP_ACCESS_ERR, &stage->events));
}

/* The management layer posts with interrupts off. */
static void a_datagram_can_be_posted_with_interrupts_off(struct kunit *test)
{
	struct stage *stage = stage_set_up(test, IB_QPT_UD);
	struct ib_sge sge = stage_sge(stage, stage->source, 60);
	struct ib_ud_wr wr = { .wr = stage_request(1, IB_WR_SEND, &sge).wr,
			       .remote_qpn = stage->server->qp_num,
			       .remote_qkey = STAGE_QKEY };
	struct ib_wc wc;
	int err;

	wr.wr.send_flags |= IB_SEND_INLINE;
	wr.ah = rdma_create_ah(stage->pd, &stage->path, 0);
	KUNIT_ASSERT_NOT_ERR_OR_NULL(test, wr.ah);
	stage_receive(stage, stage->server, 2, 100);
	local_irq_disable();
	err = ib_post_send(stage->client, &wr.wr, NULL);
	local_irq_enable();
	KUNIT_EXPECT_EQ(test, err, 0);

	stage_expect(stage, 1, IB_WC_SUCCESS);
	wc = stage_expect(stage, 2, IB_WC_SUCCESS);
	rdma_destroy_ah(wr.ah, 0);
	KUNIT_EXPECT_EQ(test, wc.src_qp, stage->client->qp_num);
	KUNIT_EXPECT_EQ(test, wc.network_hdr_type, RDMA_NETWORK_IPV4);
	KUNIT_EXPECT_MEMEQ(test, stage->target + sizeof(struct ib_grh), stage->source, 60);
}

static void a_chain_rings_once_and_stops_at_its_first_bad_request(struct kunit *test)
{
	struct stage *stage = stage_set_up(test, IB_QPT_RC);
	struct ib_rdma_wr *chain = kunit_kcalloc(test, STAGE_DEPTH + 1, sizeof(*chain), GFP_KERNEL);
	const struct ib_send_wr *bad;
	struct hca_qp_report report;
	u64 batches;
	int i;

	KUNIT_ASSERT_NOT_NULL(test, chain);
	for (i = 0; i <= STAGE_DEPTH; i++) {
		chain[i] = stage_request(i, IB_WR_RDMA_WRITE, NULL);
		chain[i].wr.next = i < STAGE_DEPTH ? &chain[i + 1].wr : NULL;
	}
	stage_eventually(stage, (hca_qp_report(to_qp(stage->client)->core, &report),
				 !strcmp(report.tid, "agreed")));
	batches = stage->client_counters[hca_tx_batches];
	KUNIT_EXPECT_EQ(test, ib_post_send(stage->client, &chain[0].wr, &bad), -ENOMEM);
	KUNIT_EXPECT_TRUE(test, bad == &chain[STAGE_DEPTH].wr);
	for (i = 0; i < STAGE_DEPTH; i++)
		stage_expect(stage, i, IB_WC_SUCCESS);
	KUNIT_EXPECT_EQ(test, stage->client_counters[hca_tx_batches], batches + 1);

	chain[1].wr.opcode = IB_WR_LSO;
	KUNIT_EXPECT_EQ(test, ib_post_send(stage->client, &chain[0].wr, &bad), -EINVAL);
	KUNIT_EXPECT_TRUE(test, bad == &chain[1].wr);
	stage_expect(stage, 0, IB_WC_SUCCESS);
}

static void a_flush_covers_all_work_and_later_posts(struct kunit *test)
{
	struct stage *stage = stage_set_up(test, IB_QPT_RC);
	struct ib_rdma_wr wr;
	u64 id, batches;

	for (id = 1; id <= 3; id++) {
		wr = stage_request(id, IB_WR_SEND, NULL);
		wr.wr.send_flags = 0;
		stage_post(stage, stage->client, &wr.wr);
		stage_receive(stage, stage->client, 3 + id, 0);
	}
	stage_move(stage, stage->client, IB_QPS_ERR);
	for (id = 1; id <= 6; id++)
		stage_expect(stage, id, IB_WC_WR_FLUSH_ERR);

	batches = stage->client_counters[hca_tx_batches];
	stage_post(stage, stage->client, &wr.wr);
	stage_expect(stage, 3, IB_WC_WR_FLUSH_ERR);
	stage_receive(stage, stage->client, 7, 0);
	stage_expect(stage, 7, IB_WC_WR_FLUSH_ERR);
	KUNIT_EXPECT_EQ(test, stage->client_counters[hca_tx_batches], batches);
}

struct counted_cqe {
	struct ib_cqe cqe;
	int flushes;
};

static void count_flush(struct ib_cq *cq, struct ib_wc *wc)
{
	container_of(wc->wr_cqe, struct counted_cqe, cqe)->flushes += wc->status == IB_WC_WR_FLUSH_ERR;
}

static void draining_returns_after_the_last_completion(struct kunit *test)
{
	struct stage *stage = stage_set_up(test, IB_QPT_RC);
	struct ib_cq *cq = ib_alloc_cq(&stage->dev->ibdev, NULL, 16, 0, IB_POLL_SOFTIRQ);
	struct counted_cqe counted = { .cqe.done = count_flush };
	struct ib_rdma_wr wr = stage_request((uintptr_t)&counted.cqe, IB_WR_SEND, NULL);
	struct ib_qp *qp;

	KUNIT_ASSERT_NOT_ERR_OR_NULL(test, cq);
	KUNIT_ASSERT_EQ(test, kunit_add_action_or_reset(test, free_cq, cq), 0);
	qp = stage_create_qp(stage, IB_QPT_RC, cq, NULL);
	stage_connect(stage, qp, qp);
	stage_post(stage, qp, &wr.wr);
	stage_post(stage, qp, &wr.wr);
	ib_drain_qp(qp);
	KUNIT_EXPECT_EQ(test, counted.flushes, 2);
}

static void note_srq_event(struct ib_event *event, void *context)
{
	set_bit(event->event, context);
}

static void an_srq_reports_its_limit_or_is_refused(struct kunit *test)
{
	struct stage *stage = stage_set_up(test, IB_QPT_RC);
	struct ib_srq_init_attr wanted = { note_srq_event, &stage->events, { 4, 1, 1 } };
	struct ib_srq *srq = ib_create_srq(stage->pd, &wanted);
	struct ib_rdma_wr wr = stage_request(2, IB_WR_SEND, NULL);
	struct ib_srq_attr limit = { .srq_limit = 1 };
	struct ib_qp *qp;

	if (!stage->dev->ibdev.attrs.max_srq) {
		KUNIT_EXPECT_EQ(test, PTR_ERR(srq), -EOPNOTSUPP);
		return;
	}
	KUNIT_ASSERT_NOT_ERR_OR_NULL(test, srq);
	KUNIT_ASSERT_EQ(test, kunit_add_action_or_reset(test, free_srq, srq), 0);
	qp = stage_create_qp(stage, IB_QPT_RC, stage->cq, srq);
	stage_connect(stage, qp, qp);
	stage_receive(stage, qp, 1, 0);
	KUNIT_ASSERT_EQ(test, ib_modify_srq(srq, &limit, IB_SRQ_LIMIT), 0);
	stage_post(stage, qp, &wr.wr);
	stage_expect(stage, 1, IB_WC_SUCCESS);
	stage_eventually(stage, test_bit(IB_EVENT_SRQ_LIMIT_REACHED, &stage->events));
	stage_move(stage, qp, IB_QPS_ERR);
	stage_eventually(stage, test_bit(IB_EVENT_QP_LAST_WQE_REACHED, &stage->events));
}

static struct kunit_case cases[] = {
	KUNIT_CASE_PARAM(a_registered_region_is_written_read_and_invalidated, stage_next_format),
	KUNIT_CASE_PARAM(a_datagram_can_be_posted_with_interrupts_off, stage_next_format),
	KUNIT_CASE_PARAM(a_chain_rings_once_and_stops_at_its_first_bad_request, stage_next_format),
	KUNIT_CASE_PARAM(a_flush_covers_all_work_and_later_posts, stage_next_format),
	KUNIT_CASE_PARAM(draining_returns_after_the_last_completion, stage_next_format),
	KUNIT_CASE_PARAM(an_srq_reports_its_limit_or_is_refused, stage_next_format),
	{}
};

static struct kunit_suite suite = { .name = "softhca_verbs", .test_cases = cases };
kunit_test_suite(suite);
