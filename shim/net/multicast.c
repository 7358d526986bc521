// SPDX-License-Identifier: GPL-2.0
/* Multicast groups: which QPs are attached to each, and the IP membership that brings its packets. */
#include "shim/net/net.h"

#include <linux/igmp.h>
#include <linux/inetdevice.h>
#include <linux/rtnetlink.h>
#include <net/addrconf.h>

struct group {
	struct list_head link;
	struct rcu_head rcu;
	struct in6_addr address;
	u32 members;
	u32 qpns[]; /* With HCA_NO_QPN in the gaps. */
};

static struct group *group_find(struct softhca_device *dev, const void *address)
{
	struct group *group;

	list_for_each_entry_rcu(group, &dev->groups, link, lockdep_is_held(&dev->groups_lock))
		if (!memcmp(&group->address, address, sizeof(group->address)))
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

static int set_ipv6_membership(struct net_device *netdev, const struct in6_addr *address, bool join)
{
	if (!ipv6_mod_enabled())
		return -EAFNOSUPPORT;
	return join ? ipv6_dev_mc_inc(netdev, address) : ipv6_dev_mc_dec(netdev, address);
}

static int set_membership(struct softhca_device *dev, const struct in6_addr *address, bool join)
{
	struct in_device *ipv4;
	int err = 0;

	rtnl_lock();
	ipv4 = __in_dev_get_rtnl(dev->netdev);
	if (!ipv6_addr_v4mapped(address))
		err = set_ipv6_membership(dev->netdev, address, join);
	else if (!ipv4)
		err = -EADDRNOTAVAIL;
	else if (join)
		ip_mc_inc_group(ipv4, address->s6_addr32[3]);
	else
		ip_mc_dec_group(ipv4, address->s6_addr32[3]);
	rtnl_unlock();
	return err;
}

static struct group *group_join(struct softhca_device *dev, const union ib_gid *gid)
{
	const struct hca_limits *limits = &dev->format->limits;
	struct group *group;
	u32 groups = 0;
	int err;

	list_for_each_entry(group, &dev->groups, link)
		groups++;
	if (groups == limits->max_multicast_groups)
		return ERR_PTR(groups ? -ENOMEM : -EOPNOTSUPP);
	group = kzalloc(struct_size(group, qpns, limits->max_group_members), GFP_KERNEL_ACCOUNT);
	if (!group)
		return ERR_PTR(-ENOMEM);
	memcpy(&group->address, gid, sizeof(group->address));
	err = set_membership(dev, &group->address, true);
	if (err) {
		kfree(group);
		return ERR_PTR(err);
	}
	list_add_rcu(&group->link, &dev->groups);
	return group;
}

static void group_leave(struct softhca_device *dev, struct group *group)
{
	set_membership(dev, &group->address, false);
	list_del_rcu(&group->link);
	kfree_rcu(group, rcu);
}

static int group_add(struct softhca_device *dev, struct group *group, u32 qpn)
{
	u32 *slot = group_slot(dev, group, HCA_NO_QPN);

	if (group_slot(dev, group, qpn))
		return 0;
	if (!slot)
		return -ENOMEM;
	WRITE_ONCE(*slot, qpn);
	group->members++;
	return 0;
}

static int attach_mcast(struct ib_qp *ibqp, union ib_gid *gid, u16 lid)
{
	struct softhca_device *dev = to_device(ibqp->device);
	struct group *group;
	int err;

	mutex_lock(&dev->groups_lock);
	group = group_find(dev, gid) ?: group_join(dev, gid);
	err = IS_ERR(group) ? PTR_ERR(group) : group_add(dev, group, ibqp->qp_num);
	mutex_unlock(&dev->groups_lock);
	return err;
}

static int detach_mcast(struct ib_qp *ibqp, union ib_gid *gid, u16 lid)
{
	struct softhca_device *dev = to_device(ibqp->device);
	struct group *group;
	u32 *slot;

	mutex_lock(&dev->groups_lock);
	group = group_find(dev, gid);
	slot = group ? group_slot(dev, group, ibqp->qp_num) : NULL;
	if (slot) {
		WRITE_ONCE(*slot, HCA_NO_QPN);
		if (!--group->members)
			group_leave(dev, group);
	}
	mutex_unlock(&dev->groups_lock);
	return slot ? 0 : -EINVAL;
}

const struct ib_device_ops softhca_multicast_ops = {
	.attach_mcast = attach_mcast,
	.detach_mcast = detach_mcast,
};

void softhca_multicast_leave_all(struct softhca_device *dev)
{
	struct group *group, *next;

	list_for_each_entry_safe(group, next, &dev->groups, link)
		group_leave(dev, group);
}

const u32 *softhca_multicast_members(struct softhca_device *dev, const struct in6_addr *address)
{
	struct group *group = group_find(dev, address);

	return group ? group->qpns : NULL;
}
