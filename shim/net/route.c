// SPDX-License-Identifier: GPL-2.0
/*
 * Finds a path's route. A packet leaves by the netdev that has its source address, as it would from
 * an adapter's own port, unless its destination is this very host.
 */
#include "shim/net/net.h"

#include <net/ip6_fib.h>
#include <net/ip6_route.h>
#include <net/ipv6.h>
#include <net/route.h>

static struct dst_entry *look_up_ipv4(struct net *net, const struct hca_train *train, int interface)
{
	struct flowi4 flow = {
		.flowi4_oif = interface,
		.flowi4_proto = IPPROTO_UDP,
		.fl4_sport = htons(train->source_port),
		.fl4_dport = htons(ROCE_V2_UDP_DPORT),
	};
	struct rtable *route;

	softhca_flow_set_dscp(&flow, inet_dsfield_to_dscp(train->av->traffic_class));
	memcpy(&flow.saddr, &train->av->source[12], sizeof(flow.saddr));
	memcpy(&flow.daddr, &train->av->destination[12], sizeof(flow.daddr));
	route = ip_route_output_key(net, &flow);
	return IS_ERR(route) ? NULL : &route->dst;
}

static struct dst_entry *look_up_ipv6(struct net *net, const struct hca_train *train, int interface)
{
	struct flowi6 flow = {
		.flowi6_oif = interface,
		.flowi6_proto = IPPROTO_UDP,
		.fl6_sport = htons(train->source_port),
		.fl6_dport = htons(ROCE_V2_UDP_DPORT),
	};
	struct dst_entry *dst;

	/* A port has a link-local GID even where the kernel has no IPv6. */
	if (!ipv6_mod_enabled())
		return NULL;
	memcpy(&flow.saddr, train->av->source, sizeof(flow.saddr));
	memcpy(&flow.daddr, train->av->destination, sizeof(flow.daddr));
	if (!interface && __ipv6_addr_needs_scope_id(__ipv6_addr_type(&flow.daddr)))
		return NULL;
	dst = ip6_dst_lookup_flow(net, NULL, &flow, NULL);
	return IS_ERR(dst) ? NULL : dst;
}

static struct dst_entry *look_up(struct net *net, const struct hca_train *train, bool ipv4)
{
	int interface = train->av->interface;
	struct dst_entry *dst = ipv4 ? look_up_ipv4(net, train, 0) : look_up_ipv6(net, train, 0);

	if (dst && (dst->dev->ifindex == interface || dst->dev->flags & IFF_LOOPBACK))
		return dst;
	dst_release(dst);
	return ipv4 ? look_up_ipv4(net, train, interface) : look_up_ipv6(net, train, interface);
}

struct dst_entry *softhca_route_find(struct softhca_route *route, struct net *net,
				     const struct hca_train *train)
{
	bool ipv4 = softhca_av_is_ipv4(train->av);

	if (likely(route->dst && !memcmp(&route->av, train->av, sizeof(route->av)) &&
		   dst_check(route->dst, route->cookie)))
		return route->dst;

	softhca_route_forget(route);
	memcpy(&route->av, train->av, sizeof(route->av));
	route->dst = look_up(net, train, ipv4);
	if (route->dst && !ipv4)
		route->cookie = rt6_get_cookie((struct rt6_info *)route->dst);
	return route->dst;
}

bool softhca_route_is_resolved(const struct softhca_route *route)
{
	const struct in6_addr *destination = softhca_address(route->av.destination);
	const void *address = destination;
	struct neighbour *next_hop;
	bool resolved;

	if (!route->dst || !dst_check(route->dst, route->cookie))
		return false;
	if (ipv6_addr_v4mapped(destination))
		address = &destination->s6_addr32[3];
	next_hop = dst_neigh_lookup(route->dst, address);
	if (!next_hop)
		return false;
	resolved = READ_ONCE(next_hop->nud_state) & NUD_VALID;
	neigh_release(next_hop);
	return resolved;
}

void softhca_route_forget(struct softhca_route *route)
{
	dst_release(route->dst);
	route->dst = NULL;
	route->cookie = 0;
}
