// SPDX-License-Identifier: GPL-2.0
/*
 * Puts a train on the network as one skb. We write the IP and UDP headers ourselves, because the
 * ICRC covers the IPv4 ID. An skb refers to no QP and to none of our code, so nothing waits for it.
 */
#include "shim/net/net.h"

#include <linux/hrtimer.h>
#include <linux/udp.h>
#include <net/ip.h>
#include <net/ip6_checksum.h>
#include <net/route.h>
#include <net/udp.h>

/*
 * RoCE needs no UDP checksum, but segmentation insists on one. A receiver's GRO then holds those
 * packets back to merge them, and lets any without a checksum overtake. So either all have one or none.
 */
static void push_udp(struct sk_buff *skb, const struct hca_train *train, bool ipv4, bool checksum)
{
	const struct in6_addr *source = softhca_address(train->av->source);
	const struct in6_addr *destination = softhca_address(train->av->destination);
	struct udphdr *udp = skb_push(skb, sizeof(*udp));

	skb_reset_transport_header(skb);
	*udp = (struct udphdr){ htons(train->source_port), htons(ROCE_V2_UDP_DPORT),
				htons(skb->len) };
	if (!checksum)
		return;

	if (train->packets > 1) {
		skb_shinfo(skb)->gso_type = SKB_GSO_UDP_L4;
		skb_shinfo(skb)->gso_size = train->packet_bytes;
		skb_shinfo(skb)->gso_segs = train->packets;
	}
	skb->ip_summed = CHECKSUM_PARTIAL;
	skb->csum_start = skb_transport_header(skb) - skb->head;
	skb->csum_offset = offsetof(struct udphdr, check);
	udp->check = ipv4 ? ~udp_v4_check(skb->len, source->s6_addr32[3],
					  destination->s6_addr32[3], 0) :
			    ~udp_v6_check(skb->len, source, destination, 0);
}

static void push_ipv4(struct sk_buff *skb, const struct hca_train *train)
{
	struct iphdr *ip = skb_push(skb, sizeof(*ip));

	*ip = (struct iphdr){
		.version = 4,
		.ihl = sizeof(*ip) / 4,
		.tos = train->av->traffic_class,
		.id = htons(train->first_id),
		.frag_off = htons(IP_DF),
		.ttl = train->av->hop_limit,
		.protocol = IPPROTO_UDP,
	};
	memcpy(&ip->saddr, &train->av->source[12], sizeof(ip->saddr));
	memcpy(&ip->daddr, &train->av->destination[12], sizeof(ip->daddr));
	skb->protocol = htons(ETH_P_IP);
}

static void push_ipv6(struct sk_buff *skb, const struct hca_train *train)
{
	struct ipv6hdr *ip = skb_push(skb, sizeof(*ip));

	ip6_flow_hdr(ip, train->av->traffic_class, htonl(train->av->flow_label));
	ip->nexthdr = IPPROTO_UDP;
	ip->hop_limit = train->av->hop_limit;
	memcpy(&ip->saddr, train->av->source, sizeof(ip->saddr));
	memcpy(&ip->daddr, train->av->destination, sizeof(ip->daddr));
	skb->protocol = htons(ETH_P_IPV6);
}

/*
 * Keeps a flow on one of the netdev's queues, where it stays in order. XPS picks the queue by the
 * sending CPU, and a QP runs on any, so each flow always claims the same one. Without XPS the
 * hash picks.
 */
static void choose_queue(struct sk_buff *skb, const struct hca_train *train)
{
	u32 hash = hash_32(train->source_port, 32);

	skb_set_hash(skb, hash, PKT_HASH_TYPE_L4);
	softhca_skb_set_sender_cpu(skb, reciprocal_scale(hash, nr_cpu_ids));
}

/* `net` is the source address's namespace, which need not be the socket's. */
static int transmit(struct net *net, struct sk_buff *skb)
{
	if (skb->protocol == htons(ETH_P_IP))
		return ip_local_out(net, skb->sk, skb);
	return ip6_local_out(net, skb->sk, skb);
}

static void delay(struct softhca_sender *sender, struct sk_buff *skb, u32 microseconds)
{
	struct sk_buff *earlier;

	skb->tstamp = ktime_add_us(ktime_get(), microseconds);
	spin_lock(&sender->delayed.lock);
	sk_wmem_queued_add(skb->sk, skb->truesize);
	skb_queue_reverse_walk(&sender->delayed, earlier)
		if (earlier->tstamp <= skb->tstamp)
			break;
	__skb_queue_after(&sender->delayed, earlier, skb);
	if (skb_queue_is_first(&sender->delayed, skb))
		hrtimer_start(&sender->release, skb->tstamp, HRTIMER_MODE_ABS_SOFT);
	spin_unlock(&sender->delayed.lock);
}

static struct sk_buff *take_delayed(struct softhca_sender *sender, struct sk_buff *skb)
{
	__skb_unlink(skb, &sender->delayed);
	sk_wmem_queued_add(skb->sk, -skb->truesize);
	skb->tstamp = 0;
	return skb;
}

static enum hrtimer_restart release_delayed(struct hrtimer *timer)
{
	struct softhca_sender *sender = container_of(timer, struct softhca_sender, release);
	struct sk_buff *skb;

	spin_lock(&sender->delayed.lock);
	while ((skb = skb_peek(&sender->delayed)) && skb->tstamp <= ktime_get())
		transmit(dev_net(skb_dst(skb)->dev), take_delayed(sender, skb));
	if (skb)
		hrtimer_start(timer, skb->tstamp, HRTIMER_MODE_ABS_SOFT);
	spin_unlock(&sender->delayed.lock);
	return HRTIMER_NORESTART;
}

u8 *env_train_reserve(struct env_qp *gate, u32 least, u32 wanted, u32 *room)
{
	if (sk_wmem_alloc_get(gate->socket->sk) >= HCA_MOST_QUEUED_BYTES)
		return NULL;
	return softhca_train_pages_reserve(least, wanted, room);
}

/* What waits for a neighbour that does not answer is as good as lost. */
u32 env_queued_bytes(struct env_qp *gate)
{
	const struct sock *sk = gate->socket->sk;
	int bytes = sk_wmem_alloc_get(sk) - READ_ONCE(sk->sk_wmem_queued);

	return bytes > 0 && softhca_route_is_resolved(gate) ? bytes : 0;
}

enum env_sent env_train_send(struct env_qp *gate, const struct hca_train *train)
{
	struct softhca_device *dev = gate->dev;
	struct dst_entry *dst = softhca_route_find(gate, train);
	bool ipv4 = softhca_av_is_ipv4(train->av);
	u32 headers = sizeof(struct udphdr) + (ipv4 ? sizeof(struct iphdr) : sizeof(struct ipv6hdr));
	struct sock *sk = gate->socket->sk;
	struct sk_buff *skb;
	int verdict;

	if (unlikely(!dst || READ_ONCE(dev->unplugged)))
		return ENV_NO_ROUTE;
	if (unlikely(headers + train->packet_bytes > dst_mtu(dst)))
		return ENV_TOO_BIG;

	headers += LL_RESERVED_SPACE(dst->dev) + dst->header_len;
	skb = softhca_train_pages_take(headers, train->bytes);
	if (unlikely(!skb))
		return ENV_DROPPED;
	push_udp(skb, train, ipv4, dev->batching);
	if (ipv4)
		push_ipv4(skb, train);
	else
		push_ipv6(skb, train);
	skb_reset_network_header(skb);
	skb_dst_set(skb, dst_clone(dst));
	skb_set_owner_w(skb, sk);
	choose_queue(skb, train);
	skb->priority = rt_tos2priority(train->av->traffic_class);

	if (unlikely(train->delay_us)) {
		delay(&dev->sender, skb, train->delay_us);
		return ENV_SENT;
	}
	verdict = transmit(gate->route.net, skb);
	if (!train->only_acks)
		softhca_note_train(&gate->last_train);
	return net_xmit_eval(verdict) ? ENV_DROPPED : ENV_SENT;
}

/* The socket is never bound. The QP's trains are charged to it until they have left. */
int softhca_socket_open(struct env_qp *gate)
{
	return sock_create_kern(gate->dev->net, AF_INET, SOCK_DGRAM, IPPROTO_UDP, &gate->socket);
}

void softhca_socket_close(struct env_qp *gate)
{
	if (gate->socket)
		sock_release(gate->socket);
}

void softhca_sender_init(struct softhca_sender *sender)
{
	skb_queue_head_init(&sender->delayed);
	hrtimer_setup(&sender->release, release_delayed, CLOCK_MONOTONIC, HRTIMER_MODE_ABS_SOFT);
}

/* Their routes must not outlast their namespace. */
void softhca_sender_drop_delayed(struct softhca_sender *sender)
{
	spin_lock_bh(&sender->delayed.lock);
	while (!skb_queue_empty(&sender->delayed))
		kfree_skb(take_delayed(sender, skb_peek(&sender->delayed)));
	spin_unlock_bh(&sender->delayed.lock);
}
