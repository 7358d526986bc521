// SPDX-License-Identifier: GPL-2.0
/* Memory that the core shares with a process: ours that it maps, or its own that we pin. */
#include "shim/verbs/verbs.h"

#include <linux/slab.h>
#include <linux/vmalloc.h>
#include <rdma/ib_umem.h>

#include "shim/exec/exec.h"

#define RING_GFP (GFP_KERNEL_ACCOUNT | __GFP_ZERO | __GFP_NOWARN)

struct ring {
	struct env_context *context;
	void *memory;
	size_t bytes;
	u32 flags;
	u32 index; /* Its page offset for mmap, or zero. */
	struct ib_umem *umem;
};

/*
 * The pages of all the rings that we have allocated for processes. Their cgroups pay, but few have a
 * limit, and the OOM killer cannot tell who has them.
 */
static atomic_long_t process_pages;

static bool may_have(const struct ring *ring)
{
	return !ring->context ||
	       atomic_long_add_return(PFN_DOWN(ring->bytes), &process_pages) <= totalram_pages() / 2;
}

static int ring_allocate(struct ring *ring)
{
	if (!may_have(ring))
		return -ENOMEM;
	if (ring->flags & ENV_RING_TRAP) {
		ring->context->doorbell = softhca_doorbell_create();
		if (ring->context->doorbell)
			ring->memory = softhca_doorbell_page(ring->context->doorbell);
		return ring->memory ? 0 : -ENOMEM;
	}
	if (get_order(ring->bytes) <= PAGE_ALLOC_COSTLY_ORDER)
		ring->memory = alloc_pages_exact(ring->bytes, RING_GFP | __GFP_NORETRY);
	if (!ring->memory)
		ring->memory = __vmalloc(ring->bytes, RING_GFP);
	return ring->memory ? 0 : -ENOMEM;
}

static void ring_free(struct ring *ring)
{
	if (ring->umem) {
		vunmap(ring->memory);
		ib_umem_release(ring->umem);
	} else if (ring->memory && ring->flags & ENV_RING_TRAP) {
		softhca_doorbell_destroy(ring->context->doorbell);
		ring->context->doorbell = NULL;
	} else if (is_vmalloc_addr(ring->memory)) {
		vfree(ring->memory);
	} else if (ring->memory) {
		free_pages_exact(ring->memory, ring->bytes);
	}
	if (ring->context)
		atomic_long_sub(PFN_DOWN(ring->bytes), &process_pages);
	kfree(ring);
}

int env_ring_create(struct env_context *context, size_t bytes, u32 flags, struct env_ring *made)
{
	struct ring *ring = kzalloc(sizeof(*ring), GFP_KERNEL_ACCOUNT);
	u32 index = made->offset >> PAGE_SHIFT;
	int err;

	if (!ring)
		return -ENOMEM;
	*ring = (struct ring){ .context = context, .bytes = PAGE_ALIGN(bytes), .flags = flags };
	err = ring_allocate(ring);
	if (!err && context)
		err = xa_alloc_cyclic(&context->rings, &ring->index, ring,
				      index ? XA_LIMIT(index, index) : xa_limit_31b,
				      &context->next_ring, GFP_KERNEL);
	if (err < 0) {
		ring_free(ring);
		return err;
	}
	*made = (struct env_ring){ ring->memory, (u64)ring->index << PAGE_SHIFT, ring };
	return 0;
}

int env_ring_pin(struct env_context *context, u64 address, size_t bytes, struct env_ring *made)
{
	struct env_pages pinned;
	struct page **pages;
	struct ring *ring;
	size_t i;
	int err = env_pages_pin(context, address, bytes, IB_ACCESS_LOCAL_WRITE, &pinned);

	if (err)
		return err;
	pages = (struct page **)pinned.addresses;
	for (i = 0; i < ib_umem_num_pages(pinned.handle); i++)
		pages[i] = virt_to_page((void *)pinned.addresses[i]);
	ring = kzalloc(sizeof(*ring), GFP_KERNEL_ACCOUNT);
	if (ring)
		ring->memory = vmap(pages, i, VM_MAP, PAGE_KERNEL);
	if (!ring || !ring->memory) {
		kfree(ring);
		env_pages_unpin(&pinned);
		return -ENOMEM;
	}
	kvfree(pages);
	ring->umem = pinned.handle;
	*made = (struct env_ring){ .memory = ring->memory + offset_in_page(address), .handle = ring };
	return 0;
}

void env_ring_destroy(struct env_ring *made)
{
	struct ring *ring = made->handle;

	if (ring->index) {
		mutex_lock(&ring->context->rings_lock);
		xa_erase(&ring->context->rings, ring->index);
		mutex_unlock(&ring->context->rings_lock);
	}
	ring_free(ring);
}

static int ring_map(struct ring *ring, struct vm_area_struct *vma)
{
	size_t offset, bytes = vma->vm_end - vma->vm_start;
	int err = 0;

	if (bytes > ring->bytes || !(vma->vm_flags & VM_SHARED))
		return -EINVAL;
	if (ring->flags & ENV_RING_TRAP)
		return softhca_doorbell_mmap(ring->context->doorbell, vma, ring->context->core);
	if (ring->flags & ENV_RING_READ_ONLY) {
		if (vma->vm_flags & VM_WRITE)
			return -EPERM;
		vm_flags_clear(vma, VM_MAYWRITE);
	}

	vm_flags_set(vma, VM_DONTEXPAND | VM_DONTDUMP);
	for (offset = 0; offset < bytes && !err; offset += PAGE_SIZE) {
		void *at = ring->memory + offset;

		err = vm_insert_page(vma, vma->vm_start + offset,
				     is_vmalloc_addr(at) ? vmalloc_to_page(at) : virt_to_page(at));
	}
	return err;
}

int softhca_mmap(struct ib_ucontext *ibucontext, struct vm_area_struct *vma)
{
	struct env_context *context = to_context(ibucontext);
	struct ring *ring;
	int err;

	mutex_lock(&context->rings_lock);
	ring = xa_load(&context->rings, vma->vm_pgoff);
	err = ring ? ring_map(ring, vma) : -EINVAL;
	mutex_unlock(&context->rings_lock);
	return err;
}
