// SPDX-License-Identifier: GPL-2.0
/*
 * Holds UDP port 4791 in each namespace that has a device, and knows which device a netdev feeds.
 *
 * UDP cuts a train up before it calls a tunnel socket. So the sockets get single packets, and a
 * netfilter hook takes trains whole, after every firewall rule has had its say.
 */
#include "shim/net/net.h"

#include <linux/netfilter_ipv4.h>
#include <net/netns/generic.h>
#include <net/route.h>
#include <net/udp_tunnel.h>
#include <net/xfrm.h>

struct receivers {
	struct list_head devices;
	struct socket *ipv4, *ipv6;
};

static DEFINE_MUTEX(receivers_lock);
static unsigned int receivers_id;

/* A netdev with no device of its own, such as a VLAN, feeds the one beneath it. */
static struct softhca_device *find_device(struct net *net, struct net_device *netdev)
{
	struct receivers *receivers = net_generic(net, receivers_id);
	struct softhca_device *dev;

	list_for_each_entry_rcu(dev, &receivers->devices, receiving)
		if (dev->netdev == netdev)
			return dev;
	list_for_each_entry_rcu(dev, &receivers->devices, receiving)
		if (netdev_has_upper_dev_all_rcu(dev->netdev, netdev))
			return dev;
	return NULL;
}

/* A packet that this host sent to itself names the netdev of its destination, not the loopback. */
static void receive(struct net *net, struct sk_buff *skb)
{
	int interface = ip_hdr(skb)->version == 4 ? inet_iif(skb) : inet6_iif(skb);
	struct net_device *netdev = dev_get_by_index_rcu(net, interface);
	struct softhca_device *dev = netdev ? find_device(net, netdev) : NULL;

	if (likely(dev))
		softhca_receive(dev, netdev, skb);
	else
		kfree_skb(skb);
}

static int receive_datagram(struct sock *sk, struct sk_buff *skb)
{
	receive(sock_net(sk), skb);
	return 0;
}

static unsigned int receive_train(void *unused, struct sk_buff *skb,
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

static const struct nf_hook_ops hooks[] = {
	{ .hook = receive_train, .pf = NFPROTO_IPV4, .hooknum = NF_INET_LOCAL_IN,
	  .priority = NF_IP_PRI_LAST },
	{ .hook = receive_train, .pf = NFPROTO_IPV6, .hooknum = NF_INET_LOCAL_IN,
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
	if (err == -EADDRINUSE)
		pr_err("UDP port %d is taken in this namespace; is rdma_rxe loaded?\n",
		       ROCE_V2_UDP_DPORT);
	if (err)
		close_sockets(receivers);
	return err;
}

int softhca_receiver_add(struct softhca_device *dev)
{
	struct receivers *receivers = net_generic(dev->net, receivers_id);
	int err = 0;

	mutex_lock(&receivers_lock);
	if (list_empty(&receivers->devices))
		err = start_listening(dev->net, receivers);
	if (!err)
		list_add_rcu(&dev->receiving, &receivers->devices);
	mutex_unlock(&receivers_lock);
	return err;
}

void softhca_receiver_remove(struct softhca_device *dev)
{
	struct receivers *receivers;

	if (!dev->receiving.next)
		return;
	receivers = net_generic(dev->net, receivers_id);
	mutex_lock(&receivers_lock);
	list_del_rcu(&dev->receiving);
	if (list_empty(&receivers->devices)) {
		nf_unregister_net_hooks(dev->net, hooks, ARRAY_SIZE(hooks));
		close_sockets(receivers);
	}
	mutex_unlock(&receivers_lock);
	synchronize_net();
}

static int namespace_init(struct net *net)
{
	struct receivers *receivers = net_generic(net, receivers_id);

	INIT_LIST_HEAD(&receivers->devices);
	return 0;
}

static struct pernet_operations namespace_ops = {
	.init = namespace_init,
	.id = &receivers_id,
	.size = sizeof(struct receivers),
};

int softhca_receivers_init(void)
{
	return register_pernet_subsys(&namespace_ops);
}

void softhca_receivers_exit(void)
{
	unregister_pernet_subsys(&namespace_ops);
}
