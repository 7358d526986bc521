// SPDX-License-Identifier: GPL-2.0
/* Messages over an RC QP of whichever device has the address. It connects by rdma_cm, as iWARP must. */
#include <linux/delay.h>
#include <rdma/rdma_cm.h>

#include "pump.h"

#define TIMEOUT_MS 5000
#define READS_IN_FLIGHT 16
#define POLL_BATCH 16

struct end {
	struct rdma_cm_id *id;
	struct completion changed;
	enum rdma_cm_event_type event;
	struct ib_pd *pd;
	struct ib_cq *sends, *receives;
	struct ib_mr *mr;
	struct ib_sge sge;
	u64 posted, completed;
};

static const struct pump_job *job;
static enum ib_wr_opcode opcode;
static struct rdma_cm_id *listener;
static struct end ends[SIDES];

static int on_event(struct rdma_cm_id *id, struct rdma_cm_event *event)
{
	struct end *end = id->context;

	if (event->event == RDMA_CM_EVENT_CONNECT_REQUEST)
		end->id = id;
	end->event = event->event;
	complete(&end->changed);
	return 0;
}

static int await(struct end *end, enum rdma_cm_event_type event)
{
	if (!wait_for_completion_timeout(&end->changed, msecs_to_jiffies(TIMEOUT_MS)))
		return -ETIMEDOUT;
	return end->event == event ? 0 : -ECONNREFUSED;
}

/* Stores what a call has made, unless that is an error. */
#define KEEP(place, call)                        \
	({                                       \
		void *made = (call);             \
		(place) = IS_ERR(made) ? NULL : made; \
		PTR_ERR_OR_ZERO(made);           \
	})

static int receive(struct end *end)
{
	const struct ib_recv_wr wr = { .sg_list = &end->sge, .num_sge = 1 };

	return ib_post_recv(end->id->qp, &wr, NULL);
}

/* Returns how many completions there were. */
static int poll(struct ib_cq *cq)
{
	static struct ib_wc wcs[POLL_BATCH];
	int i, count = ib_poll_cq(cq, POLL_BATCH, wcs);

	for (i = 0; i < count; i++)
		if (wcs[i].status || (wcs[i].opcode == IB_WC_RECV && wcs[i].byte_len != job->bytes))
			return -EIO;
	return count;
}

static int create_qp(enum pump_side side)
{
	const struct ib_cq_init_attr size = { .cqe = 2 * job->depth + 1 };
	struct end *end = &ends[side];
	struct ib_device *device = end->id->device;
	struct ib_qp_init_attr wanted = {
		.cap = { job->depth + 1, 2 * job->depth, 1, 1 },
		.sq_sig_type = IB_SIGNAL_REQ_WR,
		.qp_type = IB_QPT_RC,
	};
	int i, err;

	err = KEEP(end->pd, ib_alloc_pd(device, 0)) ?:
		KEEP(end->sends, ib_create_cq(device, NULL, NULL, NULL, &size)) ?:
		KEEP(end->receives, ib_create_cq(device, NULL, NULL, NULL, &size));
	if (err)
		return err;
	wanted.send_cq = end->sends;
	wanted.recv_cq = end->receives;
	end->sge = (struct ib_sge){ (uintptr_t)job->buffer[side], job->bytes,
				    end->pd->local_dma_lkey };
	err = rdma_create_qp(end->id, end->pd, &wanted);
	for (i = 0; i < 2 * job->depth && !err; i++)
		err = receive(end);
	return err;
}

static int register_buffer(enum pump_side side)
{
	struct end *end = &ends[side];
	struct ib_reg_wr wr = {
		.wr = { .opcode = IB_WR_REG_MR, .send_flags = IB_SEND_SIGNALED },
		.access = IB_ACCESS_LOCAL_WRITE | IB_ACCESS_REMOTE_WRITE | IB_ACCESS_REMOTE_READ,
	};
	struct scatterlist piece;
	int err = KEEP(end->mr, ib_alloc_mr(end->pd, IB_MR_TYPE_MEM_REG, PFN_UP(job->bytes)));

	if (err)
		return err;
	sg_init_one(&piece, job->buffer[side], job->bytes);
	if (ib_dma_map_sg(end->id->device, &piece, 1, DMA_BIDIRECTIONAL) != 1 ||
	    ib_map_mr_sg(end->mr, &piece, 1, NULL, PAGE_SIZE) != 1)
		return -EINVAL;
	wr.mr = end->mr;
	wr.key = end->mr->rkey;
	err = ib_post_send(end->id->qp, &wr.wr, NULL);
	msleep(100);
	end->sge.lkey = end->mr->lkey;
	return err ?: poll(end->sends) == 1 ? 0 : -EIO;
}

static int open_rdma(const struct pump_job *wanted)
{
	struct rdma_conn_param terms = {
		.responder_resources = READS_IN_FLIGHT,
		.initiator_depth = READS_IN_FLIGHT,
		.retry_count = 7,
		.rnr_retry_count = 7,
	};
	struct sockaddr *from = (struct sockaddr *)&wanted->address[CLIENT];
	struct sockaddr *to = (struct sockaddr *)&wanted->address[SERVER];
	struct end *client = &ends[CLIENT], *server = &ends[SERVER];

	job = wanted;
	opcode = !strcmp(job->verb, "send") ? IB_WR_SEND :
		 !strcmp(job->verb, "read") ? IB_WR_RDMA_READ : IB_WR_RDMA_WRITE;
	init_completion(&client->changed);
	init_completion(&server->changed);
	return KEEP(listener, rdma_create_id(&init_net, on_event, server, RDMA_PS_TCP, IB_QPT_RC)) ?:
		KEEP(client->id, rdma_create_id(&init_net, on_event, client, RDMA_PS_TCP, IB_QPT_RC)) ?:
		rdma_bind_addr(listener, to) ?: rdma_listen(listener, 1) ?:
		rdma_resolve_addr(client->id, from, to, TIMEOUT_MS) ?:
		await(client, RDMA_CM_EVENT_ADDR_RESOLVED) ?:
		rdma_resolve_route(client->id, TIMEOUT_MS) ?:
		await(client, RDMA_CM_EVENT_ROUTE_RESOLVED) ?:
		create_qp(CLIENT) ?: rdma_connect(client->id, &terms) ?:
		await(server, RDMA_CM_EVENT_CONNECT_REQUEST) ?:
		create_qp(SERVER) ?: rdma_accept(server->id, &terms) ?:
		await(client, RDMA_CM_EVENT_ESTABLISHED) ?: await(server, RDMA_CM_EVENT_ESTABLISHED) ?:
		register_buffer(CLIENT) ?: register_buffer(SERVER);
}

/* Returns how many more requests are known to have completed. */
static int collect(struct end *end)
{
	int count = poll(end->sends);

	if (count <= 0)
		return count;
	end->completed += count * job->signal_every;
	return count * job->signal_every;
}

static int start(enum pump_side from)
{
	struct end *end = &ends[from];
	const struct ib_rdma_wr wr = {
		.wr = { .sg_list = &end->sge, .num_sge = 1, .opcode = opcode,
			.send_flags = (end->posted + 1) % job->signal_every ? 0 : IB_SEND_SIGNALED },
		.remote_addr = ends[!from].mr->iova,
		.rkey = ends[!from].mr->rkey,
	};

	if (end->posted - end->completed == job->depth) {
		int count = collect(end);

		if (count <= 0)
			return count;
	}
	end->posted++;
	return ib_post_send(end->id->qp, &wr.wr, NULL) ?: 1;
}

static int finish(enum pump_side from)
{
	int i, count, err = 0;

	if (opcode != IB_WR_SEND)
		return collect(&ends[from]);
	count = poll(ends[!from].receives);
	for (i = 0; i < count && !err; i++)
		err = receive(&ends[!from]);
	return err ?: count;
}

static void close_rdma(void)
{
	struct end *end;

	for (end = ends; end < ends + SIDES; end++) {
		if (end->id && end->id->qp) {
			rdma_disconnect(end->id);
			msleep(20);
			rdma_destroy_qp(end->id);
		}
		if (end->mr)
			ib_dereg_mr(end->mr);
		if (end->sends)
			ib_destroy_cq(end->sends);
		if (end->receives)
			ib_destroy_cq(end->receives);
		if (end->pd)
			ib_dealloc_pd(end->pd);
		if (end->id)
			rdma_destroy_id(end->id);
	}
	if (listener)
		rdma_destroy_id(listener);
}

const struct pump_transport pump_rdma = { open_rdma, start, finish, close_rdma };
