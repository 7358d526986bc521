// SPDX-License-Identifier: GPL-2.0
/* The module: its parameters, its link types, and the order in which its parts start and stop. */
#include "shim/device.h"

#include <linux/module.h>
#include <rdma/rdma_netlink.h>

#include "core/strict/api.h"
#include "shim/inspect/inspect.h"
#include "shim/net/net.h"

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

static const char *const strict_modes[] = {
	[HCA_STRICT_OFF] = "off", [HCA_STRICT_ON] = "on", [HCA_STRICT_STOP] = "stop",
};

static struct hca_strict_config strict;

static int set_strict(const char *text, const struct kernel_param *parameter)
{
	bool on = true;

	if (text && sysfs_streq(text, strict_modes[HCA_STRICT_STOP]))
		strict.mode = HCA_STRICT_STOP;
	else if (!text || !kstrtobool(text, &on))
		strict.mode = on ? HCA_STRICT_ON : HCA_STRICT_OFF;
	else
		return -EINVAL;
	return 0;
}

static int get_strict(char *text, const struct kernel_param *parameter)
{
	return sysfs_emit(text, "%s\n", strict_modes[strict.mode]);
}

static const struct kernel_param_ops strict_ops = {
	.flags = KERNEL_PARAM_OPS_FL_NOARG,
	.set = set_strict,
	.get = get_strict,
};
module_param_cb(strict, &strict_ops, NULL, 0644);
MODULE_PARM_DESC(strict, "New devices look for mistakes in the use of verbs: on, stop or off (default: off)");

module_param_named(strict_seed, strict.seed, ullong, 0644);
MODULE_PARM_DESC(strict_seed, "The seed of a new strict device's delays (default: 0)");

static int set_suppressed(const char *text, const struct kernel_param *parameter)
{
	u32 kinds;
	int err = hca_parse_kinds(text, &kinds) ?: param_set_charp(text, parameter);

	if (!err)
		strict.suppressed = kinds;
	return err;
}

static const struct kernel_param_ops suppress_ops = {
	.set = set_suppressed,
	.get = param_get_charp,
	.free = param_free_charp,
};

static char *strict_suppress = "";
module_param_cb(strict_suppress, &suppress_ops, &strict_suppress, 0644);
MODULE_PARM_DESC(strict_suppress, "Kinds of finding that new devices do not report, with commas between");

static int link_add(u32 format, const char *name, struct net_device *netdev)
{
	const struct softhca_settings settings = {
		.core.format = format,
		.core.batching = READ_ONCE(gso),
		.core.tid = READ_ONCE(tid),
		.core.tid_always = READ_ONCE(tid_always),
		.core.tid_flows = READ_ONCE(tid_flows),
		.core.strict = strict,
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
	{ .init = softhca_gates_init, .exit = softhca_gates_exit },
	{ .init = softhca_workqueues_init, .exit = softhca_workqueues_exit },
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
