// SPDX-License-Identifier: GPL-2.0
/*
 * Keeps each device's interfaces and GIDs in step with the netdevs that are stacked on its own.
 *
 * Any event can change who owns what, several netdevs away. So we do not reason from the event: we
 * walk up from each device's netdev, make the interfaces that are missing, and remove the rest. That
 * is done before the notifier returns, so nothing of ours outlasts a netdev's stay in a namespace.
 */
#include "shim/net/net.h"

#include <linux/if_arp.h>
#include <linux/inetdevice.h>
#include <linux/rtnetlink.h>
#include <net/addrconf.h>
#include <rdma/ib_cache.h>

struct change {
	const struct net_device *subject;
	bool failover; /* The RDMA core moves a bond's GIDs by itself. */
	bool device_left; /* It does not know that there are addresses to inherit. */
};

void softhca_topology_rescan(struct work_struct *work)
{
	struct ib_device *ibdev = &container_of(work, struct softhca_device, rescan)->ibdev;

	if (!ib_device_try_get(ibdev))
		return;
	rdma_roce_rescan_device(ibdev);
	ib_device_put(ibdev);
}

/* A rescan takes the RTNL. */
static void ask_for_gids(struct softhca_device *dev)
{
	queue_work(system_dfl_wq, &dev->rescan);
}

static void give_up_gids(struct softhca_interface *interface)
{
	struct ib_device *ibdev = &interface->dev->ibdev;

	if (!ib_device_try_get(ibdev))
		return;
	roce_del_all_netdev_gids(ibdev, SOFTHCA_PORT, interface->netdev);
	ib_device_put(ibdev);
}

/* False while a netdev is being deleted, or is between two namespaces. */
static bool is_listed(const struct net_device *netdev)
{
	return __dev_get_by_index(dev_net(netdev), netdev->ifindex) == netdev;
}

static struct softhca_interface *interface_create(struct softhca_device *dev,
						  struct net_device *netdev)
{
	struct softhca_interface *interface = kzalloc(sizeof(*interface), GFP_KERNEL);
	int err = interface ? softhca_receivers_get(dev_net(netdev)) : -ENOMEM;

	if (err) {
		kfree(interface);
		return ERR_PTR(err);
	}
	interface->dev = dev;
	interface->netdev = netdev;
	interface->net = dev_net(netdev);
	interface->network = interface->net->net_cookie;
	interface->index = netdev->ifindex;
	interface->vlan = HCA_NO_VLAN;
	interface->owner = softhca_owner_of(netdev) == dev;
	softhca_interface_publish(interface);
	return interface;
}

static void interface_destroy(struct softhca_interface *interface)
{
	softhca_interface_withdraw(interface);
	softhca_multicast_follow(interface, false);
	softhca_routes_forget(interface->dev, interface->net);
	softhca_sender_drop_delayed(&interface->dev->sender);
	softhca_receivers_put(interface->net);
	kfree_rcu(interface, rcu);
}

/* The RDMA core finds a datagram's GID by its VLAN, so we must name the one that it would. */
static u16 vlan_of(struct net_device *netdev)
{
	struct ib_gid_attr gid = {};
	u16 vlan;

	RCU_INIT_POINTER(gid.ndev, netdev);
	return rdma_read_gid_l2_fields(&gid, &vlan, NULL) || vlan >= VLAN_N_VID ? HCA_NO_VLAN : vlan;
}

static void interface_update(struct softhca_interface *interface, const struct change *change)
{
	bool owner = softhca_owner_of(interface->netdev) == interface->dev;

	interface->still_wanted = true;
	WRITE_ONCE(interface->vlan, vlan_of(interface->netdev));
	softhca_multicast_follow(interface, true);
	if (owner == interface->owner)
		return;
	WRITE_ONCE(interface->owner, owner);
	if (change->failover)
		return;
	if (owner)
		ask_for_gids(interface->dev);
	else
		give_up_gids(interface);
}

static int adopt_one(struct softhca_device *dev, struct net_device *netdev,
		     const struct change *change)
{
	struct softhca_interface *interface;

	interface = softhca_interface_of(dev, dev_net(netdev)->net_cookie, netdev->ifindex);
	if (!interface) {
		interface = interface_create(dev, netdev);
		if (interface == ERR_PTR(-EADDRINUSE) && netdev == change->subject)
			pr_err_ratelimited("UDP port %d is taken in the namespace of %s; is rdma_rxe loaded?\n",
					   ROCE_V2_UDP_DPORT, netdev->name);
		if (IS_ERR(interface))
			return PTR_ERR(interface);
		if (change->device_left)
			ask_for_gids(dev);
	}
	interface_update(interface, change);
	return 0;
}

/* Returns the error for `netdev` itself. One above it that fails is tried again at the next event. */
static int adopt(struct softhca_device *dev, struct net_device *netdev, const struct change *change)
{
	int err = is_listed(netdev) ? adopt_one(dev, netdev, change) : -ENODEV;
	struct list_head *position;
	struct net_device *upper;

	netdev_for_each_upper_dev_rcu(netdev, upper, position)
		if (softhca_borrows_device(upper))
			adopt(dev, upper, change);
	return err;
}

static void follow(const struct change *change)
{
	struct softhca_interface *interface, *next;
	struct softhca_device *dev;

	softhca_for_each_device(dev) {
		list_for_each_entry(interface, &dev->interfaces, link)
			interface->still_wanted = false;
		adopt(dev, dev->netdev, change);
		list_for_each_entry_safe(interface, next, &dev->interfaces, link) {
			if (interface->still_wanted)
				continue;
			/* The RDMA core sees a netdev go, but not that a nearer device has it now. */
			if (interface->owner && is_listed(interface->netdev) &&
			    netdev_has_upper_dev(dev->netdev, interface->netdev))
				give_up_gids(interface);
			interface_destroy(interface);
		}
	}
}

void softhca_topology_follow(struct net_device *netdev, unsigned long event)
{
	switch (event) {
	case NETDEV_REGISTER:
	case NETDEV_UNREGISTER:
	case NETDEV_UP:
	case NETDEV_DOWN:
	case NETDEV_CHANGE:
	case NETDEV_CHANGEMTU:
	case NETDEV_CHANGEUPPER:
	case NETDEV_BONDING_FAILOVER:
		follow(&(struct change){ netdev, .failover = event == NETDEV_BONDING_FAILOVER });
	}
}

int softhca_topology_add(struct softhca_device *dev)
{
	const struct change change = { dev->netdev };
	int err;

	softhca_owners_add(dev);
	err = adopt_one(dev, dev->netdev, &change);
	if (err)
		softhca_owners_remove(dev);
	else
		follow(&change);
	return err;
}

void softhca_topology_remove(struct softhca_device *dev)
{
	struct softhca_interface *interface, *next;

	if (hlist_unhashed(&dev->link))
		return;
	softhca_owners_remove(dev);
	follow(&(struct change){ .device_left = true });
	list_for_each_entry_safe(interface, next, &dev->interfaces, link)
		interface_destroy(interface);
}

/* The RDMA core hears of new addresses only on Ethernet. On other netdevs it has to be told to look. */
static int address_event(struct net_device *netdev, unsigned long event)
{
	struct softhca_device *dev;

	if (event != NETDEV_UP || netdev->type == ARPHRD_ETHER)
		return NOTIFY_DONE;
	rcu_read_lock();
	dev = softhca_device_on(netdev);
	if (dev)
		ask_for_gids(dev);
	rcu_read_unlock();
	return NOTIFY_OK;
}

static int ipv4_address_event(struct notifier_block *block, unsigned long event, void *address)
{
	return address_event(((struct in_ifaddr *)address)->ifa_dev->dev, event);
}

static int ipv6_address_event(struct notifier_block *block, unsigned long event, void *address)
{
	return address_event(((struct inet6_ifaddr *)address)->idev->dev, event);
}

static struct notifier_block ipv4_notifier = { .notifier_call = ipv4_address_event };
static struct notifier_block ipv6_notifier = { .notifier_call = ipv6_address_event };

int softhca_topology_init(void)
{
	int err = register_inetaddr_notifier(&ipv4_notifier);

	if (err || !IS_ENABLED(CONFIG_IPV6))
		return err;
	err = register_inet6addr_notifier(&ipv6_notifier);
	if (err)
		unregister_inetaddr_notifier(&ipv4_notifier);
	return err;
}

void softhca_topology_exit(void)
{
	if (IS_ENABLED(CONFIG_IPV6))
		unregister_inet6addr_notifier(&ipv6_notifier);
	unregister_inetaddr_notifier(&ipv4_notifier);
}
