// SPDX-License-Identifier: GPL-2.0
/*
 * Holds UDP port 4791 in each namespace that has a device, and knows which device a netdev feeds.
 *
 * UDP cuts a train up before it calls a tunnel socket. So the sockets get single packets, and a
 * netfilter hook takes trains whole, after every firewall rule has had its say.
 */
#include "shim/net.h"

#include <linux/netfilter_ipv4.h>
#include <net/netns/generic.h>
#include <net/udp_tunnel.h>

struct receivers {
	struct list_head devices;
	struct socket *ipv4, *ipv6;
};

static DEFINE_MUTEX(receivers_lock);
static unsigned int receivers_id;

static const struct nf_hook_ops hooks[] = {
	{ .hook = softhca_receive_train, .pf = NFPROTO_IPV4, .hooknum = NF_INET_LOCAL_IN,
	  .priority = NF_IP_PRI_LAST },
	{ .hook = softhca_receive_train, .pf = NFPROTO_IPV6, .hooknum = NF_INET_LOCAL_IN,
	  .priority = NF_IP_PRI_LAST },
};

static int open_socket(struct net *net, int family, struct socket **opened)
{
	struct udp_tunnel_sock_cfg tunnel = { .encap_type = 1,
					      .encap_rcv = softhca_receive_datagram };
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
	setup_udp_tunnel_sock(net, *opened, &tunnel);
	/* This lets a NIC's receive path merge packets back into trains. */
	return sock_common_setsockopt(*opened, SOL_UDP, UDP_GRO, KERNEL_SOCKPTR(&on), sizeof(on));
}

static void close_sockets(struct receivers *receivers)
{
	if (receivers->ipv4)
		udp_tunnel_sock_release(receivers->ipv4);
	if (receivers->ipv6)
		udp_tunnel_sock_release(receivers->ipv6);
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

/* A netdev with no device of its own, such as a VLAN, feeds the one beneath it. */
struct softhca_device *softhca_receiver_find(struct net *net, struct net_device *netdev)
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

static int namespace_init(struct net *net)
{
	struct receivers *receivers = net_generic(net, receivers_id);

	INIT_LIST_HEAD(&receivers->devices);
	return 0;
}

/* Its netdevs have gone, but the devices that were on them may not have closed their sockets yet. */
static void namespace_exit(struct list_head *nets)
{
	softhca_devices_flush_removals();
}

static struct pernet_operations namespace_ops = {
	.init = namespace_init,
	.exit_batch = namespace_exit,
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
