// SPDX-License-Identifier: GPL-2.0
/*
 * Finds a path's route, in the namespace and the VRF of its source address. A packet leaves by the
 * netdev that has that address, as it would from an adapter's own port, unless its destination is this
 * very host.
 */
#include "shim/net/net.h"

#include <net/ip6_fib.h>
#include <net/ip6_route.h>
#include <net/ipv6.h>
#include <net/l3mdev.h>
#include <net/route.h>

struct flow {
	struct net *net;
	struct in6_addr source, destination;
	int vrf;
	int interface; /* Zero leaves the choice to the routing table. */
	u32 label;
	u16 source_port;
	u8 traffic_class;
};

static struct dst_entry *look_up_ipv4(const struct flow *flow)
{
	struct flowi4 key = {
		.flowi4_oif = flow->interface,
		.flowi4_l3mdev = flow->vrf,
		.flowi4_proto = IPPROTO_UDP,
		.saddr = flow->source.s6_addr32[3],
		.daddr = flow->destination.s6_addr32[3],
		.fl4_sport = htons(flow->source_port),
		.fl4_dport = htons(ROCE_V2_UDP_DPORT),
	};
	struct rtable *route;

	softhca_flow_set_dscp(&key, inet_dsfield_to_dscp(flow->traffic_class));
	route = ip_route_output_key(flow->net, &key);
	return IS_ERR(route) ? NULL : &route->dst;
}

static struct dst_entry *look_up_ipv6(const struct flow *flow)
{
	struct flowi6 key = {
		.flowi6_oif = flow->interface,
		.flowi6_l3mdev = flow->vrf,
		.flowi6_proto = IPPROTO_UDP,
		.saddr = flow->source,
		.daddr = flow->destination,
		.flowlabel = ip6_make_flowinfo(flow->traffic_class, htonl(flow->label)),
		.fl6_sport = htons(flow->source_port),
		.fl6_dport = htons(ROCE_V2_UDP_DPORT),
	};
	struct dst_entry *dst;

	/* A port has a link-local GID even where the kernel has no IPv6. */
	if (!ipv6_mod_enabled())
		return NULL;
	dst = ip6_dst_lookup_flow(flow->net, NULL, &key, NULL);
	return IS_ERR(dst) ? NULL : dst;
}

static struct dst_entry *look_up(const struct flow *flow)
{
	return ipv6_addr_v4mapped(&flow->destination) ? look_up_ipv4(flow) : look_up_ipv6(flow);
}

/*
 * The RDMA core makes GID 0 from the MAC address, whether or not the netdev has that link-local
 * address. If it has not, the IP stack accepts no packet for it from a wire.
 */
static bool is_only_a_gid(const struct softhca_interface *interface, const struct in6_addr *address)
{
	return softhca_is_link_local(address) &&
	       ipv6_addr_equal(address, &interface->dev->default_gid) &&
	       !softhca_interface_holds(interface, address);
}

static struct dst_entry *look_up_path(const struct softhca_interface *from,
				      const struct softhca_route *route)
{
	struct flow flow = {
		.net = from->net,
		.source = *softhca_address(route->av.source),
		.destination = *softhca_address(route->av.destination),
		.vrf = l3mdev_master_ifindex_rcu(from->netdev),
		.label = route->av.flow_label,
		.source_port = route->source_port,
		.traffic_class = route->av.traffic_class,
	};
	struct dst_entry *dst = NULL;

	/* A packet that comes through the loopback keeps its route, whatever its header says. */
	if (is_only_a_gid(from, &flow.destination))
		return look_up(&(struct flow){ from->net, IN6ADDR_LOOPBACK_INIT,
					       IN6ADDR_LOOPBACK_INIT });

	if (!__ipv6_addr_needs_scope_id(__ipv6_addr_type(&flow.destination)))
		dst = look_up(&flow);
	/* In a VRF, the VRF's own netdev is the loopback. */
	if (dst && (dst->dev == from->netdev || dst->dev->flags & IFF_LOOPBACK ||
		    dst->dev->ifindex == flow.vrf))
		return dst;
	dst_release(dst);
	flow.interface = from->index;
	return look_up(&flow);
}

/*
 * An address can move under a QP, as when its VLAN is made again or its netdev joins a bridge. The QP
 * follows it within its namespace and VRF. A link-local address means nothing on another netdev.
 */
static struct softhca_interface *find_source(struct softhca_device *dev, const struct hca_av *av)
{
	struct softhca_interface *interface = softhca_interface_of(dev, av->network, av->interface);
	const struct in6_addr *source = softhca_address(av->source);

	if (softhca_is_link_local(source) ||
	    (interface && softhca_interface_holds(interface, source)))
		return interface;
	softhca_for_each_interface(interface, dev)
		if (interface->network == av->network &&
		    l3mdev_master_ifindex_rcu(interface->netdev) == av->vrf &&
		    softhca_interface_holds(interface, source))
			return interface;
	return NULL;
}

static void forget(struct softhca_route *route)
{
	dst_release(route->dst);
	route->dst = NULL;
	route->net = NULL;
	route->cookie = 0;
}

/* A change of addresses, routes, rules or IPv4 memberships makes dst_check() fail. */
static struct dst_entry *keep_fresh(struct env_qp *gate)
{
	struct softhca_route *route = &gate->route;
	struct softhca_interface *from;

	if (likely(route->dst && dst_check(route->dst, route->cookie)))
		return route->dst;

	forget(route);
	from = find_source(gate->dev, &route->av);
	if (!from)
		return NULL;
	route->net = from->net;
	route->dst = look_up_path(from, route);
	if (route->dst && !softhca_av_is_ipv4(&route->av))
		route->cookie = rt6_get_cookie((struct rt6_info *)route->dst);
	return route->dst;
}

struct dst_entry *softhca_route_find(struct env_qp *gate, const struct hca_train *train)
{
	struct softhca_route *route = &gate->route;

	if (unlikely(memcmp(&route->av, train->av, sizeof(route->av)))) {
		forget(route);
		memcpy(&route->av, train->av, sizeof(route->av));
	}
	route->source_port = train->source_port;
	return keep_fresh(gate);
}

bool softhca_route_is_resolved(struct env_qp *gate)
{
	const struct in6_addr *destination = softhca_address(gate->route.av.destination);
	struct dst_entry *dst = keep_fresh(gate);
	const void *address = destination;
	struct neighbour *next_hop;
	bool resolved;

	if (!dst)
		return false;
	if (ipv6_addr_v4mapped(destination))
		address = &destination->s6_addr32[3];
	next_hop = dst_neigh_lookup(dst, address);
	if (!next_hop)
		return false;
	resolved = READ_ONCE(next_hop->nud_state) & NUD_VALID;
	neigh_release(next_hop);
	return resolved;
}

void softhca_route_forget(struct env_qp *gate)
{
	env_gate_enter(gate);
	forget(&gate->route);
	env_gate_leave(gate);
}

/* Taking each gate also waits for any run that found an interface before it was withdrawn. */
void softhca_routes_forget(struct softhca_device *dev, const struct net *net)
{
	unsigned long qpn = 0;
	struct env_qp *gate;

	do {
		rcu_read_lock();
		gate = xa_find(&dev->qps, &qpn, ULONG_MAX, XA_PRESENT);
		if (gate) {
			env_gate_enter(gate);
			if (gate->route.net == net)
				forget(&gate->route);
			env_gate_leave(gate);
		}
		rcu_read_unlock();
		cond_resched();
		qpn++;
	} while (gate);
}

int softhca_route_towards(const struct softhca_interface *from, const struct in6_addr *address)
{
	struct dst_entry *dst = look_up(&(struct flow){
		.net = from->net,
		.destination = *address,
		.vrf = l3mdev_master_ifindex_rcu(from->netdev),
	});
	int index = dst ? dst->dev->ifindex : 0;

	dst_release(dst);
	return index;
}

/* No reply comes from a wire to a GID that the netdev lacks as an address, so its peer must be this device. */
bool softhca_route_can_return(struct softhca_device *dev, const struct hca_av *av)
{
	const struct in6_addr *peer = softhca_address(av->destination);
	struct softhca_interface *from;
	bool can;

	rcu_read_lock();
	from = softhca_interface_of(dev, av->network, av->interface);
	can = from && (!is_only_a_gid(from, softhca_address(av->source)) ||
		       is_only_a_gid(from, peer) || softhca_interface_holds(from, peer));
	rcu_read_unlock();
	return can;
}
