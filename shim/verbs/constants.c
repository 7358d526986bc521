// SPDX-License-Identifier: GPL-2.0
/*
 * The shim hands most numbers from the kernel's verbs to the core, and back, as they are. This file
 * has the compiler check that both mean the same by them, and produces no code.
 *
 * Each of the core's enums gets a switch without a default, so that a constant which is added there
 * and forgotten here is a warning.
 */
#include "shim/verbs/verbs.h"

#define SAME(ours, kernels) ((ours) + BUILD_BUG_ON_ZERO((int)(ours) != (int)(kernels)))

static void __maybe_unused check_qps(enum hca_qp_type type, enum hca_qp_state state,
				     enum hca_qp_attr_bit attribute)
{
	switch (type) {
	case SAME(HCA_QP_GSI, IB_QPT_GSI):
	case SAME(HCA_QP_RC, IB_QPT_RC):
	case SAME(HCA_QP_UC, IB_QPT_UC):
	case SAME(HCA_QP_UD, IB_QPT_UD):
	case SAME(HCA_QP_XRC_INITIATOR, IB_QPT_XRC_INI):
	case SAME(HCA_QP_XRC_TARGET, IB_QPT_XRC_TGT):
		break;
	}
	switch (state) {
	case SAME(HCA_RESET, IB_QPS_RESET):
	case SAME(HCA_INIT, IB_QPS_INIT):
	case SAME(HCA_RTR, IB_QPS_RTR):
	case SAME(HCA_RTS, IB_QPS_RTS):
	case SAME(HCA_SQD, IB_QPS_SQD):
	case SAME(HCA_SQE, IB_QPS_SQE):
	case SAME(HCA_ERR, IB_QPS_ERR):
		break;
	}
	switch (attribute) {
	case SAME(HCA_ATTR_STATE, IB_QP_STATE):
	case SAME(HCA_ATTR_CURRENT_STATE, IB_QP_CUR_STATE):
	case SAME(HCA_ATTR_EN_SQD_ASYNC_NOTIFY, IB_QP_EN_SQD_ASYNC_NOTIFY):
	case SAME(HCA_ATTR_ACCESS, IB_QP_ACCESS_FLAGS):
	case SAME(HCA_ATTR_PKEY_INDEX, IB_QP_PKEY_INDEX):
	case SAME(HCA_ATTR_PORT, IB_QP_PORT):
	case SAME(HCA_ATTR_QKEY, IB_QP_QKEY):
	case SAME(HCA_ATTR_AV, IB_QP_AV):
	case SAME(HCA_ATTR_PATH_MTU, IB_QP_PATH_MTU):
	case SAME(HCA_ATTR_TIMEOUT, IB_QP_TIMEOUT):
	case SAME(HCA_ATTR_RETRY_CNT, IB_QP_RETRY_CNT):
	case SAME(HCA_ATTR_RNR_RETRY, IB_QP_RNR_RETRY):
	case SAME(HCA_ATTR_RQ_PSN, IB_QP_RQ_PSN):
	case SAME(HCA_ATTR_MAX_QP_RD_ATOMIC, IB_QP_MAX_QP_RD_ATOMIC):
	case SAME(HCA_ATTR_MIN_RNR_TIMER, IB_QP_MIN_RNR_TIMER):
	case SAME(HCA_ATTR_SQ_PSN, IB_QP_SQ_PSN):
	case SAME(HCA_ATTR_MAX_DEST_RD_ATOMIC, IB_QP_MAX_DEST_RD_ATOMIC):
	case SAME(HCA_ATTR_MIGRATION_STATE, IB_QP_PATH_MIG_STATE):
	case SAME(HCA_ATTR_DEST_QPN, IB_QP_DEST_QPN):
		break;
	}
}

static void __maybe_unused check_queues(enum hca_cq_flag flag, enum hca_srq_attr_bit attribute)
{
	switch (flag) {
	case SAME(HCA_CQ_TIMESTAMPS, IB_UVERBS_CQ_FLAGS_TIMESTAMP_COMPLETION):
	case SAME(HCA_CQ_IGNORE_OVERRUN, IB_UVERBS_CQ_FLAGS_IGNORE_OVERRUN):
		break;
	}
	switch (attribute) {
	case SAME(HCA_SRQ_MAX_WR, IB_SRQ_MAX_WR):
	case SAME(HCA_SRQ_LIMIT, IB_SRQ_LIMIT):
		break;
	}
}

static void __maybe_unused check_memory(enum hca_access access, enum hca_reregister_bit change,
					enum hca_advice advice)
{
	switch (access) {
	case SAME(HCA_LOCAL_WRITE, IB_ACCESS_LOCAL_WRITE):
	case SAME(HCA_REMOTE_WRITE, IB_ACCESS_REMOTE_WRITE):
	case SAME(HCA_REMOTE_READ, IB_ACCESS_REMOTE_READ):
	case SAME(HCA_REMOTE_ATOMIC, IB_ACCESS_REMOTE_ATOMIC):
	case SAME(HCA_MAY_BIND, IB_ACCESS_MW_BIND):
	case SAME(HCA_ZERO_BASED, IB_ZERO_BASED):
	case SAME(HCA_ON_DEMAND, IB_ACCESS_ON_DEMAND):
	case SAME(HCA_HUGE_PAGES, IB_ACCESS_HUGETLB):
	case SAME(HCA_FLUSH_GLOBAL, IB_ACCESS_FLUSH_GLOBAL):
	case SAME(HCA_ACCESS_HINTS, IB_ACCESS_OPTIONAL):
		break;
	}
	switch (change) {
	case SAME(HCA_NEW_PAGES, IB_MR_REREG_TRANS):
	case SAME(HCA_NEW_PD, IB_MR_REREG_PD):
	case SAME(HCA_NEW_ACCESS, IB_MR_REREG_ACCESS):
		break;
	}
	switch (advice) {
	case SAME(HCA_PREFETCH, IB_UVERBS_ADVISE_MR_ADVICE_PREFETCH):
	case SAME(HCA_PREFETCH_WRITE, IB_UVERBS_ADVISE_MR_ADVICE_PREFETCH_WRITE):
	case SAME(HCA_PREFETCH_NO_FAULT, IB_UVERBS_ADVISE_MR_ADVICE_PREFETCH_NO_FAULT):
		break;
	}
}

static void __maybe_unused check_requests(enum hca_operation operation, enum hca_send_flag flag)
{
	switch (operation) {
	case SAME(HCA_WRITE, IB_WR_RDMA_WRITE):
	case SAME(HCA_WRITE_IMM, IB_WR_RDMA_WRITE_WITH_IMM):
	case SAME(HCA_SEND, IB_WR_SEND):
	case SAME(HCA_SEND_IMM, IB_WR_SEND_WITH_IMM):
	case SAME(HCA_READ, IB_WR_RDMA_READ):
	case SAME(HCA_COMPARE_SWAP, IB_WR_ATOMIC_CMP_AND_SWP):
	case SAME(HCA_FETCH_ADD, IB_WR_ATOMIC_FETCH_AND_ADD):
	case SAME(HCA_LOCAL_INV, IB_WR_LOCAL_INV):
	case SAME(HCA_SEND_INV, IB_WR_SEND_WITH_INV):
	case SAME(HCA_READ_INV, IB_WR_RDMA_READ_WITH_INV):
	case SAME(HCA_FAST_REG, IB_WR_REG_MR):
	/* Only processes post these, straight into their rings. */
	case HCA_BIND:
	case HCA_FLUSH:
	case HCA_ATOMIC_WRITE:
	case HCA_NOP:
		break;
	}
	switch (flag) {
	case SAME(HCA_FENCE, IB_SEND_FENCE):
	case SAME(HCA_SIGNALLED, IB_SEND_SIGNALED):
	case SAME(HCA_SOLICITED, IB_SEND_SOLICITED):
	case SAME(HCA_INLINE, IB_SEND_INLINE):
		break;
	}
}

/* The kernel's completion flags are not user space's, so cq.c translates them all by name. */
static void __maybe_unused check_completions(enum hca_status status, enum hca_wc_opcode opcode)
{
	switch (status) {
	case SAME(HCA_SUCCESS, IB_WC_SUCCESS):
	case SAME(HCA_LOCAL_LENGTH_ERROR, IB_WC_LOC_LEN_ERR):
	case SAME(HCA_LOCAL_OPERATION_ERROR, IB_WC_LOC_QP_OP_ERR):
	case SAME(HCA_LOCAL_PROTECTION_ERROR, IB_WC_LOC_PROT_ERR):
	case SAME(HCA_FLUSHED, IB_WC_WR_FLUSH_ERR):
	case SAME(HCA_BIND_ERROR, IB_WC_MW_BIND_ERR):
	case SAME(HCA_BAD_RESPONSE, IB_WC_BAD_RESP_ERR):
	case SAME(HCA_LOCAL_ACCESS_ERROR, IB_WC_LOC_ACCESS_ERR):
	case SAME(HCA_REMOTE_INVALID_REQUEST, IB_WC_REM_INV_REQ_ERR):
	case SAME(HCA_REMOTE_ACCESS_ERROR, IB_WC_REM_ACCESS_ERR):
	case SAME(HCA_REMOTE_OPERATION_ERROR, IB_WC_REM_OP_ERR):
	case SAME(HCA_RETRY_EXCEEDED, IB_WC_RETRY_EXC_ERR):
	case SAME(HCA_RNR_RETRY_EXCEEDED, IB_WC_RNR_RETRY_EXC_ERR):
	case SAME(HCA_FATAL_ERROR, IB_WC_FATAL_ERR):
	case SAME(HCA_GENERAL_ERROR, IB_WC_GENERAL_ERR):
		break;
	}
	switch (opcode) {
	case SAME(HCA_WC_SEND, IB_WC_SEND):
	case SAME(HCA_WC_WRITE, IB_WC_RDMA_WRITE):
	case SAME(HCA_WC_READ, IB_WC_RDMA_READ):
	case SAME(HCA_WC_COMPARE_SWAP, IB_WC_COMP_SWAP):
	case SAME(HCA_WC_FETCH_ADD, IB_WC_FETCH_ADD):
	case SAME(HCA_WC_LOCAL_INV, IB_WC_LOCAL_INV):
	case SAME(HCA_WC_RECEIVE, IB_WC_RECV):
	case SAME(HCA_WC_RECEIVE_WRITE_IMM, IB_WC_RECV_RDMA_WITH_IMM):
	/* cq.c translates this. */
	case HCA_WC_FAST_REG:
	/* These complete only into processes' rings. */
	case HCA_WC_BIND:
	case HCA_WC_FLUSH:
	case HCA_WC_ATOMIC_WRITE:
		break;
	}
}

static void __maybe_unused check_events(enum hca_event event)
{
	switch (event) {
	case SAME(HCA_EVENT_CQ_ERROR, IB_EVENT_CQ_ERR):
	case SAME(HCA_EVENT_QP_FATAL, IB_EVENT_QP_FATAL):
	case SAME(HCA_EVENT_QP_REQUEST_ERROR, IB_EVENT_QP_REQ_ERR):
	case SAME(HCA_EVENT_QP_ACCESS_ERROR, IB_EVENT_QP_ACCESS_ERR):
	case SAME(HCA_EVENT_ESTABLISHED, IB_EVENT_COMM_EST):
	case SAME(HCA_EVENT_SQ_DRAINED, IB_EVENT_SQ_DRAINED):
	case SAME(HCA_EVENT_SRQ_ERROR, IB_EVENT_SRQ_ERR):
	case SAME(HCA_EVENT_SRQ_LIMIT, IB_EVENT_SRQ_LIMIT_REACHED):
	case SAME(HCA_EVENT_LAST_WQE, IB_EVENT_QP_LAST_WQE_REACHED):
		break;
	}
}

/* The core has these as plain numbers: the types of windows, and its errors. */
static_assert(IB_MW_TYPE_1 == 1 && IB_MW_TYPE_2 == 2);
static_assert(ENOMEM == 12 && EBUSY == 16 && EINVAL == 22 && EOPNOTSUPP == 95);

/* It reads a consumer's SGEs in place. */
static_assert(sizeof(struct hca_sge) == sizeof(struct ib_sge));
static_assert(offsetof(struct hca_sge, address) == offsetof(struct ib_sge, addr));
static_assert(offsetof(struct hca_sge, length) == offsetof(struct ib_sge, length));
static_assert(offsetof(struct hca_sge, key) == offsetof(struct ib_sge, lkey));
