// SPDX-License-Identifier: GPL-2.0
/* The verbs on a process's context and on protection domains, and its provider's private data. */
#include "shim/verbs/verbs.h"

#include <linux/uaccess.h>

#include "shim/exec/exec.h"

struct hca_context *softhca_caller(struct ib_udata *udata)
{
	struct env_context *context;

	if (!udata)
		return NULL;
	context = rdma_udata_to_drv_context(udata, struct env_context, ibucontext);
	return context->core;
}

int env_call_read(struct env_call *call, void *request, size_t bytes)
{
	struct ib_udata *udata = (struct ib_udata *)call;

	memset(request, 0, bytes);
	return ib_copy_from_udata(request, udata, min(bytes, udata->inlen));
}

int env_call_reply(struct env_call *call, const void *reply, size_t bytes)
{
	struct ib_udata *udata = (struct ib_udata *)call;

	return copy_to_user(udata->outbuf, reply, min(bytes, udata->outlen)) ? -EFAULT : 0;
}

size_t env_call_reply_room(const struct env_call *call)
{
	return ((const struct ib_udata *)call)->outlen;
}

int env_call_write(struct env_call *call, u64 address, const void *data, size_t bytes)
{
	return copy_to_user(u64_to_user_ptr(address), data, bytes) ? -EFAULT : 0;
}

static int alloc_ucontext(struct ib_ucontext *ibucontext, struct ib_udata *udata)
{
	struct env_context *context = to_context(ibucontext);

	mutex_init(&context->rings_lock);
	xa_init_flags(&context->rings, XA_FLAGS_ALLOC1 | XA_FLAGS_ACCOUNT);
	return hca_context_create(to_device(ibucontext->device)->core, context, to_call(udata),
				  &context->core);
}

static void dealloc_ucontext(struct ib_ucontext *ibucontext)
{
	struct env_context *context = to_context(ibucontext);

	if (context->doorbell)
		softhca_doorbell_stop(context->doorbell);
	hca_context_destroy(context->core);
	xa_destroy(&context->rings);
	if (context->pool)
		softhca_pool_drop(context->pool);
}

/*
 * Having this lets a device go while processes still have it open. There is nothing to take away
 * from them: their mappings are of ordinary pages, which they keep.
 */
static void disassociate_ucontext(struct ib_ucontext *ibucontext)
{
}

static int alloc_pd(struct ib_pd *ibpd, struct ib_udata *udata)
{
	return hca_pd_create(to_device(ibpd->device)->core, softhca_caller(udata), to_call(udata),
			     &to_pd(ibpd)->core);
}

static int dealloc_pd(struct ib_pd *ibpd, struct ib_udata *udata)
{
	hca_pd_destroy(to_pd(ibpd)->core);
	return 0;
}

const struct ib_device_ops softhca_context_ops = {
	.alloc_ucontext = alloc_ucontext,
	.dealloc_ucontext = dealloc_ucontext,
	.disassociate_ucontext = disassociate_ucontext,
	.mmap = softhca_mmap,
	.alloc_pd = alloc_pd,
	.dealloc_pd = dealloc_pd,
	INIT_RDMA_OBJ_SIZE(ib_ucontext, env_context, ibucontext),
	INIT_RDMA_OBJ_SIZE(ib_pd, softhca_pd, ibpd),
};
