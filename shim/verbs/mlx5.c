// SPDX-License-Identifier: GPL-2.0
/*
 * The verbs on device memory, and the methods that libmlx5 adds to the RDMA core's: to be given a
 * doorbell page, to find device memory, and to import a context with its objects.
 */
#include "shim/verbs/verbs.h"

#include <linux/slab.h>
#include <rdma/mlx5_user_ioctl_cmds.h>
#include <rdma/mlx5_user_ioctl_verbs.h>
#include <rdma/mlx5-abi.h>
#include <rdma/uverbs_std_types.h>

#define UVERBS_MODULE_NAME softhca
#include <rdma/uverbs_named_ioctl.h>

#define REPLY(request, attribute, type, value)                            \
	({                                                                \
		type reply = (value);                                     \
		uverbs_copy_to(request, attribute, &reply, sizeof(reply)); \
	})

static struct hca_context *context_of(struct uverbs_attr_bundle *request)
{
	return softhca_caller(&request->driver_udata);
}

static int dealloc_dm(struct ib_dm *ibdm, struct uverbs_attr_bundle *request)
{
	hca_dm_destroy(to_dm(ibdm)->core);
	kfree(to_dm(ibdm));
	return 0;
}

static struct ib_dm *alloc_dm(struct ib_device *ibdev, struct ib_ucontext *ibucontext,
			      struct ib_dm_alloc_attr *attr, struct uverbs_attr_bundle *request)
{
	struct softhca_dm *dm;
	u32 type;
	int err = uverbs_get_const_default(&type, request, MLX5_IB_ATTR_ALLOC_DM_REQ_TYPE,
					   MLX5_IB_UAPI_DM_TYPE_MEMIC);

	if (err || type != MLX5_IB_UAPI_DM_TYPE_MEMIC)
		return ERR_PTR(err ?: -EOPNOTSUPP);
	if (attr->alignment > PAGE_SHIFT)
		return ERR_PTR(-EINVAL);
	dm = kzalloc(sizeof(*dm), GFP_KERNEL_ACCOUNT);
	if (!dm)
		return ERR_PTR(-ENOMEM);
	err = hca_dm_create(to_device(ibdev)->core, context_of(request), attr->length, &dm->core);
	if (err) {
		kfree(dm);
		return ERR_PTR(err);
	}
	err = REPLY(request, MLX5_IB_ATTR_ALLOC_DM_RESP_START_OFFSET, u64, 0) ?:
		REPLY(request, MLX5_IB_ATTR_ALLOC_DM_RESP_PAGE_INDEX, u16, hca_dm_number(dm->core));
	if (err)
		dealloc_dm(&dm->ibdm, request);
	return err ? ERR_PTR(err) : &dm->ibdm;
}

static int UVERBS_HANDLER(MLX5_IB_METHOD_DM_QUERY)(struct uverbs_attr_bundle *request)
{
	struct ib_dm *ibdm = uverbs_attr_get_obj(request, MLX5_IB_ATTR_QUERY_DM_REQ_HANDLE);

	return REPLY(request, MLX5_IB_ATTR_QUERY_DM_RESP_START_OFFSET, u64, 0) ?:
		REPLY(request, MLX5_IB_ATTR_QUERY_DM_RESP_PAGE_INDEX, u16,
		      hca_dm_number(to_dm(ibdm)->core)) ?:
		REPLY(request, MLX5_IB_ATTR_QUERY_DM_RESP_LENGTH, u64, ibdm->length);
}

static int UVERBS_HANDLER(MLX5_IB_METHOD_PD_QUERY)(struct uverbs_attr_bundle *request)
{
	struct ib_pd *ibpd = uverbs_attr_get_obj(request, MLX5_IB_ATTR_QUERY_PD_HANDLE);

	return REPLY(request, MLX5_IB_ATTR_QUERY_PD_RESP_PDN, u32, hca_pd_number(to_pd(ibpd)->core));
}

static int query_ucontext(struct ib_ucontext *ibucontext, struct uverbs_attr_bundle *request)
{
	struct mlx5_ib_alloc_ucontext_resp reply = {};
	size_t bytes = hca_context_describe(to_context(ibucontext)->core, &reply, sizeof(reply));

	return uverbs_copy_to_struct_or_zero(request, MLX5_IB_ATTR_QUERY_CONTEXT_RESP_UCTX, &reply,
					     bytes);
}

/* Each of a context's UARs is the same page, so the object is only a handle. */
static int UVERBS_HANDLER(MLX5_IB_METHOD_UAR_OBJ_ALLOC)(struct uverbs_attr_bundle *request)
{
	return REPLY(request, MLX5_IB_ATTR_UAR_OBJ_ALLOC_MMAP_OFFSET, u64,
		     hca_context_trap_offset(context_of(request))) ?:
		REPLY(request, MLX5_IB_ATTR_UAR_OBJ_ALLOC_MMAP_LENGTH, u32, PAGE_SIZE) ?:
		REPLY(request, MLX5_IB_ATTR_UAR_OBJ_ALLOC_PAGE_ID, u32, 1);
}

static int forget_uar(struct ib_uobject *uar, enum rdma_remove_reason why,
		      struct uverbs_attr_bundle *request)
{
	return 0;
}

#define RESULT(attribute, type) UVERBS_ATTR_PTR_OUT(attribute, UVERBS_ATTR_TYPE(type), UA_MANDATORY)

DECLARE_UVERBS_NAMED_METHOD(MLX5_IB_METHOD_UAR_OBJ_ALLOC,
			    UVERBS_ATTR_IDR(MLX5_IB_ATTR_UAR_OBJ_ALLOC_HANDLE, MLX5_IB_OBJECT_UAR,
					    UVERBS_ACCESS_NEW, UA_MANDATORY),
			    UVERBS_ATTR_CONST_IN(MLX5_IB_ATTR_UAR_OBJ_ALLOC_TYPE, u32, UA_MANDATORY),
			    RESULT(MLX5_IB_ATTR_UAR_OBJ_ALLOC_MMAP_OFFSET, u64),
			    RESULT(MLX5_IB_ATTR_UAR_OBJ_ALLOC_MMAP_LENGTH, u32),
			    RESULT(MLX5_IB_ATTR_UAR_OBJ_ALLOC_PAGE_ID, u32));
DECLARE_UVERBS_NAMED_METHOD_DESTROY(MLX5_IB_METHOD_UAR_OBJ_DESTROY,
				    UVERBS_ATTR_IDR(MLX5_IB_ATTR_UAR_OBJ_DESTROY_HANDLE,
						    MLX5_IB_OBJECT_UAR, UVERBS_ACCESS_DESTROY,
						    UA_MANDATORY));
DECLARE_UVERBS_NAMED_OBJECT(MLX5_IB_OBJECT_UAR, UVERBS_TYPE_ALLOC_IDR(forget_uar),
			    &UVERBS_METHOD(MLX5_IB_METHOD_UAR_OBJ_ALLOC),
			    &UVERBS_METHOD(MLX5_IB_METHOD_UAR_OBJ_DESTROY));

DECLARE_UVERBS_NAMED_METHOD(MLX5_IB_METHOD_DM_QUERY,
			    UVERBS_ATTR_IDR(MLX5_IB_ATTR_QUERY_DM_REQ_HANDLE, UVERBS_OBJECT_DM,
					    UVERBS_ACCESS_READ, UA_MANDATORY),
			    RESULT(MLX5_IB_ATTR_QUERY_DM_RESP_START_OFFSET, u64),
			    RESULT(MLX5_IB_ATTR_QUERY_DM_RESP_PAGE_INDEX, u16),
			    RESULT(MLX5_IB_ATTR_QUERY_DM_RESP_LENGTH, u64));
ADD_UVERBS_METHODS(dm_methods, UVERBS_OBJECT_DM, &UVERBS_METHOD(MLX5_IB_METHOD_DM_QUERY));
ADD_UVERBS_ATTRIBUTES_SIMPLE(dm_attributes, UVERBS_OBJECT_DM, UVERBS_METHOD_DM_ALLOC,
			     UVERBS_ATTR_CONST_IN(MLX5_IB_ATTR_ALLOC_DM_REQ_TYPE, u32, UA_OPTIONAL),
			     RESULT(MLX5_IB_ATTR_ALLOC_DM_RESP_START_OFFSET, u64),
			     UVERBS_ATTR_PTR_OUT(MLX5_IB_ATTR_ALLOC_DM_RESP_PAGE_INDEX,
						 UVERBS_ATTR_TYPE(u16), UA_OPTIONAL));

DECLARE_UVERBS_NAMED_METHOD(MLX5_IB_METHOD_PD_QUERY,
			    UVERBS_ATTR_IDR(MLX5_IB_ATTR_QUERY_PD_HANDLE, UVERBS_OBJECT_PD,
					    UVERBS_ACCESS_READ, UA_MANDATORY),
			    RESULT(MLX5_IB_ATTR_QUERY_PD_RESP_PDN, u32));
ADD_UVERBS_METHODS(pd_methods, UVERBS_OBJECT_PD, &UVERBS_METHOD(MLX5_IB_METHOD_PD_QUERY));

ADD_UVERBS_ATTRIBUTES_SIMPLE(context_attributes, UVERBS_OBJECT_DEVICE, UVERBS_METHOD_QUERY_CONTEXT,
			     UVERBS_ATTR_PTR_OUT(MLX5_IB_ATTR_QUERY_CONTEXT_RESP_UCTX,
						 UVERBS_ATTR_MIN_SIZE(sizeof(u32)), UA_MANDATORY));

static const struct uapi_definition methods[] = {
	UAPI_DEF_CHAIN_OBJ_TREE_NAMED(MLX5_IB_OBJECT_UAR),
	UAPI_DEF_CHAIN_OBJ_TREE(UVERBS_OBJECT_DM, &dm_methods),
	UAPI_DEF_CHAIN_OBJ_TREE(UVERBS_OBJECT_DM, &dm_attributes),
	UAPI_DEF_CHAIN_OBJ_TREE(UVERBS_OBJECT_PD, &pd_methods),
	UAPI_DEF_CHAIN_OBJ_TREE(UVERBS_OBJECT_DEVICE, &context_attributes),
	{},
};

static const struct ib_device_ops ops = {
	.alloc_dm = alloc_dm,
	.dealloc_dm = dealloc_dm,
	.query_ucontext = query_ucontext,
};

void softhca_mlx5_describe(struct ib_device *ibdev)
{
	if (ibdev->ops.driver_id != RDMA_DRIVER_MLX5)
		return;
	ib_set_device_ops(ibdev, &ops);
	ibdev->driver_def = methods;
}
