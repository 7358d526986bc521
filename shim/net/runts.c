// SPDX-License-Identifier: GPL-2.0
/*
 * Puts the shortest packets back in their place.
 *
 * An empty SEND over IPv4 is a runt: shorter than Ethernet allows, so a NIC pads it. GRO passes a
 * padded packet up at once, ahead of those of its flow that it is holding to merge, and RC would take
 * that for a loss. So a runt waits here until GRO has let go of the others, which it does before the
 * softirq ends, or until a packet comes that was sent after it. The IPv4 IDs give the order.
 */
#include "shim/net/net.h"

#include <linux/ip.h>
#include <linux/udp.h>

struct runt {
	struct sk_buff *skb;
	u64 network; /* Its interface may go while it waits. */
	int index;
};

struct runts {
	spinlock_t lock; /* Contended only if the CPU goes offline, and `release` runs on another. */
	unsigned int count;
	struct runt waiting[NAPI_POLL_WEIGHT];
	struct work_struct release;
};

static DEFINE_PER_CPU(struct runts, all_runts);

/* GRO holds nothing of a flow without UDP checksums, such as an adapter's. */
static bool is_runt(const struct sk_buff *skb)
{
	return ip_hdr(skb)->version == 4 && ntohs(ip_hdr(skb)->tot_len) < ETH_ZLEN - ETH_HLEN &&
	       !skb_is_gso(skb) && udp_hdr(skb)->check;
}

static bool was_sent_before(const struct sk_buff *runt, const struct sk_buff *skb)
{
	const struct iphdr *first = ip_hdr(runt), *second = ip_hdr(skb);

	return second->version == 4 && first->saddr == second->saddr &&
	       first->daddr == second->daddr && udp_hdr(runt)->source == udp_hdr(skb)->source &&
	       (s16)(ntohs(second->id) - ntohs(first->id)) >= 0;
}

/* Steers the runts that were sent before `next`, or all of them if that is NULL. */
static void release(struct runts *runts, const struct sk_buff *next)
{
	unsigned int i, kept = 0;

	for (i = 0; i < runts->count; i++) {
		struct runt runt = runts->waiting[i];
		struct softhca_interface *interface;

		if (next && !was_sent_before(runt.skb, next)) {
			runts->waiting[kept++] = runt;
			continue;
		}
		interface = softhca_interface_find(runt.network, runt.index);
		if (interface)
			softhca_steer(interface, runt.skb);
		else
			kfree_skb(runt.skb);
	}
	WRITE_ONCE(runts->count, kept);
}

static void release_all(struct work_struct *work)
{
	struct runts *runts = container_of(work, struct runts, release);

	spin_lock_bh(&runts->lock);
	rcu_read_lock();
	release(runts, NULL);
	rcu_read_unlock();
	spin_unlock_bh(&runts->lock);
}

static void hold(struct runts *runts, struct softhca_interface *interface, struct sk_buff *skb)
{
	spin_lock(&runts->lock);
	if (runts->count == ARRAY_SIZE(runts->waiting))
		release(runts, NULL);
	runts->waiting[runts->count++] = (struct runt){ skb, interface->network, interface->index };
	spin_unlock(&runts->lock);
	queue_work(softhca_wq[WQ_OF_SOFTIRQS], &runts->release);
}

void softhca_steer_in_order(struct softhca_interface *interface, struct sk_buff *skb)
{
	struct runts *runts = this_cpu_ptr(&all_runts);

	if (unlikely(is_runt(skb)))
		return hold(runts, interface, skb);
	if (unlikely(READ_ONCE(runts->count))) {
		spin_lock(&runts->lock);
		release(runts, skb);
		spin_unlock(&runts->lock);
	}
	softhca_steer(interface, skb);
}

void softhca_runts_init(void)
{
	int cpu;

	for_each_possible_cpu(cpu) {
		spin_lock_init(&per_cpu(all_runts, cpu).lock);
		INIT_WORK(&per_cpu(all_runts, cpu).release, release_all);
	}
}

void softhca_runts_exit(void)
{
	int cpu;

	for_each_possible_cpu(cpu)
		flush_work(&per_cpu(all_runts, cpu).release);
}
