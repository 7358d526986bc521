// SPDX-License-Identifier: GPL-2.0
/* Passes the core's trace calls to the tracepoints. */
#include "shim/exec/gate.h"

#define CREATE_TRACE_POINTS
#include "shim/exec/trace.h"

bool softhca_tracing(void)
{
	return trace_softhca_post_enabled() || trace_softhca_packet_out_enabled() ||
	       trace_softhca_packet_in_enabled() || trace_softhca_retry_enabled() ||
	       trace_softhca_completion_enabled();
}

void env_trace_post(struct env_qp *gate, const struct hca_work *work, u32 length)
{
	trace_softhca_post(&gate->qp->ibqp, work, length);
}

void env_trace_packet(struct env_qp *gate, enum env_direction direction, u8 opcode, u32 psn,
		      u32 bytes)
{
	if (direction == ENV_OUTBOUND)
		trace_softhca_packet_out(&gate->qp->ibqp, opcode, psn, bytes);
	else
		trace_softhca_packet_in(&gate->qp->ibqp, opcode, psn, bytes);
}

void env_trace_retry(struct env_qp *gate, const char *cause, u32 psn)
{
	trace_softhca_retry(&gate->qp->ibqp, cause, psn);
}

void env_trace_completion(struct env_qp *gate, const struct hca_wc *completion)
{
	trace_softhca_completion(&gate->qp->ibqp, completion);
}

void env_trace_state(struct env_qp *gate, enum hca_qp_state from, enum hca_qp_state to,
		     const char *cause)
{
	trace_softhca_state(&gate->qp->ibqp, from, to, cause);
}
