// SPDX-License-Identifier: GPL-2.0
/* The module: its parameters, its link types, and the order in which its parts start and stop. */
#include "shim/device.h"

#include <linux/module.h>
#include <rdma/rdma_netlink.h>

#include "shim/inspect/inspect.h"
#include "shim/net/net.h"
#include "shim/paging/paging.h"

static bool gso = true;
module_param(gso, bool, 0644);
MODULE_PARM_DESC(gso, "New devices send packets in batches (default: on)");

static bool tid = true;
module_param(tid, bool, 0644);
MODULE_PARM_DESC(tid, "New devices offer selective repeat and TID RDMA (default: on)");

static bool tid_always;
module_param(tid_always, bool, 0644);
MODULE_PARM_DESC(tid_always, "New devices use TID RDMA for every transfer that can (default: off)");

static unsigned int tid_flows;
module_param(tid_flows, uint, 0644);
MODULE_PARM_DESC(tid_flows, "TID segments that a new device receives at once from one peer (default: 64)");

static int set_gids(const char *text, const struct kernel_param *parameter)
{
	return param_set_uint_minmax(text, parameter, SOFTHCA_USUAL_GIDS, SOFTHCA_MOST_GIDS);
}

static const struct kernel_param_ops gids_ops = { .set = set_gids, .get = param_get_uint };
static unsigned int gids = SOFTHCA_USUAL_GIDS;
module_param_cb(gids, &gids_ops, &gids, 0644);
__MODULE_PARM_TYPE(gids, "uint");
MODULE_PARM_DESC(gids, "Entries in a new device's GID table, up to 1024 (default: 128)");

static bool connectx;
module_param(connectx, bool, 0644);
MODULE_PARM_DESC(connectx, "New softhca-mlx5 devices give a ConnectX-5's ids (default: off)");

static int link_add(u32 format, const char *name, struct net_device *netdev)
{
	const struct softhca_settings settings = {
		.core.format = format,
		.core.batching = READ_ONCE(gso),
		.core.tid = READ_ONCE(tid),
		.core.tid_always = READ_ONCE(tid_always),
		.core.tid_flows = READ_ONCE(tid_flows),
		.gids = READ_ONCE(gids),
		.disguised = READ_ONCE(connectx),
	};

	return softhca_device_add(&settings, name, netdev);
}

/* The RDMA core does not tell a callback which type was asked for. */
#define DEFINE_NEWLINK(format)                                                   \
	static int newlink_##format(const char *name, struct net_device *netdev) \
	{                                                                        \
		return link_add(format, name, netdev);                           \
	}

DEFINE_NEWLINK(0)
DEFINE_NEWLINK(1)
DEFINE_NEWLINK(2)
DEFINE_NEWLINK(3)

static struct rdma_link_ops link_types[] = {
	{ .newlink = newlink_0 },
	{ .newlink = newlink_1 },
	{ .newlink = newlink_2 },
	{ .newlink = newlink_3 },
};

MODULE_ALIAS_RDMA_LINK("softhca");
MODULE_ALIAS_RDMA_LINK("softhca-t4");
MODULE_ALIAS_RDMA_LINK("softhca-irdma");
MODULE_ALIAS_RDMA_LINK("softhca-mlx5");

static const struct {
	int (*init)(void);
	void (*exit)(void);
} parts[] = {
	{ .init = softhca_threads_init, .exit = softhca_threads_exit },
	{ .init = softhca_gates_init, .exit = softhca_gates_exit },
	{ .init = softhca_pagers_init, .exit = softhca_pagers_exit },
	{ .init = softhca_doorbell_init, .exit = softhca_doorbell_exit },
	{ .exit = softhca_train_pages_exit },
	{ .init = softhca_receivers_init, .exit = softhca_receivers_exit },
	{ .init = softhca_sysfs_init, .exit = softhca_sysfs_exit },
	{ .init = softhca_client_init, .exit = softhca_client_exit },
	{ .init = softhca_topology_init, .exit = softhca_topology_exit },
	{ .init = softhca_devices_init, .exit = softhca_devices_exit },
};

static void stop_parts(size_t started)
{
	while (started--)
		parts[started].exit();
}

static int __init softhca_init(void)
{
	size_t i;
	int err;

	for (i = 0; i < ARRAY_SIZE(parts); i++) {
		err = parts[i].init ? parts[i].init() : 0;
		if (err) {
			stop_parts(i);
			return err;
		}
	}
	for (i = 0; i < ARRAY_SIZE(link_types); i++) {
		link_types[i].type = hca_format(i)->link_type;
		rdma_link_register(&link_types[i]);
	}
	return 0;
}

static void __exit softhca_exit(void)
{
	size_t i;

	for (i = 0; i < ARRAY_SIZE(link_types); i++)
		rdma_link_unregister(&link_types[i]);
	stop_parts(ARRAY_SIZE(parts));
}

module_init(softhca_init);
module_exit(softhca_exit);

MODULE_DESCRIPTION("Software RDMA adapter: RoCEv2 over any netdev");
MODULE_VERSION(SOFTHCA_VERSION);
MODULE_LICENSE("GPL");
