// SPDX-License-Identifier: GPL-2.0
/*
 * What a kernel may or may not offer. scripts/probe-kernel defines HAVE_NAME for each probe whose
 * expression compiles, and shim/compat.h makes up for the others. Warnings do not count.
 */
#include <linux/device.h>
#include <linux/dma-buf.h>
#include <linux/hrtimer.h>
#include <linux/mm.h>
#include <linux/skbuff.h>
#include <linux/workqueue.h>
#include <net/flow.h>
#include <net/udp_tunnel.h>
#include <rdma/ib_umem.h>
#include <rdma/ib_verbs.h>

#define PROBE(name, expression) void HAVE_##name(void) { (void)(expression); }
#define HOLDS(condition) sizeof(char[(condition) ? 1 : -1])
#define HAS_TYPE(expression, type) HOLDS(__same_type(expression, type))

extern struct class_interface interface;
extern struct flowi4 flow;
extern struct ib_device_ops ops;
extern struct kobj_type ktype;

PROBE(BH_WORKQUEUES, WQ_BH)
PROBE(CHILD_NS_TYPE_CONST, HAS_TYPE(*ktype.child_ns_type,
				    const struct kobj_ns_type_operations *(const struct kobject *)))
PROBE(CLASS_INTERFACE_WITHOUT_SELF, interface.add_dev(NULL))
PROBE(COUNTER_INIT, ops.counter_init)
PROBE(COUNTER_PORT, ops.counter_unbind_qp(NULL, 0))
PROBE(CREATE_CQ_ATTRS, HAS_TYPE(*ops.create_cq, int (struct ib_cq *, const struct ib_cq_init_attr *,
						     struct uverbs_attr_bundle *)))
PROBE(DMA_BUF_UNLOCKED, dma_buf_vmap_unlocked)
PROBE(FLOWI4_DSCP, flow.flowi4_dscp)
PROBE(GUP_WITHOUT_VMAS, get_user_pages_remote(NULL, 0, 0, 0, NULL, NULL))
PROBE(HRTIMER_SETUP, hrtimer_setup)
PROBE(IB_ATOMIC_WRITE, IB_DEVICE_ATOMIC_WRITE)
PROBE(IB_FLUSH, IB_DEVICE_FLUSH_GLOBAL)
PROBE(IB_ODP_FLUSH, IB_ODP_SUPPORT_FLUSH | IB_ODP_SUPPORT_ATOMIC_WRITE)
PROBE(IB_UMEM_GET_VA, ib_umem_get_va)
PROBE(REG_DMABUF_ATTRS, HAS_TYPE(*ops.reg_user_mr_dmabuf,
				 struct ib_mr *(struct ib_pd *, u64, u64, u64, int, int,
						struct uverbs_attr_bundle *)))
PROBE(REG_USER_MR_DMAH, ops.reg_user_mr(NULL, 0, 0, 0, 0, NULL, NULL))
PROBE(RESIZE_USER_CQ, ops.resize_user_cq)
PROBE(ROCE_DEL_ALL_NETDEV_GIDS, roce_del_all_netdev_gids)
PROBE(SKB_FRAGS_READABLE, skb_frags_readable)
PROBE(SYSTEM_DFL_WQ, system_dfl_wq)
PROBE(TASK_FUTEX, &current->futex)
PROBE(UDP_TUNNEL_RELEASE_SK, HAS_TYPE(udp_tunnel_sock_release, void (struct sock *)))
PROBE(UDP_TUNNEL_SETUP_SK, HAS_TYPE(setup_udp_tunnel_sock, void (struct net *, struct sock *,
								 struct udp_tunnel_sock_cfg *)))
PROBE(VM_FLAGS_SET, vm_flags_set)
/* Stable 6.12 has been given the flag, but refuses a BH workqueue that has it. */
PROBE(WQ_PERCPU, HOLDS(__WQ_BH_ALLOWS & WQ_PERCPU))
