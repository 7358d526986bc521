// SPDX-License-Identifier: GPL-2.0
/*
 * dma-bufs, of which we take those that stay where they are, in memory that the CPU can reach.
 *
 * A run cannot sleep, so it cannot tell the exporter of each access. One period of CPU access lasts
 * as long as the region.
 */
#include "shim/verbs/verbs.h"

#include <linux/dma-buf.h>
#include <linux/dma-direct.h>
#include <linux/module.h>
#include <linux/slab.h>

/* MODULE_IMPORT_NS() has wanted its argument both with and without quotes. */
MODULE_INFO(import_ns, "DMA_BUF");

struct import {
	struct dma_buf *buffer;
	struct dma_buf_attachment *attachment; /* Some exporters pin a buffer while it has one. */
	struct iosys_map map;
	bool accessing;
	pgoff_t first, count; /* The pages of the buffer that the region has. */
	u64 *addresses;
};

static int refuse(const struct dma_buf *buffer, const char *reason)
{
	pr_info_ratelimited("cannot register a dma-buf of %s: %s\n", buffer->exp_name, reason);
	return -EOPNOTSUPP;
}

static int check(const struct dma_buf *buffer, u64 offset, u64 bytes, bool writing)
{
	if (!bytes || offset > buffer->size || bytes > buffer->size - offset)
		return -EINVAL;
	if (!(buffer->file->f_mode & FMODE_READ) ||
	    (writing && !(buffer->file->f_mode & FMODE_WRITE)))
		return -EACCES;
	if (!buffer->ops->vmap)
		return refuse(buffer, "it has no mapping for the CPU");
	return buffer->ops->pin ? refuse(buffer, "its exporter may move it") : 0;
}

static void release(struct import *import)
{
	if (import->accessing)
		dma_buf_end_cpu_access(import->buffer, DMA_BIDIRECTIONAL);
	if (iosys_map_is_set(&import->map))
		dma_buf_vunmap_unlocked(import->buffer, &import->map);
	if (import->attachment)
		dma_buf_detach(import->buffer, import->attachment);
	if (!IS_ERR(import->buffer))
		dma_buf_put(import->buffer);
	kvfree(import->addresses);
	kfree(import);
}

static int find_by_vmap(struct import *import)
{
	int err = dma_buf_vmap_unlocked(import->buffer, &import->map);
	pgoff_t i;

	if (err)
		return err;
	if (import->map.is_iomem)
		return refuse(import->buffer, "it is in a device's memory");
	for (i = 0; i < import->count; i++)
		import->addresses[i] = (uintptr_t)import->map.vaddr + (import->first + i) * PAGE_SIZE;
	err = dma_buf_begin_cpu_access(import->buffer, DMA_BIDIRECTIONAL);
	import->accessing = !err;
	return err;
}

/*
 * Where DMA needs syncing, udmabuf answers a program's DMA_BUF_IOCTL_SYNC by copying back a bounce
 * buffer or by invalidating the cache. Either discards what we have written.
 */
static int read_scatterlist(struct import *import, struct sg_table *table)
{
	struct device *adapter = import->attachment->dev;
	struct scatterlist *segment;
	pgoff_t page = 0;
	unsigned int i, at;

	/* The kernel's iterator over DMA pages miscounts a segment that starts deep in a huge page. */
	for_each_sgtable_dma_sg(table, segment, i) {
		dma_addr_t start = sg_dma_address(segment);

		if (dma_need_sync(adapter, start))
			return refuse(import->buffer, "DMA is not coherent here, so a sync would discard data");
		for (at = 0; at < sg_dma_len(segment); at += PAGE_SIZE, page++) {
			if (page < import->first)
				continue;
			import->addresses[page - import->first] =
				(uintptr_t)phys_to_virt(dma_to_phys(adapter, start + at));
			if (page + 1 == import->first + import->count)
				return 0;
		}
	}
	return -EINVAL;
}

/*
 * In Linux 6.12, udmabuf's vmap has a huge page's first page in the place of each of its pages. So
 * we ask for the addresses that an adapter would get. The pages stay for as long as the buffer does.
 */
static int find_by_dma(struct import *import)
{
	struct sg_table *table = dma_buf_map_attachment_unlocked(import->attachment, DMA_BIDIRECTIONAL);
	int err;

	if (IS_ERR(table))
		return PTR_ERR(table);
	err = read_scatterlist(import, table);
	dma_buf_unmap_attachment_unlocked(import->attachment, table, DMA_BIDIRECTIONAL);
	/* An attachment may keep its scatterlist, for which no cgroup pays. */
	dma_buf_detach(import->buffer, import->attachment);
	import->attachment = NULL;
	return err;
}

static int find_pages(struct import *import, struct device *adapter, u64 offset, u64 bytes)
{
	struct dma_buf_attachment *attachment;

	import->first = PFN_DOWN(offset);
	import->count = PFN_UP(offset + bytes) - import->first;
	import->addresses = env_alloc(import->count * sizeof(*import->addresses), true);
	if (!import->addresses)
		return -ENOMEM;
	attachment = dma_buf_attach(import->buffer, adapter);
	if (IS_ERR(attachment))
		return PTR_ERR(attachment);
	import->attachment = attachment;
	return strcmp(import->buffer->exp_name, "udmabuf") ? find_by_vmap(import) : find_by_dma(import);
}

int env_dmabuf_map(struct env_context *context, int fd, u64 offset, u64 bytes, bool writing,
		   struct env_pages *pages)
{
	struct import *import;
	int err;

	if (!IS_ENABLED(CONFIG_DMA_SHARED_BUFFER))
		return -EOPNOTSUPP;
	import = kzalloc(sizeof(*import), GFP_KERNEL_ACCOUNT);
	if (!import)
		return -ENOMEM;
	import->buffer = dma_buf_get(fd);
	err = PTR_ERR_OR_ZERO(import->buffer) ?: check(import->buffer, offset, bytes, writing) ?:
		find_pages(import, to_device(context->ibucontext.device)->adapter, offset, bytes);
	if (err)
		release(import);
	else
		*pages = (struct env_pages){ import->addresses, PAGE_SHIFT, import };
	return err;
}

void env_dmabuf_unmap(struct env_pages *pages)
{
	if (IS_ENABLED(CONFIG_DMA_SHARED_BUFFER))
		release(pages->handle);
}
