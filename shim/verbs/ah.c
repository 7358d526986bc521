// SPDX-License-Identifier: GPL-2.0
/* The verbs on address handles, and the translation of address vectors. */
#include "shim/verbs/verbs.h"

#include <linux/nsproxy.h>
#include <net/l3mdev.h>
#include <rdma/ib_cache.h>

#include "core/strict/api.h"
#include "shim/net/net.h"

/*
 * `caller` is the cookie of a process's namespace, or zero for the kernel. Every process that can open
 * a device sees all its GIDs. It may use those of the device's namespace and those of its own, but
 * not another container's.
 */
static int locate_source(struct softhca_device *dev, const struct ib_gid_attr *source,
			 u64 caller, struct hca_av *av)
{
	struct net_device *netdev = rdma_read_gid_attr_ndev_rcu(source);

	if (ipv6_addr_v4mapped(softhca_address(&source->gid)) !=
	    ipv6_addr_v4mapped(softhca_address(av->destination)))
		return -EINVAL;
	if (IS_ERR(netdev))
		return -EADDRNOTAVAIL;
	memcpy(av->source, &source->gid, sizeof(av->source));
	av->network = dev_net(netdev)->net_cookie;
	av->vrf = l3mdev_master_ifindex_rcu(netdev);
	av->interface = netdev->ifindex;
	if (caller && av->network != dev->network && av->network != caller)
		return -EADDRNOTAVAIL;
	return softhca_interface_of(dev, av->network, av->interface) ? 0 : -EADDRNOTAVAIL;
}

int softhca_av_from_attr(struct softhca_device *dev, const struct rdma_ah_attr *attr,
			 bool for_process, struct hca_av *av)
{
	const struct ib_global_route *grh = rdma_ah_read_grh(attr);
	const struct ib_gid_attr *source = grh->sgid_attr;
	int err;

	if (!source)
		return -EINVAL;
	memset(av, 0, sizeof(*av));
	memcpy(av->destination, &grh->dgid, sizeof(av->destination));
	av->flow_label = grh->flow_label & IB_GRH_FLOWLABEL_MASK;
	av->hop_limit = grh->hop_limit;
	av->traffic_class = grh->traffic_class;

	rcu_read_lock();
	err = locate_source(dev, source, for_process ? current->nsproxy->net_ns->net_cookie : 0, av);
	rcu_read_unlock();
	return err;
}

bool env_find_source(struct env_qp *gate, u32 gid_index, struct hca_av *av)
{
	const struct ib_gid_attr *source = rdma_get_gid_attr(&gate->dev->ibdev, SOFTHCA_PORT, gid_index);
	int err;

	if (IS_ERR(source))
		return false;
	err = locate_source(gate->dev, source, gate->hearing.network, av);
	rdma_put_gid_attr(source);
	return !err;
}

/* The copy is for queries, and holds no reference to the GID. */
void softhca_keep_ah_attr(struct rdma_ah_attr *kept, const struct rdma_ah_attr *attr)
{
	*kept = *attr;
	kept->grh.sgid_attr = NULL;
}

static int create_ah(struct ib_ah *ibah, struct rdma_ah_init_attr *init, struct ib_udata *udata)
{
	struct softhca_device *dev = to_device(ibah->device);
	struct softhca_ah *ah = to_ah(ibah);
	struct hca_av av;
	int err;

	softhca_keep_ah_attr(&ah->attr, init->ah_attr);
	err = softhca_av_from_attr(dev, init->ah_attr, udata, &av);
	if (err && udata)
		hca_address_refused(dev->core, NULL, err);
	return err ?: hca_ah_create(to_pd(ibah->pd)->core, &av,
				    init->flags & RDMA_CREATE_AH_SLEEPABLE, to_call(udata), &ah->core);
}

static int query_ah(struct ib_ah *ibah, struct rdma_ah_attr *attr)
{
	*attr = to_ah(ibah)->attr;
	return 0;
}

static int destroy_ah(struct ib_ah *ibah, u32 flags)
{
	hca_ah_destroy(to_ah(ibah)->core);
	return 0;
}

const struct ib_device_ops softhca_ah_ops = {
	.create_ah = create_ah,
	.create_user_ah = create_ah,
	.query_ah = query_ah,
	.destroy_ah = destroy_ah,
	INIT_RDMA_OBJ_SIZE(ib_ah, softhca_ah, ibah),
};
