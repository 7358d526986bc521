// SPDX-License-Identifier: GPL-2.0
/* dma-bufs, of which we take those that stay where they are, in memory that the CPU can reach. */
#include "shim/softhca.h"

#include <linux/dma-buf.h>
#include <linux/module.h>
#include <linux/slab.h>

/* MODULE_IMPORT_NS() has wanted its argument both with and without quotes. */
MODULE_INFO(import_ns, "DMA_BUF");

struct env_dmabuf {
	struct dma_buf *buffer;
	struct dma_buf_attachment *attachment; /* Some exporters pin a buffer while it has one. */
	struct iosys_map map;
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

static void release(struct env_dmabuf *dmabuf)
{
	if (iosys_map_is_set(&dmabuf->map))
		dma_buf_vunmap_unlocked(dmabuf->buffer, &dmabuf->map);
	if (!IS_ERR_OR_NULL(dmabuf->attachment))
		dma_buf_detach(dmabuf->buffer, dmabuf->attachment);
	if (!IS_ERR(dmabuf->buffer))
		dma_buf_put(dmabuf->buffer);
	kfree(dmabuf);
}

static int attach_and_map(struct env_dmabuf *dmabuf, struct device *device)
{
	int err;

	dmabuf->attachment = dma_buf_attach(dmabuf->buffer, device);
	err = PTR_ERR_OR_ZERO(dmabuf->attachment) ?:
		dma_buf_vmap_unlocked(dmabuf->buffer, &dmabuf->map);
	if (!err && dmabuf->map.is_iomem)
		return refuse(dmabuf->buffer, "it is in a device's memory");
	return err ?: dma_buf_begin_cpu_access(dmabuf->buffer, DMA_BIDIRECTIONAL);
}

int env_dmabuf_map(struct env_context *context, int fd, u64 offset, u64 bytes, bool writing,
		   struct env_dmabuf **made, void **memory)
{
	struct env_dmabuf *dmabuf;
	int err;

	if (!IS_ENABLED(CONFIG_DMA_SHARED_BUFFER))
		return -EOPNOTSUPP;
	dmabuf = kzalloc(sizeof(*dmabuf), GFP_KERNEL_ACCOUNT);
	if (!dmabuf)
		return -ENOMEM;
	dmabuf->buffer = dma_buf_get(fd);
	err = PTR_ERR_OR_ZERO(dmabuf->buffer) ?: check(dmabuf->buffer, offset, bytes, writing) ?:
		attach_and_map(dmabuf, to_device(context->ibucontext.device)->adapter);
	if (err) {
		release(dmabuf);
		return err;
	}
	*made = dmabuf;
	*memory = dmabuf->map.vaddr + offset;
	return 0;
}

void env_dmabuf_unmap(struct env_dmabuf *dmabuf)
{
	if (!IS_ENABLED(CONFIG_DMA_SHARED_BUFFER))
		return;
	dma_buf_end_cpu_access(dmabuf->buffer, DMA_BIDIRECTIONAL);
	release(dmabuf);
}
