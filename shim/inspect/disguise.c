// SPDX-License-Identifier: GPL-2.0
/*
 * Makes a device look like a PCI adapter in sysfs. UCX goes up two levels from the ib_device's own
 * directory, and reads `vendor` and `device` there. An ib_device of ours cannot have a parent (see
 * sysfs.c), so only its directory is moved, to `infiniband/` beneath the adapter's.
 */
#include "shim/inspect/inspect.h"

#include <linux/device.h>

struct softhca_disguise {
	struct kobject directory;
	struct kobject *home; /* Where the driver core puts an ib_device. */
	const struct kobj_ns_type_operations *ns_type;
};

static const struct hca_format_info *format_of(struct device *adapter)
{
	return dev_get_drvdata(adapter);
}

static ssize_t vendor_show(struct device *adapter, struct device_attribute *attr, char *text)
{
	return sysfs_emit(text, "0x%04x\n", format_of(adapter)->disguise.pci_vendor_id);
}
static DEVICE_ATTR_RO(vendor);

static ssize_t device_show(struct device *adapter, struct device_attribute *attr, char *text)
{
	return sysfs_emit(text, "0x%04x\n", format_of(adapter)->disguise.part_id);
}
static DEVICE_ATTR_RO(device);

/* The directory has an entry for each network namespace, all of one name. */
static const struct kobj_ns_type_operations *directory_ns_type(const struct kobject *directory)
{
	return container_of(directory, struct softhca_disguise, directory)->ns_type;
}

static void directory_release(struct kobject *directory)
{
	kfree(container_of(directory, struct softhca_disguise, directory));
}

static const struct kobj_type directory_type = {
	.release = directory_release,
	.child_ns_type = AS_CHILD_NS_TYPE(directory_ns_type),
};

int softhca_disguise_create(struct softhca_device *dev)
{
	struct softhca_disguise *disguise = kzalloc(sizeof(*disguise), GFP_KERNEL);

	if (!disguise)
		return -ENOMEM;
	dev->disguise = disguise;
	disguise->ns_type = dev->ibdev.dev.class->ns_type;
	kobject_init(&disguise->directory, &directory_type);
	dev_set_drvdata(dev->adapter, (void *)dev->format);
	return kobject_add(&disguise->directory, &dev->adapter->kobj, "infiniband") ?:
		device_create_file(dev->adapter, &dev_attr_vendor) ?:
		device_create_file(dev->adapter, &dev_attr_device);
}

void softhca_disguise_destroy(struct softhca_disguise *disguise)
{
	kobject_put(&disguise->directory);
}

int softhca_disguise_put_on(struct softhca_disguise *disguise, struct device *entry)
{
	disguise->home = entry->kobj.parent;
	return kobject_move(&entry->kobj, &disguise->directory);
}

/* The driver core holds `home` for the entry, and lets go only if it finds the entry there. */
void softhca_disguise_take_off(struct softhca_disguise *disguise, struct device *entry)
{
	if (entry->kobj.parent == &disguise->directory && kobject_move(&entry->kobj, disguise->home))
		kobject_put(disguise->home);
}
