// SPDX-License-Identifier: GPL-2.0
/*
 * A device's life, from `rdma link add` until it or its netdev is deleted.
 *
 * We share driver ids with in-tree drivers, which cast any device that they find by netdev and id.
 * So ib_device_set_netdev() is never called, and a list of our own follows the netdevs.
 */
#include "shim/softhca.h"

#include <linux/if_arp.h>
#include <linux/if_vlan.h>
#include <linux/rtnetlink.h>
#include <net/addrconf.h>

#include "shim/net/net.h"

static LIST_HEAD(devices); /* Under the RTNL. */
static struct workqueue_struct *removals;

static struct softhca_device *device_on(const struct net_device *netdev)
{
	struct softhca_device *dev;

	list_for_each_entry(dev, &devices, link)
		if (dev->netdev == netdev)
			return dev;
	return NULL;
}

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
	if (!queue_work(removals, &dev->removal))
		put_device(&dev->ibdev.dev);
}

static void device_check_speed(struct work_struct *work)
{
	rtnl_lock();
	softhca_port_read_speed(container_of(work, struct softhca_device, speed_check));
	rtnl_unlock();
}

/* Its netdevs have gone, but the devices that were on them may not have closed their sockets yet. */
static void namespace_exit(struct list_head *nets)
{
	flush_workqueue(removals);
}

static struct pernet_operations namespace_ops = { .exit_batch = namespace_exit };

/* Undoes as much of device_build() as was done. No verbs objects remain. */
static void device_dealloc(struct ib_device *ibdev)
{
	struct softhca_device *dev = to_device(ibdev);

	softhca_receiver_remove(dev);
	softhca_multicast_leave_all(dev);
	softhca_sender_destroy(dev->sender);

	rtnl_lock();
	/* The removal outlasts this call, so whoever flushes it knows that our code has returned. */
	device_remove_soon(dev);
	list_del(&dev->link);
	rtnl_unlock();
	cancel_work_sync(&dev->speed_check);

	softhca_sysfs_destroy(dev);
	hca_device_destroy(dev->core);
	free_percpu(dev->counters);
	xa_destroy(&dev->qps);
	dev_put(dev->real_netdev);
	dev_put(dev->netdev);
}

static const struct ib_device_ops *const verbs[] = {
	&softhca_ah_ops,      &softhca_context_ops, &softhca_counter_ops,   &softhca_cq_ops,
	&softhca_inspect_ops, &softhca_mr_ops,	    &softhca_multicast_ops, &softhca_port_ops,
	&softhca_post_ops,    &softhca_qp_ops,	    &softhca_srq_ops,	    &softhca_sysfs_ops,
};

static void device_describe(struct softhca_device *dev)
{
	struct ib_device *ibdev = &dev->ibdev;
	u8 *guid = (u8 *)&ibdev->node_guid;
	size_t i;

	snprintf(ibdev->node_desc, sizeof(ibdev->node_desc), "%s", dev->format->link_type);
	ibdev->node_type = RDMA_NODE_IB_CA;
	ibdev->phys_port_cnt = 1;
	ibdev->num_comp_vectors = num_possible_cpus();
	ibdev->uverbs_cmd_mask |=
		BIT_ULL(IB_USER_VERBS_CMD_POST_SEND) | BIT_ULL(IB_USER_VERBS_CMD_REQ_NOTIFY_CQ);

	/* The VLANs of one netdev share its MAC address. */
	addrconf_addr_eui48(guid, dev->netdev->dev_addr);
	if (is_vlan_dev(dev->netdev))
		*(__be16 *)&guid[3] = htons(vlan_dev_vlan_id(dev->netdev));

	ibdev->ops.owner = THIS_MODULE;
	ibdev->ops.driver_id = dev->format->driver_id;
	ibdev->ops.uverbs_abi_ver = dev->format->abi_version;
	ibdev->ops.dealloc_driver = device_dealloc;
	for (i = 0; i < ARRAY_SIZE(verbs); i++)
		ib_set_device_ops(ibdev, verbs[i]);
}

static struct softhca_device *device_alloc(u32 format, struct net_device *netdev)
{
	struct softhca_device *dev = ib_alloc_device(softhca_device, ibdev);

	if (!dev)
		return NULL;
	dev->format = hca_format(format);
	dev->netdev = netdev;
	dev->real_netdev = is_vlan_dev(netdev) ? vlan_dev_real_dev(netdev) : netdev;
	dev_hold(dev->netdev);
	dev_hold(dev->real_netdev);
	xa_init(&dev->qps);
	INIT_LIST_HEAD(&dev->link);
	INIT_LIST_HEAD(&dev->groups);
	INIT_LIST_HEAD(&dev->bindings);
	mutex_init(&dev->groups_lock);
	mutex_init(&dev->bindings_lock);
	init_completion(&dev->settled);
	INIT_WORK(&dev->removal, device_remove);
	INIT_WORK(&dev->speed_check, device_check_speed);
	device_describe(dev);
	return dev;
}

/* From here on the notifier sees the netdev go, and its namespace waits for us. */
static int device_claim_netdev(struct softhca_device *dev)
{
	struct softhca_device *other = device_on(dev->netdev);

	if (dev->netdev->reg_state != NETREG_REGISTERED ||
	    !net_eq(dev_net(dev->netdev), current->nsproxy->net_ns))
		return -ENODEV;
	if (other) {
		pr_err("%s already has the device %s\n", dev->netdev->name,
		       dev_name(&other->ibdev.dev));
		return -EEXIST;
	}
	dev->net = dev_net(dev->netdev);
	list_add(&dev->link, &devices);
	softhca_sysfs_follow_netdev(dev);
	softhca_port_read_speed(dev);
	softhca_port_follow_netdev(dev);
	return 0;
}

static int device_build(struct softhca_device *dev, const struct hca_device_config *config,
			const char *name)
{
	int err;

	dev->batching = config->batching;
	dev->counters = alloc_percpu(struct softhca_counters);
	if (!dev->counters)
		return -ENOMEM;
	err = hca_device_create(config, &dev->core) ?: softhca_sysfs_create(dev);
	if (err)
		return err;

	rtnl_lock();
	err = device_claim_netdev(dev);
	rtnl_unlock();
	if (err)
		return err;

	return softhca_sender_create(dev) ?: softhca_receiver_add(dev) ?:
		ib_register_device(&dev->ibdev, name, NULL);
}

int softhca_device_add(const struct hca_device_config *config, const char *name,
		       struct net_device *netdev)
{
	struct softhca_device *dev;
	int err;

	if (netdev->type != ARPHRD_ETHER) {
		pr_err("%s is not an Ethernet netdev\n", netdev->name);
		return -EINVAL;
	}
	dev = device_alloc(config->format, netdev);
	if (!dev)
		return -ENOMEM;

	/* Once it is registered, anyone can delete it. */
	get_device(&dev->ibdev.dev);
	err = device_build(dev, config, name);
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
	struct softhca_device *dev = device_on(netdev_notifier_info_to_dev(info));

	if (!dev)
		return NOTIFY_DONE;
	switch (event) {
	case NETDEV_UNREGISTER:
		device_remove_soon(dev);
		break;
	case NETDEV_CHANGENAME:
		softhca_sysfs_follow_netdev(dev);
		break;
	case NETDEV_UP:
	case NETDEV_CHANGE:
		queue_work(system_dfl_wq, &dev->speed_check);
		fallthrough;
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
	int err;

	removals = alloc_workqueue("softhca_removal", WQ_UNBOUND, 0);
	if (!removals)
		return -ENOMEM;
	err = register_pernet_subsys(&namespace_ops);
	if (err)
		goto destroy_queue;
	err = register_netdevice_notifier(&netdev_notifier);
	if (err)
		goto forget_namespaces;
	return 0;

forget_namespaces:
	unregister_pernet_subsys(&namespace_ops);
destroy_queue:
	destroy_workqueue(removals);
	return err;
}

void softhca_devices_exit(void)
{
	struct softhca_device *dev;

	rtnl_lock();
	list_for_each_entry(dev, &devices, link)
		device_remove_soon(dev);
	rtnl_unlock();
	flush_workqueue(removals);

	unregister_netdevice_notifier(&netdev_notifier);
	unregister_pernet_subsys(&namespace_ops);
	destroy_workqueue(removals);
}
