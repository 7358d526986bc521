/* SPDX-License-Identifier: GPL-2.0 */
/* The tracepoints. docs/observability.md describes them. */
#undef TRACE_SYSTEM
#define TRACE_SYSTEM softhca

#if !defined(SOFTHCA_TRACE_H) || defined(TRACE_HEADER_MULTI_READ)
#define SOFTHCA_TRACE_H

#include <linux/tracepoint.h>

#define QP_ASSIGN(qp)                                                                        \
	do {                                                                                 \
		strscpy(__entry->device, (qp)->device->name, sizeof(__entry->device)); \
		__entry->qpn = (qp)->qp_num;                                                 \
	} while (0)

#define show_state(state)                                                              \
	__print_symbolic(state, { 0, "RESET" }, { 1, "INIT" }, { 2, "RTR" }, { 3, "RTS" }, \
			 { 4, "SQD" }, { 5, "SQE" }, { 6, "ERR" })

TRACE_EVENT(softhca_post,
	    TP_PROTO(const struct ib_qp *qp, const struct hca_work *work, u32 length),
	    TP_ARGS(qp, work, length),
	    TP_STRUCT__entry(__array(char, device, 16) __field(u32, qpn)
			     __field(u32, length) __field(u8, opcode) __field(u8, flags)),
	    TP_fast_assign(QP_ASSIGN(qp);
			   __entry->length = length;
			   __entry->opcode = work->operation;
			   __entry->flags = work->flags;),
	    TP_printk("%s qpn=%u opcode=%u flags=%#x length=%u", __entry->device, __entry->qpn,
		      __entry->opcode, __entry->flags, __entry->length));

DECLARE_EVENT_CLASS(softhca_packet,
		    TP_PROTO(const struct ib_qp *qp, u8 opcode, u32 psn, u32 bytes),
		    TP_ARGS(qp, opcode, psn, bytes),
		    TP_STRUCT__entry(__array(char, device, 16) __field(u32, qpn)
				     __field(u32, psn) __field(u32, bytes)
				     __field(u8, opcode)),
		    TP_fast_assign(QP_ASSIGN(qp);
				   __entry->psn = psn;
				   __entry->bytes = bytes;
				   __entry->opcode = opcode;),
		    TP_printk("%s qpn=%u opcode=0x%02x psn=%u bytes=%u", __entry->device,
			      __entry->qpn, __entry->opcode, __entry->psn, __entry->bytes));

DEFINE_EVENT(softhca_packet, softhca_packet_out,
	     TP_PROTO(const struct ib_qp *qp, u8 opcode, u32 psn, u32 bytes),
	     TP_ARGS(qp, opcode, psn, bytes));

DEFINE_EVENT(softhca_packet, softhca_packet_in,
	     TP_PROTO(const struct ib_qp *qp, u8 opcode, u32 psn, u32 bytes),
	     TP_ARGS(qp, opcode, psn, bytes));

TRACE_EVENT(softhca_retry,
	    TP_PROTO(const struct ib_qp *qp, const char *cause, u32 psn),
	    TP_ARGS(qp, cause, psn),
	    TP_STRUCT__entry(__array(char, device, 16) __field(u32, qpn)
			     __field(u32, psn) __array(char, cause, 24)),
	    TP_fast_assign(QP_ASSIGN(qp);
			   __entry->psn = psn;
			   strscpy(__entry->cause, cause, sizeof(__entry->cause));),
	    TP_printk("%s qpn=%u psn=%u cause=%s", __entry->device, __entry->qpn, __entry->psn,
		      __entry->cause));

TRACE_EVENT(softhca_completion,
	    TP_PROTO(const struct ib_qp *qp, const struct hca_wc *wc),
	    TP_ARGS(qp, wc),
	    TP_STRUCT__entry(__array(char, device, 16) __field(u32, qpn)
			     __field(u32, length) __field(u8, opcode) __field(u8, status)),
	    TP_fast_assign(QP_ASSIGN(qp);
			   __entry->length = wc->length;
			   __entry->opcode = wc->opcode;
			   __entry->status = wc->status;),
	    TP_printk("%s qpn=%u opcode=%u status=%u length=%u", __entry->device, __entry->qpn,
		      __entry->opcode, __entry->status, __entry->length));

TRACE_EVENT(softhca_state,
	    TP_PROTO(const struct ib_qp *qp, u8 from, u8 to, const char *cause),
	    TP_ARGS(qp, from, to, cause),
	    TP_STRUCT__entry(__array(char, device, 16) __field(u32, qpn)
			     __field(u8, from) __field(u8, to) __array(char, cause, 64)),
	    TP_fast_assign(QP_ASSIGN(qp);
			   __entry->from = from;
			   __entry->to = to;
			   strscpy(__entry->cause, cause, sizeof(__entry->cause));),
	    TP_printk("%s qpn=%u %s -> %s cause=%s", __entry->device, __entry->qpn,
		      show_state(__entry->from), show_state(__entry->to), __entry->cause));

#endif

#undef TRACE_INCLUDE_PATH
#define TRACE_INCLUDE_PATH shim/exec
#undef TRACE_INCLUDE_FILE
#define TRACE_INCLUDE_FILE trace
#include <trace/define_trace.h>
