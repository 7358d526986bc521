// SPDX-License-Identifier: GPL-2.0
/*
 * Counters for `rdma statistic`: a port's, and the sets that QPs can be bound to. The RDMA core
 * adds the sets to the port's figures, so the port reports only what no set has been given.
 */
#include "shim/inspect/inspect.h"

#include <linux/slab.h>
#include <rdma/rdma_counter.h>

#define DESCRIBE(counter) { .name = #counter },
static const struct rdma_stat_desc descriptions[] = { HCA_FOR_EACH_COUNTER(DESCRIBE) };

struct binding {
	struct list_head link;
	struct softhca_qp *qp;
	struct rdma_counter *set;
	struct softhca_counters counted; /* By the QP's runs. */
	struct softhca_counters given; /* How much of that its set has had. */
};

static void harvest(struct softhca_device *dev, struct binding *binding)
{
	size_t i;

	for (i = 0; i < HCA_COUNTERS; i++) {
		u64 gain = READ_ONCE(binding->counted.value[i]) - binding->given.value[i];

		binding->given.value[i] += gain;
		binding->set->stats->value[i] += gain;
		dev->bound.value[i] += gain;
	}
}

static struct rdma_hw_stats *alloc_port_stats(struct ib_device *ibdev, u32 port)
{
	return rdma_alloc_hw_stats_struct(descriptions, HCA_COUNTERS, 0);
}

static struct rdma_hw_stats *alloc_set_stats(struct rdma_counter *set)
{
	return alloc_port_stats(set->device, SOFTHCA_PORT);
}

static int get_port_stats(struct ib_device *ibdev, struct rdma_hw_stats *stats, u32 port, int index)
{
	struct softhca_device *dev = to_device(ibdev);
	struct binding *binding;
	size_t i;

	mutex_lock(&dev->bindings_lock);
	list_for_each_entry(binding, &dev->bindings, link)
		harvest(dev, binding);
	for (i = 0; i < HCA_COUNTERS; i++)
		stats->value[i] = softhca_total(dev, i) - dev->bound.value[i];
	stats->value[hca_injected_faults] += hca_fault_verbs_failed(dev->core);
	mutex_unlock(&dev->bindings_lock);
	return HCA_COUNTERS;
}

static int update_set(struct rdma_counter *set)
{
	struct softhca_device *dev = to_device(set->device);
	struct binding *binding;

	mutex_lock(&dev->bindings_lock);
	list_for_each_entry(binding, &dev->bindings, link)
		if (binding->set == set)
			harvest(dev, binding);
	mutex_unlock(&dev->bindings_lock);
	return 0;
}

static int counter_bind_qp(struct rdma_counter *set, struct ib_qp *ibqp, u32 port)
{
	struct softhca_device *dev = to_device(ibqp->device);
	struct binding *binding = kzalloc(sizeof(*binding), GFP_KERNEL_ACCOUNT);
	struct softhca_qp *qp = to_qp(ibqp);
	static atomic_t last_id;

	if (!binding)
		return -ENOMEM;
	mutex_lock(&qp->lock);
	if (!qp->core) {
		mutex_unlock(&qp->lock);
		kfree(binding);
		return -ENOENT;
	}
	if (!set->id)
		set->id = atomic_inc_return(&last_id);
	binding->qp = qp;
	binding->set = set;
	hca_qp_count_into(qp->core, binding->counted.value);
	mutex_lock(&dev->bindings_lock);
	list_add(&binding->link, &dev->bindings);
	mutex_unlock(&dev->bindings_lock);
	ibqp->counter = set;
	mutex_unlock(&qp->lock);
	return 0;
}

void softhca_counters_forget(struct softhca_qp *qp)
{
	struct softhca_device *dev = to_device(qp->ibqp.device);
	struct binding *binding;

	mutex_lock(&dev->bindings_lock);
	list_for_each_entry(binding, &dev->bindings, link) {
		if (binding->qp == qp) {
			hca_qp_count_into(qp->core, NULL);
			harvest(dev, binding);
			list_del(&binding->link);
			kfree(binding);
			break;
		}
	}
	mutex_unlock(&dev->bindings_lock);
}

static int counter_unbind_qp(struct ib_qp *ibqp, u32 port)
{
	softhca_counters_forget(to_qp(ibqp));
	ibqp->counter = NULL;
	return 0;
}

/* A set owns nothing, but the RDMA core wants its size and these two from a driver that has any. */
struct softhca_counter_set {
	struct rdma_counter set;
};

static void __maybe_unused init_set(struct rdma_counter *set)
{
}

static int dealloc_set(struct rdma_counter *set)
{
	return 0;
}

const struct ib_device_ops softhca_counter_ops = {
	.alloc_hw_port_stats = alloc_port_stats,
	.get_hw_stats = get_port_stats,
	.counter_alloc_stats = alloc_set_stats,
	.counter_update_stats = update_set,
	.counter_bind_qp = counter_bind_qp,
	.counter_unbind_qp = counter_unbind_qp,
	.counter_dealloc = dealloc_set,
	SOFTHCA_COUNTER_OBJECT_OPS(.counter_init = init_set,
				   INIT_RDMA_OBJ_SIZE(rdma_counter, softhca_counter_set, set))
};
