// SPDX-License-Identifier: GPL-2.0
/* Detaches a packet or a train from the stack, and hands each QP its part. */
#include "shim/net/net.h"

#include <linux/udp.h>
#include <net/ip.h>
#include <net/rtnetlink.h>
#include <rdma/ib_mad.h>

static_assert(sizeof(struct softhca_arrival_cb) <= sizeof_field(struct sk_buff, cb));

static bool hears(const struct env_qp *gate, u64 network)
{
	u64 own = READ_ONCE(gate->hearing.network);

	return own == network || !own || (gate->hearing.datagrams && gate->dev->network == network);
}

/*
 * When a bond fails over, its addresses pass to the device on the other slave, and connections that
 * were made before stay behind. Each device numbers its QPs by itself, so both may have `qpn`. What
 * tells two connections apart is then their UDP port.
 */
static struct env_qp *find_qp(struct softhca_interface *owner, struct sk_buff *skb, u32 qpn)
{
	struct env_qp *found = xa_load(&owner->dev->qps, qpn), *gate;
	u16 port = arrival_cb(skb)->source_port;
	struct softhca_interface *other = NULL;

	if (likely(found && READ_ONCE(found->hearing.port) == port))
		return found;
	while ((other = softhca_interface_next(owner, other))) {
		gate = other != owner ? xa_load(&other->dev->qps, qpn) : NULL;
		if (gate && qpn != be32_to_cpu(IB_QP1) && (!found || READ_ONCE(gate->hearing.port) == port))
			found = gate;
	}
	if (found && !found->hearing.datagrams)
		WRITE_ONCE(found->hearing.port, port);
	return found;
}

static void deliver_to_qp(struct softhca_interface *interface, struct sk_buff *skb, u32 qpn)
{
	struct env_qp *gate = find_qp(interface, skb, qpn);

	if (unlikely(!gate))
		softhca_drop(interface->dev, skb,
			     qpn == HCA_NO_QPN ? hca_rx_drop_malformed : hca_rx_drop_no_qp);
	else if (unlikely(!hears(gate, interface->network)))
		softhca_drop(gate->dev, skb, hca_rx_drop_wrong_peer);
	else
		softhca_gate_arrive(gate, skb);
}

static bool shares_frames(const struct net_device *netdev)
{
	return netif_is_macvlan(netdev) ||
	       (netdev->rtnl_link_ops && !strcmp(netdev->rtnl_link_ops->kind, "ipvlan"));
}

/*
 * A multicast frame reaches a netdev and also each macvlan and ipvlan on it. Where a device has
 * several of those in one namespace, we keep the copy from the one that leads back to the sender.
 */
static bool is_spare_copy(struct softhca_interface *interface, struct sk_buff *skb,
			  const struct in6_addr *source)
{
	struct softhca_interface *other;

	if (skb->pkt_type == PACKET_LOOPBACK)
		return false;
	softhca_for_each_interface(other, interface->dev)
		if (other != interface && other->network == interface->network &&
		    READ_ONCE(other->vlan) == READ_ONCE(interface->vlan) &&
		    (shares_frames(other->netdev) || shares_frames(interface->netdev)) &&
		    softhca_route_towards(interface, source) == other->index)
			return true;
	return false;
}

static void copy_to_members(struct softhca_device *dev, struct sk_buff *skb, const u32 *members)
{
	u32 i;

	for (i = 0; i < dev->format->limits.max_group_members; i++) {
		u32 qpn = READ_ONCE(members[i]);
		struct env_qp *gate = qpn != HCA_NO_QPN ? xa_load(&dev->qps, qpn) : NULL;
		struct sk_buff *copy = gate ? skb_clone(skb, GFP_ATOMIC) : NULL;

		if (copy)
			softhca_gate_arrive(gate, copy);
	}
}

static void deliver_to_group(struct softhca_interface *owner, struct sk_buff *skb)
{
	struct softhca_interface *interface = NULL;
	struct in6_addr source, group;
	bool wanted = false;

	if (ip_hdr(skb)->version == 4) {
		ipv6_addr_set_v4mapped(ip_hdr(skb)->saddr, &source);
		ipv6_addr_set_v4mapped(ip_hdr(skb)->daddr, &group);
	} else {
		source = ipv6_hdr(skb)->saddr;
		group = ipv6_hdr(skb)->daddr;
	}
	while ((interface = softhca_interface_next(owner, interface))) {
		const u32 *members = softhca_multicast_members(interface, &group);

		wanted |= !!members;
		if (members && !is_spare_copy(interface, skb, &source))
			copy_to_members(interface->dev, skb, members);
	}
	if (wanted)
		consume_skb(skb);
	else
		softhca_drop(owner->dev, skb, hca_rx_drop_no_qp);
}

static void deliver(struct softhca_interface *interface, struct sk_buff *skb, u32 qpn)
{
	if (unlikely(qpn == HCA_MULTICAST_QPN))
		deliver_to_group(interface, skb);
	else
		deliver_to_qp(interface, skb, qpn);
}

/* Merging goes by UDP port, so one train can hold packets for several QPs. */
void softhca_steer(struct softhca_interface *interface, struct sk_buff *skb)
{
	struct softhca_device *dev = interface->dev;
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
		deliver(interface, part, qpn);
	}
	deliver(interface, skb, qpn);
}

static bool refuse(struct softhca_interface *interface, struct sk_buff *skb, enum hca_counter reason)
{
	softhca_drop(interface->dev, skb, reason);
	return false;
}

bool softhca_detach(struct softhca_interface *interface, struct sk_buff *skb)
{
	bool ipv4 = ip_hdr(skb)->version == 4;
	struct softhca_arrival_cb *cb = arrival_cb(skb);
	u32 payload = skb_transport_offset(skb) + sizeof(struct udphdr);
	u32 bytes = skb->len - payload;

	if (unlikely(READ_ONCE(interface->dev->unplugged))) {
		kfree_skb(skb);
		return false;
	}
	*cb = (struct softhca_arrival_cb){
		.payload = payload,
		.end = bytes,
		.packet_bytes = skb_shinfo(skb)->gso_size ?: clamp_t(u32, bytes, 1, U16_MAX),
		.source_port = ntohs(udp_hdr(skb)->source),
		.vlan = READ_ONCE(interface->vlan),
	};
	/* RoCEv2 allows neither IP options nor extension headers. */
	if (unlikely(!bytes || !skb_frags_readable(skb) ||
		     skb_network_header_len(skb) !=
			     (ipv4 ? sizeof(struct iphdr) : sizeof(struct ipv6hdr))))
		return refuse(interface, skb, hca_rx_drop_malformed);

	/* While it waits in an inbox it must keep nothing else alive. */
	if (unlikely(skb_orphan_frags_rx(skb, GFP_ATOMIC)))
		return refuse(interface, skb, hca_rx_drop_queue_full);
	skb_orphan(skb);
	skb_dst_drop(skb);
	nf_reset_ct(skb);
	skb_ext_reset(skb);
	skb->dev = NULL;
	return true;
}
