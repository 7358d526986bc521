/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Lets the rest of the shim be written for the newest kernel. The HAVE_ macros come from compiling
 * scripts/probes.c against the kernel's headers, and no other file uses them.
 */
#ifndef SOFTHCA_COMPAT_H
#define SOFTHCA_COMPAT_H

#include <linux/cgroup.h>
#include <linux/device.h>
#include <linux/dma-buf.h>
#include <linux/hrtimer.h>
#include <linux/mm.h>
#include <linux/mmu_notifier.h>
#include <linux/skbuff.h>
#include <linux/workqueue.h>
#include <net/inet_dscp.h>
#include <net/udp_tunnel.h>
#include <rdma/ib_umem.h>
#include <rdma/ib_verbs.h>
#include <rdma/uverbs_ioctl.h>

#include "probed.h"

/* ---- Memory, timers and workqueues ---- */

#ifndef HAVE_VM_FLAGS_SET
static inline void vm_flags_set(struct vm_area_struct *vma, vm_flags_t flags)
{
	vma->vm_flags |= flags;
}

static inline void vm_flags_clear(struct vm_area_struct *vma, vm_flags_t flags)
{
	vma->vm_flags &= ~flags;
}
#endif

#ifndef HAVE_GUP_WITHOUT_VMAS
#define get_user_pages_remote(mm, start, count, flags, pages, locked) \
	get_user_pages_remote(mm, start, count, flags, pages, NULL, locked)
#endif

#ifndef HAVE_DMA_BUF_UNLOCKED
#define dma_buf_map_attachment_unlocked dma_buf_map_attachment
#define dma_buf_unmap_attachment_unlocked dma_buf_unmap_attachment
#define dma_buf_vmap_unlocked dma_buf_vmap
#define dma_buf_vunmap_unlocked dma_buf_vunmap
#endif

#ifndef CONFIG_MMU_NOTIFIER
/* On-demand paging is then not advertised, so these only have to compile. */
#define mmu_interval_notifier_insert(notifier, mm, start, length, ops) ((void)(ops), -EOPNOTSUPP)
#define mmu_interval_notifier_remove(notifier) ((void)0)
#define mmu_interval_read_begin(notifier) ({ 0; })
#define mmu_interval_read_retry(notifier, sequence) true
#define mmu_interval_set_seq(notifier, sequence) ((void)0)
#define softhca_range_event(range) MMU_NOTIFY_UNMAP
#else
#define softhca_range_event(range) ((range)->event)
#endif

#ifdef CONFIG_UML
#define kernel_fpu_begin_mask(mask) kernel_fpu_begin()
#define cpu_has_xfeatures(mask, name) true
#endif

#ifndef HAVE_HRTIMER_SETUP
static inline void hrtimer_setup(struct hrtimer *timer,
				 enum hrtimer_restart (*function)(struct hrtimer *),
				 clockid_t clock, enum hrtimer_mode mode)
{
	hrtimer_init(timer, clock, mode);
	timer->function = function;
}
#endif

#ifndef HAVE_BH_WORKQUEUES
/* Unbound, since a thread cannot interrupt a real-time task as a softirq does. */
#define WQ_BH (WQ_UNBOUND | WQ_HIGHPRI | WQ_MEM_RECLAIM)
#endif

#ifndef HAVE_WQ_PERCPU
#define WQ_PERCPU 0
#endif

#ifndef HAVE_SYSTEM_DFL_WQ
#define system_dfl_wq system_unbound_wq
#endif

/* ---- Control groups ---- */

static inline bool softhca_same_cgroups(struct task_struct *one, struct task_struct *other)
{
#ifdef CONFIG_CGROUPS
	return rcu_access_pointer(one->cgroups) == rcu_access_pointer(other->cgroups);
#else
	return true;
#endif
}

#if !defined(CONFIG_FUTEX)
#define softhca_exit_mutex(task) NULL
#elif defined(HAVE_TASK_FUTEX)
#define softhca_exit_mutex(task) (&(task)->futex.exit_mutex)
#else
#define softhca_exit_mutex(task) (&(task)->futex_exit_mutex)
#endif

/* ---- The network ---- */

#ifndef HAVE_SKB_FRAGS_READABLE
static inline bool skb_frags_readable(const struct sk_buff *skb)
{
	return true;
}
#endif

static inline void softhca_flow_set_dscp(struct flowi4 *flow, dscp_t dscp)
{
#ifdef HAVE_FLOWI4_DSCP
	flow->flowi4_dscp = dscp;
#else
	flow->flowi4_tos = inet_dscp_to_dsfield(dscp);
#endif
}

static inline void softhca_skb_set_sender_cpu(struct sk_buff *skb, unsigned int cpu)
{
#ifdef CONFIG_XPS
	skb->sender_cpu = cpu + 1;
#endif
}

#ifndef HAVE_UDP_TUNNEL_SETUP_SK
#define setup_udp_tunnel_sock(net, sk, config) setup_udp_tunnel_sock(net, (sk)->sk_socket, config)
#endif

#ifndef HAVE_UDP_TUNNEL_RELEASE_SK
#define udp_tunnel_sock_release(sk) udp_tunnel_sock_release((sk)->sk_socket)
#endif

/* ---- The RDMA core ---- */

#ifndef HAVE_IB_FLUSH
#define IB_DEVICE_FLUSH_GLOBAL 0
#define IB_ACCESS_FLUSH_GLOBAL BIT(8)
#endif

#ifndef HAVE_IB_ATOMIC_WRITE
#define IB_DEVICE_ATOMIC_WRITE 0
#endif

#ifndef HAVE_IB_ODP_FLUSH
/* The RDMA core passes these to a process, whether or not it has names for them. */
#define IB_ODP_SUPPORT_FLUSH (IB_DEVICE_FLUSH_GLOBAL ? BIT(6) : 0)
#define IB_ODP_SUPPORT_ATOMIC_WRITE (IB_DEVICE_ATOMIC_WRITE ? BIT(7) : 0)
#endif

#ifndef HAVE_IB_UMEM_GET_VA
#define ib_umem_get_va ib_umem_get
#endif

#ifndef HAVE_ROCE_DEL_ALL_NETDEV_GIDS
/* On this news the RDMA core soon takes a netdev's GIDs from every device, and offers them afresh. */
static inline void roce_del_all_netdev_gids(struct ib_device *ibdev, u32 port,
					    struct net_device *netdev)
{
	call_netdevice_notifiers(NETDEV_CHANGEADDR, netdev);
}
#endif

/* The last parameter of create_cq. */
#ifdef HAVE_CREATE_CQ_ATTRS
#define softhca_cq_request uverbs_attr_bundle

static inline struct ib_udata *softhca_cq_udata(struct uverbs_attr_bundle *request)
{
	return request ? &request->driver_udata : NULL;
}
#else
#define softhca_cq_request ib_udata

static inline struct ib_udata *softhca_cq_udata(struct ib_udata *request)
{
	return request;
}
#endif

#ifdef HAVE_RESIZE_USER_CQ
#define softhca_cq_size unsigned int
#else
#define softhca_cq_size int
#define resize_user_cq resize_cq
#endif

/* Wraps the operations with which a driver provides the memory of a counter set. */
#ifdef HAVE_COUNTER_INIT
#define SOFTHCA_COUNTER_OBJECT_OPS(...) __VA_ARGS__
#else
#define SOFTHCA_COUNTER_OBJECT_OPS(...)
#endif

/*
 * ---- Callbacks whose parameters have changed ----
 *
 * The shim defines a function of each of these names, with today's parameters. The macro rewrites
 * that definition, and leaves the bare name in a table of operations alone.
 */

#ifndef HAVE_REG_USER_MR_DMAH
#define reg_user_mr(pd, address, length, iova, access, dmah, udata) \
	reg_user_mr(pd, address, length, iova, access, udata)
#ifdef HAVE_REG_DMABUF_ATTRS
#define reg_user_mr_dmabuf(pd, offset, length, iova, fd, access, dmah, request) \
	reg_user_mr_dmabuf(pd, offset, length, iova, fd, access, request)
#else
#define reg_user_mr_dmabuf(pd, offset, length, iova, fd, access, dmah, request) \
	reg_user_mr_dmabuf(pd, offset, length, iova, fd, access, struct ib_udata *udata)
#endif
#endif

#ifndef HAVE_COUNTER_PORT
#define counter_bind_qp(set, qp, port) counter_bind_qp(set, qp)
#define counter_unbind_qp(qp, port) counter_unbind_qp(qp)
#endif

#ifdef HAVE_CHILD_NS_TYPE_CONST
#define AS_CHILD_NS_TYPE(function) function
#else
#define AS_CHILD_NS_TYPE(function) ((void *)(function))
#endif

#ifndef HAVE_CLASS_INTERFACE_WITHOUT_SELF
#define interface_add_dev(device) interface_add_dev(device, struct class_interface *self)
#define interface_remove_dev(device) interface_remove_dev(device, struct class_interface *self)
#endif

#endif
