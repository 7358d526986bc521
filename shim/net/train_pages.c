// SPDX-License-Identifier: GPL-2.0
/*
 * The memory in which trains are built. Each CPU keeps a few large pages, and uses one again once
 * the network has let go of it, which spares both the allocator and its zeroing.
 */
#include "shim/net/net.h"

#include <linux/gfp.h>
#include <linux/percpu.h>

/* Twice the longest train, so that no more than half of a page goes unused. */
#define CHUNK_BYTES SZ_128K
#define CHUNKS 24

struct train_pages {
	struct page *chunks[CHUNKS];
	struct page *open;
	u32 used;
	u32 next_victim;
};

static DEFINE_PER_CPU(struct train_pages, train_pages);

static struct page *allocate_chunk(u32 least)
{
	const gfp_t gfp = GFP_ATOMIC | __GFP_COMP | __GFP_NOWARN | __GFP_NOMEMALLOC;

	return alloc_pages(gfp, get_order(CHUNK_BYTES)) ?: alloc_pages(gfp, get_order(least));
}

static struct page *find_chunk(struct train_pages *pages, u32 least)
{
	struct page **slot = NULL, *fresh;
	size_t i;

	for (i = 0; i < CHUNKS && !slot; i++) {
		struct page *chunk = pages->chunks[i];

		if (!chunk || (page_ref_count(chunk) == 1 && page_size(chunk) < CHUNK_BYTES))
			slot = &pages->chunks[i];
		else if (page_ref_count(chunk) == 1)
			return chunk;
	}

	fresh = allocate_chunk(least);
	if (!fresh)
		return NULL;
	if (!slot)
		slot = &pages->chunks[pages->next_victim++ % CHUNKS];
	if (*slot)
		put_page(*slot);
	*slot = fresh;
	return fresh;
}

u8 *softhca_train_pages_reserve(u32 least, u32 wanted, u32 *room)
{
	struct train_pages *pages = this_cpu_ptr(&train_pages);

	if (!pages->open || page_size(pages->open) - pages->used < wanted) {
		pages->open = find_chunk(pages, least);
		pages->used = 0;
		if (!pages->open)
			return NULL;
	}
	*room = page_size(pages->open) - pages->used;
	return page_address(pages->open) + pages->used;
}

void softhca_train_pages_copy(struct sk_buff *skb, u32 bytes)
{
	struct train_pages *pages = this_cpu_ptr(&train_pages);

	skb_put_data(skb, page_address(pages->open) + pages->used, bytes);
}

void softhca_train_pages_attach(struct sk_buff *skb, u32 bytes)
{
	struct train_pages *pages = this_cpu_ptr(&train_pages);
	u32 taken = ALIGN(bytes, SMP_CACHE_BYTES);

	get_page(pages->open);
	skb_add_rx_frag(skb, 0, pages->open, pages->used, bytes, taken);
	pages->used += taken;
}

void softhca_train_pages_exit(void)
{
	size_t i;
	int cpu;

	for_each_possible_cpu(cpu) {
		struct train_pages *pages = per_cpu_ptr(&train_pages, cpu);

		for (i = 0; i < CHUNKS && pages->chunks[i]; i++)
			put_page(pages->chunks[i]);
	}
}
