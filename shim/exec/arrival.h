/* SPDX-License-Identifier: GPL-2.0 */
/* An skb that has been received for a QP, from when it leaves the stack until a run has read it. */
#ifndef SOFTHCA_ARRIVAL_H
#define SOFTHCA_ARRIVAL_H

#include "shim/softhca.h"

#include <linux/skbuff.h>

/* The piece of an skb that was read last. All zeroes is the start. Offsets are from skb->data. */
struct softhca_cursor {
	struct sk_buff *member; /* Of the skb's frag_list, or NULL for the skb itself. */
	u32 member_begin;
	u32 frag_begin; /* From the end of the member's linear part. */
	u32 frag;
};

/* What an skb's control block holds once it is ours. The offsets are as in struct hca_arrival. */
struct softhca_arrival_cb {
	u32 payload; /* From skb->data. */
	u32 begin, end;
	u16 packet_bytes;
	u16 source_port;
	u16 vlan;
	struct softhca_cursor cursor;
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

#endif
