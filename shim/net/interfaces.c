// SPDX-License-Identifier: GPL-2.0
/* Finds an interface by its namespace and its netdev's index, which is what packets and paths name. */
#include "shim/net/net.h"

#include <linux/hashtable.h>
#include <linux/inetdevice.h>
#include <net/addrconf.h>

static DEFINE_READ_MOSTLY_HASHTABLE(interfaces, 8);

static struct hlist_head *bucket(u64 network, int index)
{
	return &interfaces[hash_64(network << 16 ^ index, HASH_BITS(interfaces))];
}

void softhca_interface_publish(struct softhca_interface *interface)
{
	hlist_add_head_rcu(&interface->hashed, bucket(interface->network, interface->index));
	list_add_tail_rcu(&interface->link, &interface->dev->interfaces);
}

void softhca_interface_withdraw(struct softhca_interface *interface)
{
	hlist_del_rcu(&interface->hashed);
	list_del_rcu(&interface->link);
}

static struct softhca_interface *next_on(u64 network, int index, struct softhca_interface *previous)
{
	struct hlist_node *node = rcu_dereference_rtnl(*(previous ?
		&hlist_next_rcu(&previous->hashed) : &hlist_first_rcu(bucket(network, index))));

	for (; node; node = rcu_dereference_rtnl(hlist_next_rcu(node))) {
		struct softhca_interface *interface;

		interface = hlist_entry(node, struct softhca_interface, hashed);
		if (interface->index == index && interface->network == network)
			return interface;
	}
	return NULL;
}

struct softhca_interface *softhca_interface_next(const struct softhca_interface *one,
						 struct softhca_interface *previous)
{
	return next_on(one->network, one->index, previous);
}

/* While a netdev changes hands it has no owner for a moment, and any interface will do. */
struct softhca_interface *softhca_interface_find(u64 network, int index)
{
	struct softhca_interface *first = next_on(network, index, NULL), *interface = first;

	while (interface && !READ_ONCE(interface->owner))
		interface = next_on(network, index, interface);
	return interface ?: first;
}

struct softhca_interface *softhca_interface_of(struct softhca_device *dev, u64 network, int index)
{
	struct softhca_interface *interface = NULL;

	do
		interface = next_on(network, index, interface);
	while (interface && interface->dev != dev);
	return interface;
}

/* An IPv6 address counts while it is tentative, as it does for the RDMA core. Under RCU. */
bool softhca_interface_holds(const struct softhca_interface *interface,
			     const struct in6_addr *address)
{
	struct in_device *ipv4 = __in_dev_get_rcu(interface->netdev);
	const struct in_ifaddr *held;

	if (!ipv6_addr_v4mapped(address))
		return ipv6_mod_enabled() && ipv6_chk_addr_and_flags(interface->net, address,
								     interface->netdev, false, 1, 0);
	if (!ipv4)
		return false;
	in_dev_for_each_ifa_rcu(held, ipv4)
		if (held->ifa_local == address->s6_addr32[3])
			return true;
	return false;
}
