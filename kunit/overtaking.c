// SPDX-License-Identifier: GPL-2.0
/* A QP holds back on one CPU only while its last train waits in another's receive backlog. */
#include "shim/exec/gate.h"

#include <kunit/test.h>

struct question {
	struct softhca_last_train last;
	bool answer;
};

static void answer(void *argument)
{
	struct question *question = argument;

	question->answer = softhca_would_overtake(&question->last);
}

static bool is_held_back(unsigned int asking_cpu, unsigned int cpu, unsigned int position)
{
	struct question question = {
		.last = { .cpu = cpu, .position = position, .may_be_queued = true },
	};

	smp_call_function_single(asking_cpu, answer, &question, true);
	return question.answer;
}

static void note_and_answer(void *argument)
{
	struct question *question = argument;

	softhca_note_train(&question->last);
	answer(question);
}

static struct sk_buff *packet_for_nobody(struct kunit *test)
{
	struct sk_buff *skb = netdev_alloc_skb(init_net.loopback_dev, 0);

	KUNIT_ASSERT_NOT_NULL(test, skb);
	skb->protocol = htons(ETH_P_802_EX1);
	return skb;
}

static void only_a_train_that_still_waits_holds_its_qp_back(struct kunit *test)
{
	unsigned int here, there, position;
	struct sk_buff *skb;

	KUNIT_ASSERT_GT(test, num_online_cpus(), 1);
	skb = packet_for_nobody(test);
	local_bh_disable();
	here = smp_processor_id();
	there = cpumask_any_but(cpu_online_mask, here);
	KUNIT_EXPECT_EQ(test, netif_rx(skb), NET_RX_SUCCESS);
	position = this_cpu_ptr(&softnet_data)->input_queue_tail;

	KUNIT_EXPECT_TRUE(test, is_held_back(there, here, position));
	KUNIT_EXPECT_FALSE(test, is_held_back(here, here, position));
	/* The counts have gone most of a lap since this one was sent. */
	KUNIT_EXPECT_FALSE(test, is_held_back(there, here, position + SZ_1G));
	local_bh_enable();
	KUNIT_EXPECT_FALSE(test, is_held_back(there, here, position));
}

static void what_is_sent_meanwhile_does_not_end_the_wait(struct kunit *test)
{
	struct question question = {};
	struct sk_buff *skb;
	unsigned int there;

	KUNIT_ASSERT_GT(test, num_online_cpus(), 1);
	skb = packet_for_nobody(test);
	local_bh_disable();
	there = cpumask_any_but(cpu_online_mask, smp_processor_id());
	KUNIT_EXPECT_EQ(test, netif_rx(skb), NET_RX_SUCCESS);
	softhca_note_train(&question.last);
	smp_call_function_single(there, note_and_answer, &question, true);
	local_bh_enable();
	KUNIT_EXPECT_TRUE(test, question.answer);
}

static struct kunit_case cases[] = {
	KUNIT_CASE(only_a_train_that_still_waits_holds_its_qp_back),
	KUNIT_CASE(what_is_sent_meanwhile_does_not_end_the_wait),
	{}
};

static struct kunit_suite suite = { .name = "softhca_overtaking", .test_cases = cases };
kunit_test_suite(suite);
