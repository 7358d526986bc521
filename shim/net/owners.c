// SPDX-License-Identifier: GPL-2.0
/*
 * Decides which device has a netdev's addresses.
 *
 * The RDMA core offers an address to every device beneath its netdev. But rdma_cm listens on only
 * one of them, and a packet can go to only one, so each netdev has one owner: the device on it, or
 * else the nearest beneath it. Of several side by side it is the one on a bond's active slave, or
 * else the oldest.
 */
#include "shim/net/net.h"

#include <linux/if_arp.h>
#include <net/bonding.h>

HLIST_HEAD(softhca_devices);

void softhca_owners_add(struct softhca_device *dev)
{
	static u64 added;

	dev->serial = added++;
	hlist_add_head_rcu(&dev->link, &softhca_devices);
}

void softhca_owners_remove(struct softhca_device *dev)
{
	hlist_del_init_rcu(&dev->link);
}

struct softhca_device *softhca_device_on(const struct net_device *netdev)
{
	struct softhca_device *dev;

	softhca_for_each_device(dev)
		if (dev->netdev == netdev)
			return dev;
	return NULL;
}

/* The RDMA core follows only Ethernet netdevs. Its GIDs for any other would keep that netdev for ever. */
bool softhca_borrows_device(const struct net_device *netdev)
{
	return netdev->type == ARPHRD_ETHER && !softhca_device_on(netdev);
}

static bool stands_by(struct net_device *lower, struct net_device *upper)
{
	struct net_device *active;

	if (!netif_is_bond_master(upper))
		return false;
	active = bond_option_active_slave_get_rcu(netdev_priv(upper));
	return active ? active != lower : !netif_running(lower) || !netif_carrier_ok(lower);
}

/* The kernel stacks netdevs no more than MAX_NEST_DEV deep, which bounds the recursion. */
struct softhca_device *softhca_owner_of(struct net_device *netdev)
{
	struct list_head *position = &netdev->adj_list.lower;
	struct softhca_device *oldest[2] = {}; /* Of the active, and of those that stand by. */
	struct net_device *lower;

	if (!softhca_borrows_device(netdev))
		return softhca_device_on(netdev);
	while ((lower = netdev_next_lower_dev_rcu(netdev, &position))) {
		struct softhca_device **best = &oldest[stands_by(lower, netdev)];
		struct softhca_device *dev = softhca_owner_of(lower);

		if (dev && (!*best || dev->serial < (*best)->serial))
			*best = dev;
	}
	return oldest[0] ?: oldest[1];
}
