// SPDX-License-Identifier: GPL-2.0
/* What a device and its one port report. */
#include "shim/verbs/verbs.h"

#include <linux/ethtool.h>
#include <linux/rtnetlink.h>
#include <rdma/ib_addr.h>
#include <rdma/ib_cache.h>
#include <rdma/ib_mad.h>

#include "shim/net/net.h"

static u64 capabilities(u32 features)
{
	u64 flags = IB_DEVICE_RC_RNR_NAK_GEN | IB_DEVICE_SYS_IMAGE_GUID |
		    IB_DEVICE_PORT_ACTIVE_EVENT | IB_DEVICE_MEM_MGT_EXTENSIONS |
		    IB_DEVICE_CURR_QP_STATE_MOD;

	flags |= features & HCA_HAS_WINDOWS_1 ? IB_DEVICE_MEM_WINDOW : 0;
	flags |= features & HCA_HAS_WINDOWS_2 ? IB_DEVICE_MEM_WINDOW_TYPE_2B : 0;
	flags |= features & HCA_HAS_SRQ_RESIZE ? IB_DEVICE_SRQ_RESIZE : 0;
	flags |= features & HCA_HAS_FLUSH ? IB_DEVICE_FLUSH_GLOBAL : 0;
	flags |= features & HCA_HAS_ATOMIC_WRITE ? IB_DEVICE_ATOMIC_WRITE : 0;
	flags |= features & HCA_HAS_XRC ? IB_DEVICE_XRC : 0;
	return flags;
}

/* Ours are atomic against the processor too, but UCX before 1.16 uses none if they say so. */
static enum ib_atomic_cap atomicity(u32 features)
{
	return features & HCA_HAS_ATOMICS ? IB_ATOMIC_HCA : IB_ATOMIC_NONE;
}

/* Whatever a format can do, it can do on demand. */
static struct ib_odp_caps paging_capabilities(const struct hca_limits *limits)
{
	u32 messages = IB_ODP_SUPPORT_SEND | IB_ODP_SUPPORT_RECV;
	struct ib_odp_caps caps = {};
	u32 reliable;

	if (!IS_ENABLED(CONFIG_MMU_NOTIFIER))
		return caps;
	messages |= limits->max_srq ? IB_ODP_SUPPORT_SRQ_RECV : 0;
	reliable = messages | IB_ODP_SUPPORT_WRITE | IB_ODP_SUPPORT_READ;
	reliable |= limits->features & HCA_HAS_ATOMICS ? IB_ODP_SUPPORT_ATOMIC : 0;
	reliable |= limits->features & HCA_HAS_FLUSH ? IB_ODP_SUPPORT_FLUSH : 0;
	reliable |= limits->features & HCA_HAS_ATOMIC_WRITE ? IB_ODP_SUPPORT_ATOMIC_WRITE : 0;

	caps.general_caps = IB_ODP_SUPPORT | IB_ODP_SUPPORT_IMPLICIT;
	caps.per_transport_caps.rc_odp_caps = reliable;
	if (limits->features & HCA_HAS_UC)
		caps.per_transport_caps.uc_odp_caps = messages | IB_ODP_SUPPORT_WRITE;
	if (limits->features & HCA_HAS_XRC)
		caps.per_transport_caps.xrc_odp_caps = reliable;
	if (limits->max_ah)
		caps.per_transport_caps.ud_odp_caps = messages;
	return caps;
}

/*
 * The RDMA core reads a longer scatterlist than this through a fast registration. With zero it posts
 * as many READs as it takes. If each has one SGE that is 256 for 1 MiB, and nvmet counts them in a u8.
 */
static u32 max_sgl_rd(const struct hca_limits *limits)
{
	return limits->max_sge_rd == 1 ? 1 : 0;
}

/* The module's version, in the fields of a ConnectX's, which is how programs print it. */
static u64 firmware_version(void)
{
	return (u64)SOFTHCA_MAJOR << 32 | SOFTHCA_MINOR << 16 | SOFTHCA_PATCH;
}

static void get_dev_fw_str(struct ib_device *ibdev, char *text)
{
	strscpy(text, SOFTHCA_VERSION, IB_FW_VERSION_NAME_MAX);
}

static int modify_device(struct ib_device *ibdev, int mask, struct ib_device_modify *changes)
{
	if (mask != IB_DEVICE_MODIFY_NODE_DESC)
		return -EOPNOTSUPP;
	memcpy(ibdev->node_desc, changes->node_desc, sizeof(ibdev->node_desc));
	return 0;
}

static int query_device(struct ib_device *ibdev, struct ib_device_attr *attr,
			struct ib_udata *udata)
{
	const struct hca_format_info *format = to_device(ibdev)->format;
	const struct hca_limits *limits = &format->limits;
	bool has_clock = limits->cq_flags & HCA_CQ_TIMESTAMPS;
	bool disguised = to_device(ibdev)->disguised;

	*attr = (struct ib_device_attr){
		.fw_ver = firmware_version(),
		.sys_image_guid = ibdev->node_guid,
		.vendor_id = disguised ? format->disguise.vendor_id : format->vendor_id,
		.vendor_part_id = disguised ? format->disguise.part_id : format->part_id,
		.device_cap_flags = capabilities(limits->features),
		.kernel_cap_flags = IBK_ALLOW_USER_UNREG |
				    (IS_ENABLED(CONFIG_MMU_NOTIFIER) ? IBK_ON_DEMAND_PAGING : 0),
		.odp_caps = paging_capabilities(limits),
		.atomic_cap = atomicity(limits->features),
		.timestamp_mask = has_clock ? U64_MAX : 0,
		.hca_core_clock = has_clock ? NSEC_PER_MSEC : 0, /* In kHz. */
		.max_dm_size = limits->max_dm_bytes,
		.max_mr_size = limits->max_mr_bytes,
		.page_size_cap = limits->page_sizes,
		.max_pd = limits->max_pd,
		.max_qp = limits->max_qp,
		.max_cq = limits->max_cq,
		.max_srq = limits->max_srq,
		.max_mr = limits->max_mr,
		.max_mw = limits->max_mw,
		.max_ah = limits->max_ah,
		.max_qp_wr = limits->max_qp_wr,
		.max_send_sge = limits->max_send_sge,
		.max_recv_sge = limits->max_recv_sge,
		.max_sge_rd = limits->max_sge_rd,
		.max_sgl_rd = max_sgl_rd(limits),
		.max_cqe = limits->max_cqe,
		.max_srq_wr = limits->max_srq_wr,
		.max_srq_sge = limits->max_srq_sge,
		.max_qp_rd_atom = limits->max_qp_rd_atom,
		.max_qp_init_rd_atom = limits->max_qp_rd_atom,
		.max_res_rd_atom = limits->max_qp_rd_atom * limits->max_qp,
		.max_fast_reg_page_list_len = limits->max_fast_reg_pages,
		.max_mcast_grp = limits->max_multicast_groups,
		.max_mcast_qp_attach = limits->max_group_members,
		.max_total_mcast_qp_attach =
			limits->max_multicast_groups * limits->max_group_members,
		.max_pkeys = 1,
		.local_ca_ack_delay = 15,
	};
	return 0;
}

/* Drivers need not announce a change of speed, so it is read each time. Zero if it is unknown. */
static u32 megabits_of(struct net_device *netdev)
{
	struct ethtool_link_ksettings settings;
	bool known;

	rtnl_lock();
	known = netdev->reg_state == NETREG_REGISTERED &&
		!__ethtool_get_link_ksettings(netdev, &settings) &&
		settings.base.speed != (u32)SPEED_UNKNOWN;
	rtnl_unlock();
	return known ? settings.base.speed : 0;
}

/* The slowest InfiniBand rate that is no slower than the netdev. */
static void describe_rate(u32 megabits, struct ib_port_attr *attr)
{
	static const struct {
		u32 megabits;
		u16 speed;
		u8 width;
	} rates[] = {
		{ 2500, IB_SPEED_SDR, IB_WIDTH_1X },	{ 5000, IB_SPEED_DDR, IB_WIDTH_1X },
		{ 10000, IB_SPEED_QDR, IB_WIDTH_1X },	{ 20000, IB_SPEED_DDR, IB_WIDTH_4X },
		{ 25000, IB_SPEED_EDR, IB_WIDTH_1X },	{ 30000, IB_SPEED_SDR, IB_WIDTH_12X },
		{ 40000, IB_SPEED_QDR, IB_WIDTH_4X },	{ 50000, IB_SPEED_HDR, IB_WIDTH_1X },
		{ 56000, IB_SPEED_FDR, IB_WIDTH_4X },	{ 60000, IB_SPEED_DDR, IB_WIDTH_12X },
		{ 80000, IB_SPEED_QDR, IB_WIDTH_8X },	{ 100000, IB_SPEED_EDR, IB_WIDTH_4X },
		{ 120000, IB_SPEED_QDR, IB_WIDTH_12X }, { 200000, IB_SPEED_HDR, IB_WIDTH_4X },
		{ 300000, IB_SPEED_EDR, IB_WIDTH_12X }, { 400000, IB_SPEED_NDR, IB_WIDTH_4X },
		{ 600000, IB_SPEED_HDR, IB_WIDTH_12X }, { 800000, IB_SPEED_NDR, IB_WIDTH_8X },
		{ U32_MAX, IB_SPEED_NDR, IB_WIDTH_12X },
	};
	size_t i = 0;

	while (rates[i].megabits < megabits)
		i++;
	attr->active_speed = rates[i].speed;
	attr->active_width = rates[i].width;
}

static int query_port(struct ib_device *ibdev, u32 port, struct ib_port_attr *attr)
{
	struct softhca_device *dev = to_device(ibdev);
	bool active = READ_ONCE(dev->port_active);

	attr->state = active ? IB_PORT_ACTIVE : IB_PORT_DOWN;
	if (active)
		attr->phys_state = IB_PORT_PHYS_STATE_LINK_UP;
	else if (netif_running(dev->netdev))
		attr->phys_state = IB_PORT_PHYS_STATE_POLLING;
	else
		attr->phys_state = IB_PORT_PHYS_STATE_DISABLED;
	attr->max_mtu = IB_MTU_4096;
	attr->active_mtu = softhca_port_mtu(dev);
	attr->phys_mtu = READ_ONCE(dev->netdev->mtu);
	attr->gid_tbl_len = dev->gids;
	attr->pkey_tbl_len = 1;
	attr->ip_gids = true;
	attr->port_cap_flags = IB_PORT_CM_SUP;
	attr->max_msg_sz = dev->format->limits.max_message_bytes;
	attr->max_vl_num = 1;
	attr->bad_pkey_cntr = min_t(u64, softhca_total(dev, hca_rx_drop_pkey), U16_MAX);
	attr->qkey_viol_cntr = min_t(u64, softhca_total(dev, hca_rx_drop_qkey), U16_MAX);
	describe_rate(megabits_of(dev->netdev), attr);
	return 0;
}

static int get_port_immutable(struct ib_device *ibdev, u32 port,
			      struct ib_port_immutable *immutable)
{
	immutable->core_cap_flags = RDMA_CORE_PORT_IBA_ROCE_UDP_ENCAP;
	immutable->gid_tbl_len = to_device(ibdev)->gids;
	immutable->pkey_tbl_len = 1;
	immutable->max_mad_size = IB_MGMT_MAD_SIZE;
	return 0;
}

static int query_pkey(struct ib_device *ibdev, u32 port, u16 index, u16 *pkey)
{
	*pkey = IB_DEFAULT_PKEY_FULL;
	return index ? -EINVAL : 0;
}

static enum rdma_link_layer get_link_layer(struct ib_device *ibdev, u32 port)
{
	return IB_LINK_LAYER_ETHERNET;
}

/* The RDMA core gives a VLAN's addresses only to a device that names the netdev beneath it. */
static struct net_device *get_netdev(struct ib_device *ibdev, u32 port)
{
	struct net_device *netdev = to_device(ibdev)->real_netdev;

	dev_hold(netdev);
	return netdev;
}

/* It offers the addresses of every netdev above that one, and we take those that we own. */
static int add_gid(const struct ib_gid_attr *attr, void **context)
{
	struct softhca_device *dev = to_device(attr->device);
	bool ours;

	rcu_read_lock();
	ours = softhca_owner_of(rcu_dereference(attr->ndev)) == dev;
	rcu_read_unlock();
	if (ours && !attr->index)
		dev->default_gid = *softhca_address(&attr->gid);
	return ours ? 0 : -EADDRNOTAVAIL;
}

static int del_gid(const struct ib_gid_attr *attr, void **context)
{
	return 0;
}

const struct ib_device_ops softhca_port_ops = {
	.query_device = query_device,
	.modify_device = modify_device,
	.get_dev_fw_str = get_dev_fw_str,
	.query_port = query_port,
	.get_port_immutable = get_port_immutable,
	.query_pkey = query_pkey,
	.get_link_layer = get_link_layer,
	.get_netdev = get_netdev,
	.add_gid = add_gid,
	.del_gid = del_gid,
};
