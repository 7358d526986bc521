// SPDX-License-Identifier: GPL-2.0
/* Messages over TCP, with the kernel's default settings but for Nagle's delay. */
#include <linux/net.h>
#include <linux/tcp.h>
#include <net/net_namespace.h>

#include "pump.h"

static const struct pump_job *job;
static struct socket *listener, *sockets[SIDES];
/* How far each side's present message has come. */
static u32 sent[SIDES], received[SIDES];

static int bound(struct socket **made, enum pump_side side)
{
	return sock_create_kern(&init_net, AF_INET, SOCK_STREAM, IPPROTO_TCP, made) ?:
		kernel_bind(*made, (struct sockaddr *)&job->address[side], sizeof(job->address[0]));
}

static int open_tcp(const struct pump_job *wanted)
{
	int err;

	job = wanted;
	err = bound(&listener, SERVER) ?: kernel_listen(listener, 1) ?:
		bound(&sockets[CLIENT], CLIENT) ?:
		kernel_connect(sockets[CLIENT], (struct sockaddr *)&job->address[SERVER],
			       sizeof(job->address[0]), 0) ?:
		kernel_accept(listener, &sockets[SERVER], 0);
	if (err)
		return err;
	tcp_sock_set_nodelay(sockets[CLIENT]->sk);
	tcp_sock_set_nodelay(sockets[SERVER]->sk);
	return 0;
}

/* Returns whether that has completed the message. */
static int advance(u32 *offset, int moved)
{
	if (moved < 0)
		return moved == -EAGAIN ? 0 : moved;
	*offset = (*offset + moved) % job->bytes;
	return moved && !*offset;
}

static int start(enum pump_side from)
{
	struct kvec rest = { job->buffer[from] + sent[from], job->bytes - sent[from] };
	struct msghdr message = { .msg_flags = MSG_DONTWAIT };

	return advance(&sent[from], kernel_sendmsg(sockets[from], &message, &rest, 1, rest.iov_len));
}

static int finish(enum pump_side from)
{
	struct kvec rest = { job->buffer[!from] + received[from], job->bytes - received[from] };
	struct msghdr message = {};

	return advance(&received[from], kernel_recvmsg(sockets[!from], &message, &rest, 1,
						       rest.iov_len, MSG_DONTWAIT));
}

static void close_tcp(void)
{
	struct socket *all[] = { sockets[CLIENT], sockets[SERVER], listener };
	size_t i;

	for (i = 0; i < ARRAY_SIZE(all); i++)
		if (all[i])
			sock_release(all[i]);
}

const struct pump_transport pump_tcp = { open_tcp, start, finish, close_tcp };
