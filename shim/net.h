/* SPDX-License-Identifier: GPL-2.0 */
/* The shim's side of the network: trains going out, and trains coming in. */
#ifndef SOFTHCA_NET_H
#define SOFTHCA_NET_H

#include "shim/softhca.h"

#include <linux/netfilter.h>
#include <linux/skbuff.h>
#include <net/ipv6.h>

/* ---- Going out ---- */

static inline bool softhca_path_is_ipv4(const struct hca_path *path)
{
	return ipv6_addr_v4mapped((const struct in6_addr *)path->destination);
}

/* The route that a QP used last. */
struct softhca_route {
	struct dst_entry *dst;
	u32 cookie;
	struct hca_path path;
};

/* route.c. The result is NULL if there is no route, and lasts until the next call. */
struct dst_entry *softhca_route_find(struct softhca_route *route, struct net *net,
				     const struct hca_train *train);
void softhca_route_forget(struct softhca_route *route);

/* train_pages.c. Bottom halves are off from a reservation until its room is used. */
u8 *softhca_train_pages_reserve(u32 least, u32 wanted, u32 *room);
void softhca_train_pages_copy(struct sk_buff *skb, u32 bytes);
void softhca_train_pages_attach(struct sk_buff *skb, u32 bytes);
void softhca_train_pages_exit(void);

/*
 * Where a QP's last train stands in a CPU's receive backlog. A virtual netdev leaves it there, and
 * a train from another CPU could overtake it, which RC takes for a loss.
 */
struct softhca_last_train {
	unsigned int cpu;
	unsigned int position;
	bool may_be_queued;
};

/* net_tx.c */
bool softhca_would_overtake(struct softhca_last_train *last);
int softhca_sender_create(struct softhca_device *dev);
void softhca_sender_destroy(struct softhca_sender *sender);

/* ---- Coming in ---- */

/* What an skb's control block holds once it is ours. The offsets are as in struct hca_arrival. */
struct softhca_arrival_cb {
	u32 payload; /* From skb->data. */
	u32 begin, end;
	u16 packet_bytes;
	u16 source_port;
	u16 vlan;
};

static inline struct softhca_arrival_cb *arrival_cb(struct sk_buff *skb)
{
	return (struct softhca_arrival_cb *)skb->cb;
}

static inline void softhca_describe_arrival(struct sk_buff *skb, struct hca_arrival *arrival)
{
	const struct softhca_arrival_cb *cb = arrival_cb(skb);

	*arrival = (struct hca_arrival){
		.buffer = (struct env_buffer *)skb,
		.ip_header = skb_network_header(skb),
		.begin = cb->begin,
		.end = cb->end,
		.packet_bytes = cb->packet_bytes,
		.source_port = cb->source_port,
		.vlan = cb->vlan,
	};
}

/* Counts the packets of an arrival, and frees it. */
static inline void softhca_drop(struct softhca_device *dev, struct sk_buff *skb,
				enum hca_counter reason)
{
	const struct softhca_arrival_cb *cb = arrival_cb(skb);

	softhca_count(dev, reason, max(DIV_ROUND_UP(cb->end - cb->begin, cb->packet_bytes), 1U));
	kfree_skb(skb);
}

/* receivers.c. Finding is for a softirq, under RCU. */
int softhca_receivers_init(void);
void softhca_receivers_exit(void);
int softhca_receiver_add(struct softhca_device *dev);
void softhca_receiver_remove(struct softhca_device *dev);
struct softhca_device *softhca_receiver_find(struct net *net, struct net_device *netdev);

/* net_rx.c */
int softhca_receive_datagram(struct sock *sk, struct sk_buff *skb);
unsigned int softhca_receive_train(void *unused, struct sk_buff *skb,
				   const struct nf_hook_state *state);
void softhca_deliver(struct softhca_device *dev, struct sk_buff *skb, u32 qpn);

/* multicast.c */
void softhca_multicast_deliver(struct softhca_device *dev, struct sk_buff *skb);
void softhca_multicast_leave_all(struct softhca_device *dev);

#endif
