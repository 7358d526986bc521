// SPDX-License-Identifier: GPL-2.0
/* Takes RoCE packets and trains from the stack, and hands each QP its part. */
#include "shim/net.h"

#include <linux/if_vlan.h>
#include <linux/udp.h>
#include <net/ip.h>
#include <net/route.h>
#include <net/xfrm.h>

#include "shim/gate.h"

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

void softhca_deliver(struct softhca_device *dev, struct sk_buff *skb, u32 qpn)
{
	struct env_qp *gate = xa_load(&dev->qps, qpn);

	if (likely(gate))
		softhca_gate_arrive(gate, skb);
	else if (qpn == HCA_MULTICAST_QPN)
		softhca_multicast_deliver(dev, skb);
	else
		softhca_drop(dev, skb, qpn == HCA_NO_QPN ? hca_rx_drop_malformed : hca_rx_drop_no_qp);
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
		softhca_deliver(dev, part, qpn);
	}
	softhca_deliver(dev, skb, qpn);
}

/* A packet that this host sent to itself names the netdev of its destination, not the loopback. */
static void receive(struct net *net, struct sk_buff *skb)
{
	bool ipv4 = ip_hdr(skb)->version == 4;
	struct net_device *netdev = dev_get_by_index_rcu(net, ipv4 ? inet_iif(skb) : inet6_iif(skb));
	struct softhca_device *dev = netdev ? softhca_receiver_find(net, netdev) : NULL;
	struct softhca_arrival_cb *cb = arrival_cb(skb);
	u32 payload = skb_transport_offset(skb) + sizeof(struct udphdr);
	u32 bytes = skb->len - payload;

	if (unlikely(!dev || READ_ONCE(dev->unplugged)))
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

int softhca_receive_datagram(struct sock *sk, struct sk_buff *skb)
{
	receive(sock_net(sk), skb);
	return 0;
}

unsigned int softhca_receive_train(void *unused, struct sk_buff *skb,
				   const struct nf_hook_state *state)
{
	bool ipv4 = state->pf == NFPROTO_IPV4;

	if (likely(!skb_is_gso(skb) || !(skb_shinfo(skb)->gso_type & SKB_GSO_UDP_L4)))
		return NF_ACCEPT;
	if ((ipv4 ? ip_hdr(skb)->protocol : ipv6_hdr(skb)->nexthdr) != IPPROTO_UDP ||
	    !pskb_may_pull(skb, skb_transport_offset(skb) + sizeof(struct udphdr)) ||
	    udp_hdr(skb)->dest != htons(ROCE_V2_UDP_DPORT))
		return NF_ACCEPT;
	if (!xfrm_policy_check(NULL, XFRM_POLICY_IN, skb, ipv4 ? AF_INET : AF_INET6))
		return NF_DROP;

	/* A queued packet is reinjected with bottom halves on. */
	local_bh_disable();
	receive(state->net, skb);
	local_bh_enable();
	return NF_STOLEN;
}
