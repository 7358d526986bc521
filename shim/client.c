// SPDX-License-Identifier: GPL-2.0
/*
 * The RDMA core tells its clients, and not a device's driver, that the device has been renamed or
 * is about to go. So softhca is a client of its own devices.
 */
#include "shim/device.h"

#include <linux/kmod.h>

#include "shim/inspect/inspect.h"
#include "shim/paging/paging.h"

static int client_add(struct ib_device *ibdev)
{
	if (!softhca_is_ours(ibdev))
		return -EOPNOTSUPP;
	WRITE_ONCE(to_device(ibdev)->leaving, false); /* It may have come from another namespace. */
	softhca_debugfs_add(to_device(ibdev));
	return 0;
}

static void client_rename(struct ib_device *ibdev, void *data)
{
	softhca_debugfs_remove(to_device(ibdev));
	softhca_debugfs_add(to_device(ibdev));
}

static void client_remove(struct ib_device *ibdev, void *data)
{
	WRITE_ONCE(to_device(ibdev)->leaving, true);
	softhca_pagers_wake_waiters();
	softhca_debugfs_remove(to_device(ibdev));
}

static struct ib_client client = {
	.name = "softhca",
	.add = client_add,
	.rename = client_rename,
	.remove = client_remove,
};

int softhca_client_init(void)
{
	int err;

	/* Clients hear of a removal newest first, and we must hear before uverbs destroys objects. */
	request_module("ib_uverbs");
	softhca_debugfs_init();
	err = ib_register_client(&client);
	if (err)
		softhca_debugfs_exit();
	return err;
}

void softhca_client_exit(void)
{
	ib_unregister_client(&client);
	softhca_debugfs_exit();
}
