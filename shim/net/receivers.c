// SPDX-License-Identifier: GPL-2.0
/*
 * Holds UDP port 4791 in each namespace that has an interface, and finds the one that a packet is for.
 *
 * UDP cuts a train up before it calls a tunnel socket. So the sockets get single packets, and a
 * netfilter hook takes trains whole, after every firewall rule has had its say. It also takes single
 * packets in a VRF, which only a socket that is bound to that VRF would get.
 */
#include "shim/net/net.h"

#include <linux/netfilter_ipv4.h>
#include <net/netns/generic.h>
#include <net/route.h>
#include <net/udp_tunnel.h>
#include <net/xfrm.h>

struct receivers {
	unsigned int users;
	struct socket *ipv4, *ipv6;
};

static unsigned int receivers_id;

/*
 * The netdev that a packet came in by, and not that netdev's VRF. For one that this host sent to
 * itself it is the netdev of the destination, and not the loopback.
 */
static int ingress_index(struct sk_buff *skb)
{
	if (ip_hdr(skb)->version != 4)
		return IP6CB(skb)->iif;
	return inet_iif(skb) == skb->skb_iif ? inet_sdif(skb) ?: skb->skb_iif : inet_iif(skb);
}

/* route.c sends a packet for GID 0 through the loopback if no netdev has that address. */
static struct softhca_interface *find_by_default_gid(u64 network, const struct in6_addr *address)
{
	struct softhca_device *dev;

	softhca_for_each_device(dev)
		if (dev->network == network && ipv6_addr_equal(&dev->default_gid, address))
			return softhca_interface_of(dev, network, dev->netdev->ifindex);
	return NULL;
}

static void receive(struct net *net, struct sk_buff *skb)
{
	struct softhca_interface *interface = NULL;
	int index = ingress_index(skb);

	if (unlikely(index == LOOPBACK_IFINDEX && ip_hdr(skb)->version != 4))
		interface = find_by_default_gid(net->net_cookie, &ipv6_hdr(skb)->daddr);
	interface = interface ?: softhca_interface_find(net->net_cookie, index);
	if (unlikely(!interface))
		kfree_skb(skb);
	else if (likely(softhca_detach(interface, skb)))
		softhca_steer_in_order(interface, skb);
}

static int receive_datagram(struct sock *sk, struct sk_buff *skb)
{
	receive(sock_net(sk), skb);
	return 0;
}

static unsigned int receive_early(void *unused, struct sk_buff *skb,
				  const struct nf_hook_state *state)
{
	bool train = skb_is_gso(skb) && skb_shinfo(skb)->gso_type & SKB_GSO_UDP_L4;
	bool ipv4 = state->pf == NFPROTO_IPV4;

	if (likely(!train && !netif_is_l3_master(skb->dev)))
		return NF_ACCEPT;
	if ((ipv4 ? ip_hdr(skb)->protocol : ipv6_hdr(skb)->nexthdr) != IPPROTO_UDP ||
	    !pskb_may_pull(skb, skb_transport_offset(skb) + sizeof(struct udphdr)) ||
	    udp_hdr(skb)->dest != htons(ROCE_V2_UDP_DPORT))
		return NF_ACCEPT;
	/*
	 * An ipvlan in L3S mode claims its packets in a hook of its parent's namespace. Until that
	 * has run, skb->dev is the parent, and we leave them to the socket. Afterwards skb->dev is
	 * the ipvlan, while state->net is still the parent's namespace.
	 */
	if (netif_has_l3_rx_handler(skb->dev))
		return NF_ACCEPT;
	if (!xfrm_policy_check(NULL, XFRM_POLICY_IN, skb, ipv4 ? AF_INET : AF_INET6))
		return NF_DROP;

	/* A queued packet is reinjected with bottom halves on. */
	local_bh_disable();
	receive(dev_net(skb->dev), skb);
	local_bh_enable();
	return NF_STOLEN;
}

static const struct nf_hook_ops hooks[] = {
	{ .hook = receive_early, .pf = NFPROTO_IPV4, .hooknum = NF_INET_LOCAL_IN,
	  .priority = NF_IP_PRI_LAST },
	{ .hook = receive_early, .pf = NFPROTO_IPV6, .hooknum = NF_INET_LOCAL_IN,
	  .priority = NF_IP_PRI_LAST },
};

static int open_socket(struct net *net, int family, struct socket **opened)
{
	struct udp_tunnel_sock_cfg tunnel = { .encap_type = 1, .encap_rcv = receive_datagram };
	struct udp_port_cfg port = {
		.family = family,
		.local_udp_port = htons(ROCE_V2_UDP_DPORT),
		.ipv6_v6only = true,
	};
	int on = 1, err = udp_sock_create(net, &port, opened);

	if (err) {
		*opened = NULL;
		return err;
	}
	setup_udp_tunnel_sock(net, (*opened)->sk, &tunnel);
	/* This lets a NIC's receive path merge packets back into trains. */
	return sock_common_setsockopt(*opened, SOL_UDP, UDP_GRO, KERNEL_SOCKPTR(&on), sizeof(on));
}

static void close_sockets(struct receivers *receivers)
{
	if (receivers->ipv4)
		udp_tunnel_sock_release(receivers->ipv4->sk);
	if (receivers->ipv6)
		udp_tunnel_sock_release(receivers->ipv6->sk);
	receivers->ipv4 = NULL;
	receivers->ipv6 = NULL;
}

static int start_listening(struct net *net, struct receivers *receivers)
{
	int err = open_socket(net, AF_INET, &receivers->ipv4);

	if (!err && ipv6_mod_enabled())
		err = open_socket(net, AF_INET6, &receivers->ipv6);
	err = err ?: nf_register_net_hooks(net, hooks, ARRAY_SIZE(hooks));
	if (err)
		close_sockets(receivers);
	return err;
}

int softhca_receivers_get(struct net *net)
{
	struct receivers *receivers = net_generic(net, receivers_id);
	int err = receivers->users ? 0 : start_listening(net, receivers);

	if (!err)
		receivers->users++;
	return err;
}

void softhca_receivers_put(struct net *net)
{
	struct receivers *receivers = net_generic(net, receivers_id);

	if (--receivers->users)
		return;
	nf_unregister_net_hooks(net, hooks, ARRAY_SIZE(hooks));
	close_sockets(receivers);
}

static struct pernet_operations namespace_ops = {
	.id = &receivers_id,
	.size = sizeof(struct receivers),
};

int softhca_receivers_init(void)
{
	softhca_runts_init();
	return register_pernet_subsys(&namespace_ops);
}

void softhca_receivers_exit(void)
{
	unregister_pernet_subsys(&namespace_ops);
	softhca_runts_exit();
}
