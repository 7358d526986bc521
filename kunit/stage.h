/* SPDX-License-Identifier: GPL-2.0 */
/* A real device on the netdev kunit0, with two QPs that a case drives through the kernel's verbs. */
#ifndef SOFTHCA_KUNIT_STAGE_H
#define SOFTHCA_KUNIT_STAGE_H

#include "shim/device.h"
#include "kunit/generator.h"

#define STAGE_DEPTH 7
#define STAGE_BYTES SZ_512K
#define STAGE_QKEY 0x11223344

struct stage {
	struct kunit *test;
	struct softhca_device *dev;
	struct rdma_ah_attr path;
	struct ib_pd *pd;
	struct ib_cq *cq; /* For everything, and polled directly. */
	struct ib_qp *client, *server;
	u8 *source, *target; /* Random bytes, and zeroes. */
	u8 responder_resources; /* Of the QPs that are connected from now on. */
	unsigned long events;
	u64 client_counters[HCA_COUNTERS];
};

/* The case's parameter is a format's description. All that these make is undone when it ends. */
const void *GENERATOR(stage_next_format);
struct stage *stage_set_up(struct kunit *test, enum ib_qp_type type);
struct ib_qp *stage_create_qp(struct stage *stage, enum ib_qp_type type, struct ib_cq *cq,
			      struct ib_srq *srq);
void stage_destroy_qp(struct stage *stage, struct ib_qp *qp);
void stage_connect(struct stage *stage, struct ib_qp *qp, struct ib_qp *peer);
struct ib_mr *stage_register_target(struct stage *stage, int access);

struct ib_sge stage_sge(struct stage *stage, u8 *start, u32 length);
/* A signalled request, with one SGE or none. */
struct ib_rdma_wr stage_request(u64 id, enum ib_wr_opcode opcode, struct ib_sge *sge);
void stage_post(struct stage *stage, struct ib_qp *qp, const struct ib_send_wr *wr);
void stage_receive(struct stage *stage, struct ib_qp *qp, u64 id, u32 length);
/* Waits for the next completion, which must be this one. */
struct ib_wc stage_expect(struct stage *stage, u64 id, enum ib_wc_status status);
void stage_move(struct stage *stage, struct ib_qp *qp, enum ib_qp_state state);

#define stage_eventually(stage, condition)                                   \
	do {                                                                 \
		int tries_ = 5000;                                           \
		while (!(condition) && --tries_)                             \
			usleep_range(1000, 2000);                            \
		KUNIT_ASSERT_TRUE_MSG((stage)->test, tries_, #condition);    \
	} while (0)

#endif
