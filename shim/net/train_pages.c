// SPDX-License-Identifier: GPL-2.0
/*
 * The memory in which trains are built. Each CPU keeps a few large pages, its chunks, and uses one
 * again once the network has let go of it, which spares both the allocator and its zeroing.
 *
 * A short train keeps a whole chunk, so a CPU never has more than those few. While all are kept, each
 * train gets memory of its own, which its skb's truesize counts in full.
 */
#include "shim/net/net.h"

#include <linux/gfp.h>
#include <linux/percpu.h>

/* Twice the longest train, so that no more than half of a page goes unused. */
#define CHUNK_BYTES SZ_128K
#define CHUNKS 24

/* Copying so little is cheaper than sharing a page. */
#define MOST_COPIED_BYTES 256

struct train_pages {
	struct page *chunks[CHUNKS];
	struct page *unshared; /* For one train, when no chunk is free. */
	struct page *open;
	u32 used;
};

static DEFINE_PER_CPU(struct train_pages, train_pages);

static struct page *allocate(u32 bytes)
{
	return alloc_pages(GFP_ATOMIC | __GFP_COMP | __GFP_NOWARN | __GFP_NOMEMALLOC, get_order(bytes));
}

static struct page *find_chunk(struct train_pages *pages)
{
	size_t i;

	for (i = 0; i < CHUNKS; i++) {
		if (!pages->chunks[i])
			pages->chunks[i] = allocate(CHUNK_BYTES);
		if (!pages->chunks[i] || page_ref_count(pages->chunks[i]) == 1)
			return pages->chunks[i];
	}
	return NULL;
}

static struct page *find_unshared(struct train_pages *pages, u32 least, u32 wanted)
{
	if (pages->unshared && page_size(pages->unshared) >= wanted)
		return pages->unshared;
	if (pages->unshared)
		put_page(pages->unshared);
	pages->unshared = allocate(wanted) ?: allocate(least);
	return pages->unshared;
}

u8 *softhca_train_pages_reserve(u32 least, u32 wanted, u32 *room)
{
	struct train_pages *pages = this_cpu_ptr(&train_pages);

	if (!pages->open || pages->open == pages->unshared ||
	    page_size(pages->open) - pages->used < wanted) {
		pages->open = find_chunk(pages) ?: find_unshared(pages, least, wanted);
		pages->used = 0;
		if (!pages->open)
			return NULL;
	}
	*room = page_size(pages->open) - pages->used;
	return page_address(pages->open) + pages->used;
}

static bool should_copy(const struct train_pages *pages, u32 bytes)
{
	return bytes <= MOST_COPIED_BYTES ||
	       (pages->open == pages->unshared && bytes < page_size(pages->open) / 2);
}

static void attach(struct train_pages *pages, struct sk_buff *skb, u32 bytes)
{
	u32 taken = ALIGN(bytes, SMP_CACHE_BYTES);

	if (unlikely(pages->open == pages->unshared)) {
		skb_add_rx_frag(skb, 0, pages->open, 0, bytes, page_size(pages->open));
		pages->unshared = NULL;
		pages->open = NULL;
		return;
	}
	get_page(pages->open);
	skb_add_rx_frag(skb, 0, pages->open, pages->used, bytes, taken);
	pages->used += taken;
}

struct sk_buff *softhca_train_pages_take(u32 headroom, u32 bytes)
{
	struct train_pages *pages = this_cpu_ptr(&train_pages);
	const gfp_t gfp = GFP_ATOMIC | __GFP_NOWARN;
	struct sk_buff *skb = should_copy(pages, bytes) ? alloc_skb(headroom + bytes, gfp) : NULL;

	if (skb) {
		skb_reserve(skb, headroom);
		skb_put_data(skb, page_address(pages->open) + pages->used, bytes);
		return skb;
	}
	skb = alloc_skb(headroom, gfp);
	if (likely(skb)) {
		skb_reserve(skb, headroom);
		attach(pages, skb, bytes);
	}
	return skb;
}

void softhca_train_pages_exit(void)
{
	size_t i;
	int cpu;

	for_each_possible_cpu(cpu) {
		struct train_pages *pages = per_cpu_ptr(&train_pages, cpu);

		for (i = 0; i < CHUNKS && pages->chunks[i]; i++)
			put_page(pages->chunks[i]);
		if (pages->unshared)
			put_page(pages->unshared);
	}
}
