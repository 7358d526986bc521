// SPDX-License-Identifier: GPL-2.0
/* Keeps a port's state and MTU in step with its netdev's, and tells consumers. */
#include "shim/net/net.h"

#include <linux/rtnetlink.h>
#include <rdma/ib_addr.h>

enum ib_mtu softhca_port_mtu(const struct softhca_device *dev)
{
	return iboe_get_mtu(READ_ONCE(dev->netdev->mtu)) ?: IB_MTU_256;
}

void softhca_device_event(struct softhca_device *dev, enum ib_event_type type)
{
	struct ib_event event = {
		.device = &dev->ibdev,
		.element.port_num = SOFTHCA_PORT,
		.event = type,
	};

	if (!ib_device_try_get(&dev->ibdev))
		return;
	ib_dispatch_event(&event);
	ib_device_put(&dev->ibdev);
}

void softhca_port_announce(struct softhca_device *dev)
{
	softhca_device_event(dev, dev->port_active ? IB_EVENT_PORT_ACTIVE : IB_EVENT_PORT_ERR);
}

void softhca_port_follow_netdev(struct softhca_device *dev)
{
	bool active = netif_running(dev->netdev) && netif_carrier_ok(dev->netdev) && !dev->unplugged;

	ASSERT_RTNL();
	hca_device_set_mtu(dev->core, ib_mtu_enum_to_int(softhca_port_mtu(dev)));
	if (active == dev->port_active)
		return;
	WRITE_ONCE(dev->port_active, active);
	WRITE_ONCE(dev->times_down, dev->times_down + !active);
	softhca_port_announce(dev);
}
