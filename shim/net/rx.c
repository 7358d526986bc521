// SPDX-License-Identifier: GPL-2.0
/* Detaches a packet or a train from the stack, and hands each QP its part. */
#include "shim/net/net.h"

#include <linux/if_vlan.h>
#include <linux/udp.h>
#include <net/ip.h>

static_assert(sizeof(struct softhca_arrival_cb) <= sizeof_field(struct sk_buff, cb));

const u8 *env_buffer_read(struct env_buffer *buffer, u32 offset, u32 *contiguous)
{
	struct sk_buff *skb = (struct sk_buff *)buffer;
	struct skb_seq_state cursor;
	const u8 *data;

	offset += arrival_cb(skb)->payload;
	if (offset < skb_headlen(skb)) {
		*contiguous = skb_headlen(skb) - offset;
		return skb->data + offset;
	}
	/* There is no high memory, so the address outlasts the cursor. */
	skb_prepare_seq_read(skb, offset, skb->len, &cursor);
	*contiguous = skb_seq_read(0, &data, &cursor);
	skb_abort_seq_read(&cursor);
	return data;
}

static void deliver_to_qp(struct softhca_device *dev, struct sk_buff *skb, u32 qpn)
{
	struct env_qp *gate = xa_load(&dev->qps, qpn);

	if (likely(gate))
		softhca_gate_arrive(gate, skb);
	else
		softhca_drop(dev, skb, qpn == HCA_NO_QPN ? hca_rx_drop_malformed : hca_rx_drop_no_qp);
}

static void deliver_to_group(struct softhca_device *dev, struct sk_buff *skb)
{
	struct in6_addr address;
	const u32 *members;
	u32 i;

	if (ip_hdr(skb)->version == 4)
		ipv6_addr_set_v4mapped(ip_hdr(skb)->daddr, &address);
	else
		address = ipv6_hdr(skb)->daddr;
	members = softhca_multicast_members(dev, &address);
	if (!members)
		return softhca_drop(dev, skb, hca_rx_drop_no_qp);

	for (i = 0; i < dev->format->limits.max_group_members; i++) {
		u32 qpn = READ_ONCE(members[i]);
		struct sk_buff *copy = qpn != HCA_NO_QPN ? skb_clone(skb, GFP_ATOMIC) : NULL;

		if (copy)
			deliver_to_qp(dev, copy, qpn);
	}
	consume_skb(skb);
}

static void deliver(struct softhca_device *dev, struct sk_buff *skb, u32 qpn)
{
	if (unlikely(qpn == HCA_MULTICAST_QPN))
		deliver_to_group(dev, skb);
	else
		deliver_to_qp(dev, skb, qpn);
}

/* Merging goes by UDP port, so one train can hold packets for several QPs. */
static void steer(struct softhca_device *dev, struct sk_buff *skb)
{
	struct softhca_arrival_cb *cb = arrival_cb(skb);
	struct hca_arrival arrival;
	struct sk_buff *part;
	u32 qpn, end;

	for (;; cb->begin = end) {
		softhca_describe_arrival(skb, &arrival);
		end = hca_steer(dev->core, &arrival, &qpn);
		if (likely(end == cb->end))
			break;
		part = skb_clone(skb, GFP_ATOMIC);
		if (!part)
			return softhca_drop(dev, skb, hca_rx_drop_queue_full);
		arrival_cb(part)->end = end;
		deliver(dev, part, qpn);
	}
	deliver(dev, skb, qpn);
}

void softhca_receive(struct softhca_device *dev, struct net_device *netdev, struct sk_buff *skb)
{
	bool ipv4 = ip_hdr(skb)->version == 4;
	struct softhca_arrival_cb *cb = arrival_cb(skb);
	u32 payload = skb_transport_offset(skb) + sizeof(struct udphdr);
	u32 bytes = skb->len - payload;

	if (unlikely(READ_ONCE(dev->unplugged)))
		return kfree_skb(skb);
	*cb = (struct softhca_arrival_cb){
		.payload = payload,
		.end = bytes,
		.packet_bytes = skb_shinfo(skb)->gso_size ?: clamp_t(u32, bytes, 1, U16_MAX),
		.source_port = ntohs(udp_hdr(skb)->source),
		.vlan = is_vlan_dev(netdev) ? vlan_dev_vlan_id(netdev) : HCA_NO_VLAN,
	};
	/* RoCEv2 allows neither IP options nor extension headers. */
	if (unlikely(!bytes || !skb_frags_readable(skb) ||
		     skb_network_header_len(skb) !=
			     (ipv4 ? sizeof(struct iphdr) : sizeof(struct ipv6hdr))))
		return softhca_drop(dev, skb, hca_rx_drop_malformed);

	/* While it waits in an inbox it must keep nothing else alive. */
	if (unlikely(skb_orphan_frags_rx(skb, GFP_ATOMIC)))
		return softhca_drop(dev, skb, hca_rx_drop_queue_full);
	skb_orphan(skb);
	skb_dst_drop(skb);
	nf_reset_ct(skb);
	skb_ext_reset(skb);
	skb->dev = NULL;
	steer(dev, skb);
}
