/* SPDX-License-Identifier: GPL-2.0 */
/* The shim's side of the network: the netdevs of a device, trains going out, and trains coming in. */
#ifndef SOFTHCA_NET_H
#define SOFTHCA_NET_H

#include "shim/softhca.h"

#include <linux/skbuff.h>
#include <net/ipv6.h>

#include "shim/exec/exec.h"

static inline const struct in6_addr *softhca_address(const void *gid)
{
	return gid;
}

static inline bool softhca_is_link_local(const struct in6_addr *address)
{
	return (address->s6_addr16[0] & htons(0xffc0)) == htons(0xfe80);
}

/* ---- A device's netdevs. These change under the RTNL, and are read under that or RCU. ---- */

/*
 * A device's use of one netdev: its own, or one above that, such as a VLAN, a bond or a container's
 * macvlan. A netdev that is above several devices has an interface for each.
 */
struct softhca_interface {
	struct hlist_node hashed;
	u64 network; /* The cookie of `net`, which unlike its address is never used again. */
	int index;
	u16 vlan;
	bool owner; /* The netdev's addresses are this device's GIDs. */
	bool joined_ipv4, joined_ipv6; /* The netdev is in the device's multicast groups. */
	bool still_wanted; /* For topology.c, while it compares the interfaces with the netdevs. */
	struct softhca_device *dev;
	struct net_device *netdev;
	struct net *net;
	struct list_head link; /* In its device's list. */
	struct rcu_head rcu;
};

#define softhca_for_each_interface(interface, dev) \
	list_for_each_entry_rcu(interface, &(dev)->interfaces, link, lockdep_rtnl_is_held())

/* owners.c */
extern struct hlist_head softhca_devices;
#define softhca_for_each_device(dev) \
	hlist_for_each_entry_rcu(dev, &softhca_devices, link, lockdep_rtnl_is_held())

void softhca_owners_add(struct softhca_device *dev);
void softhca_owners_remove(struct softhca_device *dev);
struct softhca_device *softhca_device_on(const struct net_device *netdev);
bool softhca_borrows_device(const struct net_device *netdev);
struct softhca_device *softhca_owner_of(struct net_device *netdev);

/* interfaces.c */
void softhca_interface_publish(struct softhca_interface *interface);
void softhca_interface_withdraw(struct softhca_interface *interface);
/* The owner's interface on a netdev. */
struct softhca_interface *softhca_interface_find(u64 network, int index);
struct softhca_interface *softhca_interface_of(struct softhca_device *dev, u64 network, int index);
/* Goes through every interface on the netdev of `one`, starting from a `previous` of NULL. */
struct softhca_interface *softhca_interface_next(const struct softhca_interface *one,
						 struct softhca_interface *previous);
bool softhca_interface_holds(const struct softhca_interface *interface,
			     const struct in6_addr *address);

/* topology.c. All but the first two are called under the RTNL. */
int softhca_topology_init(void);
void softhca_topology_exit(void);
int softhca_topology_add(struct softhca_device *dev);
void softhca_topology_remove(struct softhca_device *dev);
void softhca_topology_follow(struct net_device *netdev, unsigned long event);
void softhca_topology_rescan(struct work_struct *work);

/* port_state.c. The last two are called under the RTNL. */
enum ib_mtu softhca_port_mtu(const struct softhca_device *dev);
void softhca_device_event(struct softhca_device *dev, enum ib_event_type type);
void softhca_port_announce(struct softhca_device *dev);
void softhca_port_follow_netdev(struct softhca_device *dev);

/* multicast.c */
extern const struct ib_device_ops softhca_multicast_ops;
/* The members are max_group_members QPNs, with HCA_NO_QPN in the gaps. Under RCU. */
const u32 *softhca_multicast_members(const struct softhca_interface *interface,
				     const struct in6_addr *address);
void softhca_multicast_follow(struct softhca_interface *interface, bool wanted);
void softhca_multicast_destroy(struct softhca_device *dev);

/* ---- Going out ---- */

static inline bool softhca_av_is_ipv4(const struct hca_av *av)
{
	return ipv6_addr_v4mapped(softhca_address(av->destination));
}

/* route.c. The result is NULL if there is no route, and lasts until the next call. For a run. */
struct dst_entry *softhca_route_find(struct env_qp *gate, const struct hca_train *train);
bool softhca_route_is_resolved(struct env_qp *gate);
/* These two take gates, and are for process context. */
void softhca_route_forget(struct env_qp *gate);
void softhca_routes_forget(struct softhca_device *dev, const struct net *net);
/* The index of the netdev by which a reply would leave, or zero. Under RCU. */
int softhca_route_towards(const struct softhca_interface *from, const struct in6_addr *address);
bool softhca_route_can_return(struct softhca_device *dev, const struct hca_av *av);

/* train_pages.c. Bottom halves are off from a reservation until its room is used. */
u8 *softhca_train_pages_reserve(u32 least, u32 wanted, u32 *room);
/* Makes an skb of the start of that room. */
struct sk_buff *softhca_train_pages_take(u32 headroom, u32 bytes);
void softhca_train_pages_exit(void);

/* tx.c */
int softhca_socket_open(struct env_qp *gate);
void softhca_socket_close(struct env_qp *gate);
void softhca_sender_init(struct softhca_sender *sender);
void softhca_sender_drop_delayed(struct softhca_sender *sender);

/* ---- Coming in ---- */

/* receivers.c. Each interface is a user of its namespace's port; under the RTNL. */
int softhca_receivers_init(void);
void softhca_receivers_exit(void);
int softhca_receivers_get(struct net *net);
void softhca_receivers_put(struct net *net);

/* The rest is for a softirq, under RCU. */

/* rx.c. The first makes an arrival of a packet or a train, or else drops it and returns false. */
bool softhca_detach(struct softhca_interface *interface, struct sk_buff *skb);
void softhca_steer(struct softhca_interface *interface, struct sk_buff *skb);

/* runts.c. Steers an arrival, now or in a moment. */
void softhca_steer_in_order(struct softhca_interface *interface, struct sk_buff *skb);
void softhca_runts_init(void);
void softhca_runts_exit(void);

#endif
