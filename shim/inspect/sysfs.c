// SPDX-License-Identifier: GPL-2.0
/*
 * Where programs look for a device's netdev: in `parent`, as on rxe, or in `device/net/`, as on a
 * PCI adapter. The second needs a parent device, which exists for that alone.
 */
#include "shim/softhca.h"

#include <linux/device.h>

static ssize_t parent_show(struct device *device, struct device_attribute *attr, char *text)
{
	struct softhca_device *dev = rdma_device_to_drv_device(device, struct softhca_device, ibdev);

	return sysfs_emit(text, "%s\n", dev->netdev->name);
}
static DEVICE_ATTR_RO(parent);

static struct attribute *attributes[] = { &dev_attr_parent.attr, NULL };
static const struct attribute_group attribute_group = { .attrs = attributes };

const struct ib_device_ops softhca_sysfs_ops = { .device_group = &attribute_group };

int softhca_sysfs_create(struct softhca_device *dev)
{
	static atomic_t serial;
	struct device *parent;
	char name[24];

	snprintf(name, sizeof(name), "softhca.%u", atomic_fetch_inc(&serial));
	parent = root_device_register(name);
	if (IS_ERR(parent))
		return PTR_ERR(parent);
	dev->ibdev.dev.parent = parent;
	dev->net_directory = kobject_create_and_add("net", &parent->kobj);
	return dev->net_directory ? 0 : -ENOMEM;
}

void softhca_sysfs_follow_netdev(struct softhca_device *dev)
{
	if (dev->net_entry[0])
		sysfs_remove_link(dev->net_directory, dev->net_entry);
	strscpy(dev->net_entry, dev->netdev->name, sizeof(dev->net_entry));
	if (sysfs_create_link(dev->net_directory, &dev->netdev->dev.kobj, dev->net_entry))
		dev->net_entry[0] = '\0';
}

void softhca_sysfs_destroy(struct softhca_device *dev)
{
	kobject_put(dev->net_directory);
	if (dev->ibdev.dev.parent)
		root_device_unregister(dev->ibdev.dev.parent);
}
