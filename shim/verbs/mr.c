// SPDX-License-Identifier: GPL-2.0
/* The verbs on memory regions and windows, and the pinning behind them. */
#include "shim/verbs/verbs.h"

#include <linux/slab.h>
#include <rdma/ib_umem.h>

int env_pages_pin(struct env_context *context, u64 address, u64 bytes, u32 access,
		  struct env_pages *pages)
{
	struct sg_page_iter iter;
	struct ib_umem *umem;
	u64 *addresses;

	umem = ib_umem_get_va(context->ibucontext.device, address, bytes, access);
	if (IS_ERR(umem))
		return PTR_ERR(umem);
	addresses = env_alloc(ib_umem_num_pages(umem) * sizeof(*addresses), true);
	if (!addresses) {
		ib_umem_release(umem);
		return -ENOMEM;
	}
	*pages = (struct env_pages){ addresses, PAGE_SHIFT, umem };
	for_each_sgtable_page(&umem->sgt_append.sgt, &iter, 0)
		*addresses++ = (uintptr_t)page_address(sg_page_iter_page(&iter));
	return 0;
}

void env_pages_unpin(struct env_pages *pages)
{
	kvfree(pages->addresses);
	ib_umem_release(pages->handle);
}

/* Ends a create call, whose result is `err`. The RDMA core records the range only of an ordinary region. */
static struct ib_mr *wrap_region(int err, struct hca_mr *core, const struct hca_mr_spec *range)
{
	struct softhca_mr *mr;

	if (err)
		return ERR_PTR(err);
	mr = kzalloc(sizeof(*mr), GFP_KERNEL_ACCOUNT);
	if (!mr) {
		hca_mr_destroy(core);
		return ERR_PTR(-ENOMEM);
	}
	mr->core = core;
	mr->ibmr.lkey = hca_mr_key(core);
	mr->ibmr.rkey = mr->ibmr.lkey;
	mr->ibmr.iova = range ? range->iova : 0;
	mr->ibmr.length = range ? range->length : 0;
	return &mr->ibmr;
}

static struct ib_mr *reg_user_mr(struct ib_pd *ibpd, u64 address, u64 length, u64 iova, int access,
				 struct ib_dmah *dmah, struct ib_udata *udata)
{
	const struct hca_mr_spec spec = { address, length, iova, access };
	struct hca_mr *core = NULL;
	int err;

	if (!udata)
		return ERR_PTR(-EOPNOTSUPP);
	err = hca_mr_register(to_pd(ibpd)->core, &spec, to_call(udata), &core);
	return wrap_region(err, core, NULL);
}

static struct ib_mr *reg_user_mr_dmabuf(struct ib_pd *ibpd, u64 offset, u64 length, u64 iova,
					int fd, int access, struct ib_dmah *dmah,
					struct uverbs_attr_bundle *request)
{
	const struct hca_mr_spec spec = { offset, length, iova, access };
	struct hca_mr *core = NULL;
	int err = hca_mr_register_dmabuf(to_pd(ibpd)->core, &spec, fd, &core);

	return wrap_region(err, core, &spec);
}

static struct ib_mr *reg_dm_mr(struct ib_pd *ibpd, struct ib_dm *ibdm, struct ib_dm_mr_attr *attr,
			       struct uverbs_attr_bundle *request)
{
	const struct hca_mr_spec spec = { attr->offset, attr->length, 0, attr->access_flags };
	struct hca_mr *core = NULL;
	int err = hca_mr_register_dm(to_pd(ibpd)->core, &spec, to_dm(ibdm)->core, &core);

	return wrap_region(err, core, &spec);
}

static int advise_mr(struct ib_pd *ibpd, enum ib_uverbs_advise_mr_advice advice, u32 flags,
		     struct ib_sge *ranges, u32 count, struct uverbs_attr_bundle *request)
{
	return hca_mr_advise(to_pd(ibpd)->core, advice, flags & IB_UVERBS_ADVISE_MR_FLAG_FLUSH,
			     (const struct hca_sge *)ranges, count);
}

static struct ib_mr *rereg_user_mr(struct ib_mr *ibmr, int changes, u64 address, u64 length,
				   u64 iova, int access, struct ib_pd *ibpd, struct ib_udata *udata)
{
	const struct hca_mr_spec spec = { address, length, iova, access };

	return ERR_PTR(hca_mr_reregister(to_mr(ibmr)->core, changes, to_pd(ibpd)->core, &spec));
}

static struct ib_mr *get_dma_mr(struct ib_pd *ibpd, int access)
{
	struct hca_mr *core = NULL;
	int err = hca_mr_create_dma(to_pd(ibpd)->core, access, &core);

	return wrap_region(err, core, NULL);
}

static struct ib_mr *alloc_mr(struct ib_pd *ibpd, enum ib_mr_type type, u32 max_pages)
{
	struct hca_mr *core = NULL;
	int err = -EOPNOTSUPP;

	if (type == IB_MR_TYPE_MEM_REG)
		err = hca_mr_create_fast(to_pd(ibpd)->core, max_pages, &core);
	return wrap_region(err, core, NULL);
}

/* With no DMA device, a consumer's DMA addresses are the kernel's own. */
static int stage_page(struct ib_mr *ibmr, u64 address)
{
	struct softhca_mr *mr = to_mr(ibmr);

	return hca_mr_stage_page(mr->core, mr->staged_pages++, address);
}

static int map_mr_sg(struct ib_mr *ibmr, struct scatterlist *list, int entries,
		     unsigned int *offset)
{
	to_mr(ibmr)->staged_pages = 0;
	return ib_sg_to_pages(ibmr, list, entries, offset, stage_page);
}

static int dereg_mr(struct ib_mr *ibmr, struct ib_udata *udata)
{
	int err = hca_mr_destroy(to_mr(ibmr)->core);

	if (!err)
		kfree(to_mr(ibmr));
	return err;
}

static int alloc_mw(struct ib_mw *ibmw, struct ib_udata *udata)
{
	struct softhca_mw *mw = to_mw(ibmw);
	int err = hca_mw_create(to_pd(ibmw->pd)->core, ibmw->type, &mw->core);

	if (!err)
		ibmw->rkey = hca_mr_key(mw->core);
	return err;
}

static int dealloc_mw(struct ib_mw *ibmw)
{
	return hca_mr_destroy(to_mw(ibmw)->core);
}

const struct ib_device_ops softhca_mr_ops = {
	.reg_user_mr = reg_user_mr,
	.reg_user_mr_dmabuf = reg_user_mr_dmabuf,
	.reg_dm_mr = reg_dm_mr,
	.advise_mr = advise_mr,
	.rereg_user_mr = rereg_user_mr,
	.get_dma_mr = get_dma_mr,
	.alloc_mr = alloc_mr,
	.map_mr_sg = map_mr_sg,
	.dereg_mr = dereg_mr,
	.alloc_mw = alloc_mw,
	.dealloc_mw = dealloc_mw,
	INIT_RDMA_OBJ_SIZE(ib_mw, softhca_mw, ibmw),
};
