// SPDX-License-Identifier: GPL-2.0
/*
 * Multicast groups: which QPs are attached to each, and the IP memberships that bring its packets.
 *
 * A group is in one namespace, and each of the device's interfaces there is a member for as long as
 * both exist. All changes are made under the RTNL.
 */
#include "shim/net/net.h"

#include <linux/igmp.h>
#include <linux/inetdevice.h>
#include <linux/jhash.h>
#include <linux/rtnetlink.h>
#include <net/addrconf.h>

struct group {
	struct hlist_node link;
	struct rcu_head rcu;
	struct in6_addr address;
	u64 network;
	u32 members;
	u32 qpns[]; /* With HCA_NO_QPN in the gaps. */
};

static u32 hash_of(const struct in6_addr *address)
{
	return jhash2((const u32 *)address, sizeof(*address) / sizeof(u32), 0);
}

static struct group *group_find(struct softhca_device *dev, u64 network,
				const struct in6_addr *address)
{
	struct group *group;

	hash_for_each_possible_rcu(dev->groups, group, link, hash_of(address),
				   lockdep_rtnl_is_held())
		if (group->network == network && ipv6_addr_equal(&group->address, address))
			return group;
	return NULL;
}

static u32 *group_slot(struct softhca_device *dev, struct group *group, u32 qpn)
{
	u32 i;

	for (i = 0; i < dev->format->limits.max_group_members; i++)
		if (group->qpns[i] == qpn)
			return &group->qpns[i];
	return NULL;
}

static struct group *group_with(struct softhca_device *dev, const struct in6_addr *address, u32 qpn)
{
	struct group *group;

	hash_for_each_possible(dev->groups, group, link, hash_of(address))
		if (ipv6_addr_equal(&group->address, address) && group_slot(dev, group, qpn))
			return group;
	return NULL;
}

static int set_membership(struct net_device *netdev, const struct in6_addr *address, bool join)
{
	struct in_device *ipv4 = __in_dev_get_rtnl(netdev);

	if (!ipv6_addr_v4mapped(address)) {
		if (!ipv6_mod_enabled() || !__in6_dev_get(netdev))
			return 0;
		return join ? ipv6_dev_mc_inc(netdev, address) : ipv6_dev_mc_dec(netdev, address);
	}
	if (ipv4 && join)
		ip_mc_inc_group(ipv4, address->s6_addr32[3]);
	else if (ipv4)
		ip_mc_dec_group(ipv4, address->s6_addr32[3]);
	return 0;
}

static bool takes_part(const struct softhca_interface *interface, const struct group *group)
{
	return interface->network == group->network &&
	       (ipv6_addr_v4mapped(&group->address) ? interface->joined_ipv4 : interface->joined_ipv6);
}

/*
 * A netdev loses a protocol, with all its memberships, when its MTU falls below that protocol's
 * least. It gets a blank one when the MTU rises again.
 */
void softhca_multicast_follow(struct softhca_interface *interface, bool wanted)
{
	bool ipv4 = wanted && __in_dev_get_rtnl(interface->netdev);
	bool ipv6 = wanted && ipv6_mod_enabled() && __in6_dev_get(interface->netdev);
	struct group *group;
	int bucket;

	if (ipv4 == interface->joined_ipv4 && ipv6 == interface->joined_ipv6)
		return;
	hash_for_each(interface->dev->groups, bucket, group, link) {
		bool join = interface->network == group->network &&
			    (ipv6_addr_v4mapped(&group->address) ? ipv4 : ipv6);

		if (join != takes_part(interface, group))
			set_membership(interface->netdev, &group->address, join);
	}
	interface->joined_ipv4 = ipv4;
	interface->joined_ipv6 = ipv6;
}

/* Has the interfaces leave, as far as `end`, or all of them if that is NULL. */
static void leave(struct softhca_device *dev, struct group *group, struct softhca_interface *end)
{
	struct softhca_interface *interface;

	softhca_for_each_interface(interface, dev) {
		if (interface == end)
			return;
		if (takes_part(interface, group))
			set_membership(interface->netdev, &group->address, false);
	}
}

static int join(struct softhca_device *dev, struct group *group)
{
	struct softhca_interface *interface;
	int err;

	softhca_for_each_interface(interface, dev) {
		if (!takes_part(interface, group))
			continue;
		err = set_membership(interface->netdev, &group->address, true);
		if (err) {
			leave(dev, group, interface);
			return err;
		}
	}
	return 0;
}

static struct group *group_create(struct softhca_device *dev, u64 network,
				  const struct in6_addr *address)
{
	const struct hca_limits *limits = &dev->format->limits;
	struct group *group;
	int err;

	if (dev->group_count == limits->max_multicast_groups)
		return ERR_PTR(dev->group_count ? -ENOMEM : -EOPNOTSUPP);
	if (!ipv6_addr_v4mapped(address) && !ipv6_mod_enabled())
		return ERR_PTR(-EAFNOSUPPORT);
	group = kzalloc(struct_size(group, qpns, limits->max_group_members), GFP_KERNEL_ACCOUNT);
	if (!group)
		return ERR_PTR(-ENOMEM);
	group->address = *address;
	group->network = network;
	err = join(dev, group);
	if (err) {
		kfree(group);
		return ERR_PTR(err);
	}
	hash_add_rcu(dev->groups, &group->link, hash_of(address));
	dev->group_count++;
	return group;
}

static void group_destroy(struct softhca_device *dev, struct group *group)
{
	leave(dev, group, NULL);
	hash_del_rcu(&group->link);
	dev->group_count--;
	kfree_rcu(group, rcu);
}

/* A QP joins in its creator's namespace if the device has a netdev there, and else in the device's. */
static u64 network_for(struct softhca_device *dev, const struct softhca_qp *qp)
{
	struct softhca_interface *interface;

	softhca_for_each_interface(interface, dev)
		if (interface->network == qp->gate->hearing.network)
			return interface->network;
	return dev->network;
}

static int attach(struct softhca_device *dev, struct softhca_qp *qp, const struct in6_addr *address)
{
	u64 network = network_for(dev, qp);
	struct group *group;
	u32 *slot;

	if (group_with(dev, address, qp->ibqp.qp_num))
		return 0;
	group = group_find(dev, network, address) ?: group_create(dev, network, address);
	if (IS_ERR(group))
		return PTR_ERR(group);
	slot = group_slot(dev, group, HCA_NO_QPN);
	if (!slot)
		return -ENOMEM;
	WRITE_ONCE(*slot, qp->ibqp.qp_num);
	group->members++;
	return 0;
}

static int attach_mcast(struct ib_qp *ibqp, union ib_gid *gid, u16 lid)
{
	int err;

	rtnl_lock();
	err = attach(to_device(ibqp->device), to_qp(ibqp), softhca_address(gid));
	rtnl_unlock();
	return err;
}

static int detach_mcast(struct ib_qp *ibqp, union ib_gid *gid, u16 lid)
{
	struct softhca_device *dev = to_device(ibqp->device);
	struct group *group;

	rtnl_lock();
	group = group_with(dev, softhca_address(gid), ibqp->qp_num);
	if (group) {
		WRITE_ONCE(*group_slot(dev, group, ibqp->qp_num), HCA_NO_QPN);
		if (!--group->members)
			group_destroy(dev, group);
	}
	rtnl_unlock();
	return group ? 0 : -EINVAL;
}

const struct ib_device_ops softhca_multicast_ops = {
	.attach_mcast = attach_mcast,
	.detach_mcast = detach_mcast,
};

void softhca_multicast_destroy(struct softhca_device *dev)
{
	struct hlist_node *next;
	struct group *group;
	int bucket;

	hash_for_each_safe(dev->groups, bucket, next, group, link)
		group_destroy(dev, group);
}

const u32 *softhca_multicast_members(const struct softhca_interface *interface,
				     const struct in6_addr *address)
{
	struct group *group = group_find(interface->dev, interface->network, address);

	return group ? group->qpns : NULL;
}
