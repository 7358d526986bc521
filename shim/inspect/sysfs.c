// SPDX-License-Identifier: GPL-2.0
/*
 * What a device says of itself in sysfs. Programs look for its netdev in `parent`, as on rxe, or in
 * `device/net/`, as on a PCI adapter.
 *
 * `device` would come by itself if the ib_device had a parent. But SMC takes any parent for a
 * pci_dev, and iSER puts SCSI hosts beneath it that outlive this module. So there is none, and we
 * make the link ourselves.
 */
#include "shim/inspect/inspect.h"

#include <linux/device.h>
#include <linux/dma-mapping.h>

static struct softhca_device *device_of(struct device *device)
{
	return rdma_device_to_drv_device(device, struct softhca_device, ibdev);
}

#define ATTRIBUTE(name, pattern, member)                                                             \
	static ssize_t name##_show(struct device *device, struct device_attribute *attr, char *text) \
	{                                                                                            \
		return sysfs_emit(text, pattern "\n", device_of(device)->member);                     \
	}                                                                                            \
	static DEVICE_ATTR_RO(name)

ATTRIBUTE(parent, "%s", netdev->name);
ATTRIBUTE(hca_type, "%s", format->link_type);
ATTRIBUTE(board_id, "softhca_%s", format->name);
ATTRIBUTE(hw_rev, "%x", ibdev.attrs.hw_ver);

static struct attribute *attributes[] = {
	&dev_attr_parent.attr, &dev_attr_hca_type.attr, &dev_attr_board_id.attr,
	&dev_attr_hw_rev.attr, NULL,
};

static const struct attribute_group attribute_group = { .attrs = attributes };

const struct ib_device_ops softhca_sysfs_ops = { .device_group = &attribute_group };

/* An ib_device is in its class once for each network namespace. The link goes with each entry. */
static int interface_add_dev(struct device *device)
{
	struct softhca_device *dev = device_of(device);

	if (!softhca_is_ours(rdma_device_to_ibdev(device)))
		return 0;
	return sysfs_create_link(&device->kobj, &dev->adapter->kobj, "device") ?:
		dev->disguise ? softhca_disguise_put_on(dev->disguise, device) : 0;
}

static void interface_remove_dev(struct device *device)
{
	if (softhca_is_ours(rdma_device_to_ibdev(device)) && device_of(device)->disguise)
		softhca_disguise_take_off(device_of(device)->disguise, device);
}

static struct class_interface interface = {
	.add_dev = interface_add_dev,
	.remove_dev = interface_remove_dev,
};

int softhca_sysfs_init(void)
{
	/* The RDMA core does not export its class. */
	struct softhca_device *sample = ib_alloc_device(softhca_device, ibdev);

	if (!sample)
		return -ENOMEM;
	interface.class = sample->ibdev.dev.class;
	ib_dealloc_device(&sample->ibdev);
	return class_interface_register(&interface);
}

void softhca_sysfs_exit(void)
{
	class_interface_unregister(&interface);
}

int softhca_sysfs_create(struct softhca_device *dev)
{
	static atomic_t serial;
	struct device *adapter;
	char name[24];

	snprintf(name, sizeof(name), "softhca.%u", atomic_fetch_inc(&serial));
	adapter = root_device_register(name);
	if (IS_ERR(adapter))
		return PTR_ERR(adapter);
	dev->adapter = adapter;
	/* It is the device to which dma-bufs are attached. */
	dma_coerce_mask_and_coherent(adapter, DMA_BIT_MASK(64));
	dev->net_directory = kobject_create_and_add("net", &adapter->kobj);
	if (!dev->net_directory)
		return -ENOMEM;
	return dev->disguised ? softhca_disguise_create(dev) : 0;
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
	if (dev->disguise)
		softhca_disguise_destroy(dev->disguise);
	kobject_put(dev->net_directory);
	if (dev->adapter)
		root_device_unregister(dev->adapter);
}
