/* SPDX-License-Identifier: GPL-2.0 */
/* What differs between the supported kernels. No other file looks at the version. */
#ifndef SOFTHCA_COMPAT_H
#define SOFTHCA_COMPAT_H

#include <linux/mm.h>
#include <linux/skbuff.h>
#include <linux/version.h>
#include <linux/workqueue.h>
#include <rdma/ib_verbs.h>
#include <rdma/uverbs_ioctl.h>

#define SOFTHCA_KERNEL_BEFORE(major, minor) (KERNEL_VERSION(major, minor, 0) > LINUX_VERSION_CODE)

#if !SOFTHCA_KERNEL_BEFORE(6, 2)
#define SOFTHCA_CAP_FLUSH IB_DEVICE_FLUSH_GLOBAL
#define SOFTHCA_CAP_ATOMIC_WRITE IB_DEVICE_ATOMIC_WRITE
#else
#define SOFTHCA_CAP_FLUSH 0
#define SOFTHCA_CAP_ATOMIC_WRITE 0
#endif

#if SOFTHCA_KERNEL_BEFORE(6, 3)
static inline void vm_flags_set(struct vm_area_struct *vma, vm_flags_t flags)
{
	vma->vm_flags |= flags;
}

static inline void vm_flags_clear(struct vm_area_struct *vma, vm_flags_t flags)
{
	vma->vm_flags &= ~flags;
}
#endif

#if !SOFTHCA_KERNEL_BEFORE(6, 9)
#define SOFTHCA_WQ_BH WQ_BH
#else
#define SOFTHCA_WQ_BH (WQ_HIGHPRI | WQ_MEM_RECLAIM)
#endif

/* The last argument of create_cq. */
#if !SOFTHCA_KERNEL_BEFORE(6, 11)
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

#if SOFTHCA_KERNEL_BEFORE(6, 12)
static inline bool skb_frags_readable(const struct sk_buff *skb)
{
	return true;
}
#endif

#endif
