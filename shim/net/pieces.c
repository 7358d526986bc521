// SPDX-License-Identifier: GPL-2.0
/*
 * Finds an arrival's bytes in its skb. GRO leaves each packet of a train in a piece of its own, and
 * they are read in order, so a cursor saves walking the skb from its start for each.
 *
 * The cursor is in the control block, of which each clone has its own. The pieces are shared. There
 * is no high memory, so each has a lasting address. A local sender can still write to a page that it has
 * spliced, so a header must be read only once.
 */
#include "shim/net/net.h"

/* `offset` is in the skb's linear part or its frags, or else the result is NULL. */
static const u8 *find_in(const struct sk_buff *skb, struct softhca_cursor *cursor, u32 offset,
			 u32 *contiguous)
{
	const struct skb_shared_info *shared = skb_shinfo(skb);

	if (offset < skb_headlen(skb)) {
		*contiguous = skb_headlen(skb) - offset;
		return skb->data + offset;
	}
	offset -= skb_headlen(skb);
	if (offset < cursor->frag_begin) {
		cursor->frag = 0;
		cursor->frag_begin = 0;
	}
	for (; cursor->frag < shared->nr_frags; cursor->frag++) {
		const skb_frag_t *frag = &shared->frags[cursor->frag];
		u32 end = cursor->frag_begin + skb_frag_size(frag);

		if (offset < end) {
			*contiguous = end - offset;
			return skb_frag_address(frag) + (offset - cursor->frag_begin);
		}
		cursor->frag_begin = end;
	}
	return NULL;
}

static const u8 *find_in_nested_list(struct sk_buff *member, u32 offset, u32 *contiguous)
{
	struct skb_seq_state state;
	const u8 *data;

	skb_prepare_seq_read(member, offset, member->len, &state);
	*contiguous = skb_seq_read(0, &data, &state);
	skb_abort_seq_read(&state);
	return data;
}

const u8 *env_buffer_read(struct env_buffer *buffer, u32 offset, u32 *contiguous)
{
	struct sk_buff *skb = (struct sk_buff *)buffer;
	struct softhca_cursor *cursor = &arrival_cb(skb)->cursor;
	const u8 *data;

	offset += arrival_cb(skb)->payload;
	if (offset < cursor->member_begin)
		*cursor = (struct softhca_cursor){};
	if (!cursor->member) {
		data = find_in(skb, cursor, offset, contiguous);
		if (likely(data))
			return data;
		*cursor = (struct softhca_cursor){ skb_shinfo(skb)->frag_list,
						   skb_headlen(skb) + cursor->frag_begin };
	}
	while (offset - cursor->member_begin >= cursor->member->len)
		*cursor = (struct softhca_cursor){ cursor->member->next,
						   cursor->member_begin + cursor->member->len };
	offset -= cursor->member_begin;
	return find_in(cursor->member, cursor, offset, contiguous) ?:
		find_in_nested_list(cursor->member, offset, contiguous);
}
