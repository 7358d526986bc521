// SPDX-License-Identifier: GPL-2.0
/*
 * A device's life, from `rdma link add` until it or its netdev is deleted.
 *
 * We share driver ids with in-tree drivers, which cast any device that they find by netdev and id.
 * So ib_device_set_netdev() is never called, and a list of our own follows the netdevs.
 */
#include "shim/device.h"

#include <linux/etherdevice.h>
#include <linux/if_vlan.h>
#include <linux/rtnetlink.h>
#include <net/addrconf.h>

#include "shim/inspect/inspect.h"
#include "shim/net/net.h"
#include "shim/paging/paging.h"
#include "shim/verbs/verbs.h"

/* Unregistering is idempotent, and waits for anyone else who is doing it. */
static void device_remove(struct work_struct *work)
{
	struct softhca_device *dev = container_of(work, struct softhca_device, removal);

	wait_for_completion(&dev->settled);
	ib_unregister_device(&dev->ibdev);
	put_device(&dev->ibdev.dev);
}

static void device_remove_soon(struct softhca_device *dev)
{
	get_device(&dev->ibdev.dev);
	if (!queue_work(softhca_wq[WQ_OF_REMOVALS], &dev->removal))
		put_device(&dev->ibdev.dev);
}

/* Its netdevs have gone, but the devices that were on them may not have closed their sockets yet. */
static void namespace_exit(struct list_head *nets)
{
	flush_workqueue(softhca_wq[WQ_OF_REMOVALS]);
}

static struct pernet_operations namespace_ops = { .exit_batch = namespace_exit };

/* Undoes as much of device_build() as was done. No verbs objects remain. */
static void device_dealloc(struct ib_device *ibdev)
{
	struct softhca_device *dev = to_device(ibdev);

	rtnl_lock();
	/* The removal outlasts this call, so whoever flushes it knows that our code has returned. */
	device_remove_soon(dev);
	softhca_topology_remove(dev);
	softhca_multicast_destroy(dev);
	rtnl_unlock();
	synchronize_net();
	cancel_work_sync(&dev->rescan);

	hrtimer_cancel(&dev->sender.release);
	softhca_sender_drop_delayed(&dev->sender);
	softhca_sysfs_destroy(dev);
	hca_device_destroy(dev->core);
	kvfree(dev->failures);
	free_percpu(dev->counters);
	xa_destroy(&dev->qps);
	dev_put(dev->real_netdev);
	dev_put(dev->netdev);
	softhca_pagers_settle();
}

static const struct ib_device_ops *const verbs[] = {
	&softhca_ah_ops,      &softhca_context_ops, &softhca_counter_ops,   &softhca_cq_ops,
	&softhca_inspect_ops, &softhca_mr_ops,	    &softhca_multicast_ops, &softhca_pma_ops,
	&softhca_port_ops,    &softhca_post_ops,    &softhca_qp_ops,	    &softhca_srq_ops,
	&softhca_sysfs_ops,
};

static void device_describe(struct softhca_device *dev)
{
	struct ib_device *ibdev = &dev->ibdev;
	size_t i;

	snprintf(ibdev->node_desc, sizeof(ibdev->node_desc), "%s", dev->format->link_type);
	ibdev->node_type = RDMA_NODE_IB_CA;
	ibdev->phys_port_cnt = 1;
	ibdev->num_comp_vectors = num_possible_cpus();
	ibdev->uverbs_cmd_mask |=
		BIT_ULL(IB_USER_VERBS_CMD_POST_SEND) | BIT_ULL(IB_USER_VERBS_CMD_REQ_NOTIFY_CQ);

	ibdev->ops.owner = THIS_MODULE;
	ibdev->ops.driver_id = dev->format->driver_id;
	ibdev->ops.uverbs_abi_ver = dev->format->abi_version;
	ibdev->ops.dealloc_driver = device_dealloc;
	for (i = 0; i < ARRAY_SIZE(verbs); i++)
		ib_set_device_ops(ibdev, verbs[i]);
	softhca_mlx5_describe(ibdev);
}

static bool guid_is_taken(__be64 guid)
{
	struct softhca_device *dev;

	softhca_for_each_device(dev)
		if (dev->ibdev.node_guid == guid)
			return true;
	return false;
}

/*
 * The connection manager tells peers apart by GUID, so no two devices may share one. VLANs and
 * ipvlans have their parent's MAC address, and a number of their own. Other netdevs have no MAC
 * address, or share one as a bond's slaves do, and get a random GUID.
 */
static __be64 choose_guid(const struct net_device *netdev)
{
	u16 number = is_vlan_dev(netdev) ? vlan_dev_vlan_id(netdev) : netdev->dev_id;
	u8 mac[ETH_ALEN] __aligned(2) = {};
	u8 guid[sizeof(__be64)];

	if (netdev->addr_len == ETH_ALEN)
		memcpy(mac, netdev->dev_addr, ETH_ALEN);
	for (;; eth_random_addr(mac)) {
		addrconf_addr_eui48(guid, mac);
		if (number)
			put_unaligned_be16(number, &guid[3]);
		if (!is_zero_ether_addr(mac) && !guid_is_taken(get_unaligned((__be64 *)guid)))
			return get_unaligned((__be64 *)guid);
	}
}

static struct softhca_device *device_alloc(const struct hca_device_config *config,
					   struct net_device *netdev)
{
	struct softhca_device *dev = ib_alloc_device(softhca_device, ibdev);

	if (!dev)
		return NULL;
	dev->format = hca_format(config->format);
	dev->batching = config->batching;
	/* The caller keeps this namespace alive, and device_claim_netdev() checks that it is the netdev's. */
	dev->net = current->nsproxy->net_ns;
	dev->network = dev->net->net_cookie;
	/* In exclusive mode a device is seen in only one namespace, and by default that is the initial. */
	if (!rdma_dev_access_netns(&dev->ibdev, dev->net))
		write_pnet(&dev->ibdev.coredev.rdma_net, dev->net);
	dev->netdev = netdev;
	dev->real_netdev = is_vlan_dev(netdev) ? vlan_dev_real_dev(netdev) : netdev;
	dev_hold(dev->netdev);
	dev_hold(dev->real_netdev);
	xa_init(&dev->qps);
	softhca_sender_init(&dev->sender);
	INIT_LIST_HEAD(&dev->interfaces);
	hash_init(dev->groups);
	INIT_LIST_HEAD(&dev->bindings);
	mutex_init(&dev->bindings_lock);
	init_completion(&dev->settled);
	INIT_WORK(&dev->removal, device_remove);
	INIT_WORK(&dev->rescan, softhca_topology_rescan);
	device_describe(dev);
	return dev;
}

/* From here on the notifier sees the netdev go, and its namespace waits for us. */
static int device_claim_netdev(struct softhca_device *dev)
{
	struct softhca_device *other = softhca_device_on(dev->netdev);

	if (dev->netdev->reg_state != NETREG_REGISTERED || !net_eq(dev_net(dev->netdev), dev->net))
		return -ENODEV;
	if (other) {
		pr_err("%s already has the device %s\n", dev->netdev->name,
		       dev_name(&other->ibdev.dev));
		return -EEXIST;
	}
	dev->ibdev.node_guid = choose_guid(dev->netdev);
	softhca_sysfs_follow_netdev(dev);
	softhca_port_follow_netdev(dev);
	return softhca_topology_add(dev);
}

static int device_build(struct softhca_device *dev, const struct hca_device_config *config,
			const char *name)
{
	int err;

	dev->counters = alloc_percpu(struct softhca_counters);
	if (!dev->counters)
		return -ENOMEM;
	err = hca_device_create(config, &dev->core) ?: softhca_sysfs_create(dev) ?:
		softhca_failures_create(dev);
	if (err)
		return err;

	rtnl_lock();
	err = device_claim_netdev(dev);
	rtnl_unlock();
	return err ?: ib_register_device(&dev->ibdev, name, NULL);
}

int softhca_device_add(const struct softhca_settings *settings, const char *name,
		       struct net_device *netdev)
{
	const struct hca_device_config *config = &settings->core;
	static DEFINE_MUTEX(one_at_a_time);
	struct softhca_device *dev = device_alloc(config, netdev);
	int err;

	if (!dev)
		return -ENOMEM;
	dev->gids = settings->gids;
	dev->disguised = settings->disguised && dev->format->disguise.vendor_id;

	/* Once it is registered, anyone can delete it. */
	get_device(&dev->ibdev.dev);
	/* A device can take addresses only from one that has finished registering. */
	mutex_lock(&one_at_a_time);
	err = device_build(dev, config, name);
	mutex_unlock(&one_at_a_time);
	if (err == -ENFILE)
		pr_err("the name %s is taken\n", name);
	if (err) {
		ib_dealloc_device(&dev->ibdev);
	} else if (ib_device_try_get(&dev->ibdev)) {
		rtnl_lock();
		softhca_port_announce(dev);
		rtnl_unlock();
		ib_device_put(&dev->ibdev);
	}
	complete_all(&dev->settled);
	put_device(&dev->ibdev.dev);
	return err;
}

static int netdev_event(struct notifier_block *block, unsigned long event, void *info)
{
	struct net_device *netdev = netdev_notifier_info_to_dev(info);
	struct softhca_device *dev = softhca_device_on(netdev);

	softhca_topology_follow(netdev, event);
	if (!dev)
		return NOTIFY_DONE;
	switch (event) {
	case NETDEV_UNREGISTER:
		softhca_topology_remove(dev);
		device_remove_soon(dev);
		break;
	case NETDEV_CHANGENAME:
		softhca_sysfs_follow_netdev(dev);
		break;
	case NETDEV_UP:
	case NETDEV_CHANGE:
	case NETDEV_DOWN:
	case NETDEV_CHANGEMTU:
		softhca_port_follow_netdev(dev);
		break;
	}
	return NOTIFY_OK;
}

static struct notifier_block netdev_notifier = { .notifier_call = netdev_event };

int softhca_devices_init(void)
{
	int err = register_pernet_subsys(&namespace_ops);

	if (err)
		return err;
	err = register_netdevice_notifier(&netdev_notifier);
	if (err)
		unregister_pernet_subsys(&namespace_ops);
	return err;
}

void softhca_devices_exit(void)
{
	struct softhca_device *dev;

	rtnl_lock();
	softhca_for_each_device(dev)
		device_remove_soon(dev);
	rtnl_unlock();
	flush_workqueue(softhca_wq[WQ_OF_REMOVALS]);

	unregister_netdevice_notifier(&netdev_notifier);
	unregister_pernet_subsys(&namespace_ops);
	drain_workqueue(softhca_wq[WQ_OF_REMOVALS]);
}
