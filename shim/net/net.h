/* SPDX-License-Identifier: GPL-2.0 */
/* The shim's side of the network: trains going out, and trains coming in. */
#ifndef SOFTHCA_NET_H
#define SOFTHCA_NET_H

#include "shim/softhca.h"

#include <linux/skbuff.h>
#include <net/ipv6.h>

#include "shim/exec/gate.h"

static inline const struct in6_addr *softhca_address(const void *gid)
{
	return gid;
}

/* ---- Going out ---- */

static inline bool softhca_av_is_ipv4(const struct hca_av *av)
{
	return ipv6_addr_v4mapped((const struct in6_addr *)av->destination);
}

/* route.c. The result is NULL if there is no route, and lasts until the next call. */
struct dst_entry *softhca_route_find(struct softhca_route *route, struct net *net,
				     const struct hca_train *train);
bool softhca_route_is_resolved(const struct softhca_route *route);
void softhca_route_forget(struct softhca_route *route);

/* train_pages.c. Bottom halves are off from a reservation until its room is used. */
u8 *softhca_train_pages_reserve(u32 least, u32 wanted, u32 *room);
void softhca_train_pages_copy(struct sk_buff *skb, u32 bytes);
void softhca_train_pages_attach(struct sk_buff *skb, u32 bytes);
void softhca_train_pages_exit(void);

/* tx.c */
int softhca_socket_open(struct env_qp *gate);
void softhca_socket_close(struct env_qp *gate);
int softhca_sender_create(struct softhca_device *dev);
void softhca_sender_destroy(struct softhca_sender *sender);

/* ---- Coming in ---- */

/* receivers.c */
int softhca_receivers_init(void);
void softhca_receivers_exit(void);
int softhca_receiver_add(struct softhca_device *dev);
void softhca_receiver_remove(struct softhca_device *dev);

/* rx.c. Takes a packet or a train that `netdev` has received. For a softirq, under RCU. */
void softhca_receive(struct softhca_device *dev, struct net_device *netdev, struct sk_buff *skb);

/* multicast.c. The members are max_group_members QPNs, with HCA_NO_QPN in the gaps; under RCU. */
const u32 *softhca_multicast_members(struct softhca_device *dev, const struct in6_addr *address);
void softhca_multicast_leave_all(struct softhca_device *dev);

#endif
