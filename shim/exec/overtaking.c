// SPDX-License-Identifier: GPL-2.0
/*
 * Keeps a QP's trains in order when the QP moves between CPUs.
 *
 * A virtual netdev leaves a train in the sending CPU's receive backlog. The next one, sent from
 * another CPU, could be received first, and RC would take that for a loss. So a QP that has moved
 * sends no data until its last train has left that backlog.
 */
#include "shim/exec/gate.h"

/* Receive flow steering keeps these counts, for the same purpose. */
#ifdef CONFIG_RPS
void softhca_note_train(struct softhca_last_train *last)
{
	/* A QP that is held back still answers its peer. That must not end its wait. */
	if (softhca_would_overtake(last))
		return;
	last->cpu = smp_processor_id();
	last->position = READ_ONCE(this_cpu_ptr(&softnet_data)->input_queue_tail);
	last->may_be_queued = true;
}

bool softhca_would_overtake(struct softhca_last_train *last)
{
	struct softnet_data *queue = per_cpu_ptr(&softnet_data, last->cpu);
	unsigned int head;

	if (!last->may_be_queued || last->cpu == smp_processor_id())
		return false;
	/* The counts wrap, and an idle QP's position may be any number of laps old. */
	head = READ_ONCE(queue->input_queue_head);
	last->may_be_queued = cpu_online(last->cpu) &&
			      last->position - head - 1 < READ_ONCE(queue->input_queue_tail) - head;
	return last->may_be_queued;
}
#else
void softhca_note_train(struct softhca_last_train *last)
{
}

bool softhca_would_overtake(struct softhca_last_train *last)
{
	return false;
}
#endif
