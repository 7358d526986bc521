// SPDX-License-Identifier: GPL-2.0
/* Tells consumers of completions and events, from work items, so that they hold none of our locks. */
#include "shim/verbs/verbs.h"

#include "shim/exec/exec.h"

static void raise(struct softhca_events *events, enum hca_event event)
{
	set_bit(event, &events->pending);
	queue_work(system_dfl_wq, &events->work);
}

/* Numerical order puts an error before the last-WQE event that follows from it. */
static void deliver(struct softhca_events *events, struct ib_event *event,
		    void (*handler)(struct ib_event *, void *), void *context)
{
	unsigned long pending = xchg(&events->pending, 0);
	unsigned int type;

	if (!handler)
		return;
	for_each_set_bit(type, &pending, BITS_PER_LONG) {
		event->event = type;
		handler(event, context);
	}
}

static void deliver_to_cq(struct work_struct *work)
{
	struct env_cq *cq = container_of(work, struct env_cq, events.work);
	struct ib_event event = { .device = cq->ibcq.device, .element.cq = &cq->ibcq };

	deliver(&cq->events, &event, cq->ibcq.event_handler, cq->ibcq.cq_context);
}

static void deliver_to_srq(struct work_struct *work)
{
	struct env_srq *srq = container_of(work, struct env_srq, events.work);
	struct ib_event event = { .device = srq->ibsrq.device, .element.srq = &srq->ibsrq };

	deliver(&srq->events, &event, srq->ibsrq.event_handler, srq->ibsrq.srq_context);
}

static void deliver_to_qp(struct work_struct *work)
{
	struct softhca_qp *qp = container_of(work, struct softhca_qp, events.work);
	struct ib_event event = { .device = qp->ibqp.device, .element.qp = &qp->ibqp };

	deliver(&qp->events, &event, qp->ibqp.event_handler, qp->ibqp.qp_context);
}

/* Handlers expect an interrupt, on whose return the softirqs that they raise will run. */
void softhca_cq_notify_now(struct env_cq *cq)
{
	spin_lock_bh(&cq->handler_lock);
	if (xchg(&cq->notification_owed, 0))
		cq->ibcq.comp_handler(&cq->ibcq, cq->ibcq.cq_context);
	spin_unlock_bh(&cq->handler_lock);
}

static void notify(struct work_struct *work)
{
	softhca_cq_notify_now(container_of(work, struct env_cq, notification));
}

void softhca_cq_events_init(struct env_cq *cq)
{
	INIT_WORK(&cq->events.work, deliver_to_cq);
	INIT_WORK(&cq->notification, notify);
	spin_lock_init(&cq->handler_lock);
}

void softhca_srq_events_init(struct env_srq *srq)
{
	INIT_WORK(&srq->events.work, deliver_to_srq);
}

void softhca_qp_events_init(struct softhca_qp *qp)
{
	INIT_WORK(&qp->events.work, deliver_to_qp);
}

/* A process's CQ has a context only if it has a completion channel. */
void env_cq_notify(struct env_cq *cq)
{
	if (!cq->ibcq.comp_handler || (cq->ibcq.uobject && !cq->ibcq.cq_context))
		return;
	WRITE_ONCE(cq->notification_owed, 1);
	queue_work(softhca_wq[WQ_OF_SOFTIRQS], &cq->notification);
}

void env_cq_event(struct env_cq *cq, enum hca_event event)
{
	raise(&cq->events, event);
}

void env_srq_event(struct env_srq *srq, enum hca_event event)
{
	raise(&srq->events, event);
}

void env_qp_event(struct env_qp *gate, enum hca_event event)
{
	raise(&gate->qp->events, event);
}
