// SPDX-License-Identifier: GPL-2.0
/*
 * Hears stores to a doorbell page, at no cost while there are none.
 *
 * The page starts unmapped, so a store faults. The handler does what the instruction would have done,
 * and the page stays unmapped. If the instruction is not one that we know, or the core wants a trial,
 * the handler scans the context, maps the page and starts a poller. When the poller finds the context
 * idle, or its trial is over, it unmaps the page and ends. No store goes unheard then either, because
 * of two orderings:
 *
 *  - The handler maps, and then starts the poller. So a mapped page always has a poll to come.
 *  - The poller unmaps, and then scans once more. Unmapping waits for the TLBs, so a store has
 *    either landed before that scan or will fault.
 */
#include "shim/exec/exec.h"

#include <linux/fs.h>
#include <linux/hrtimer.h>
#include <linux/kref.h>
#include <linux/mm.h>
#include <linux/module.h>
#include <linux/rcupdate.h>
#include <linux/rwsem.h>
#include <linux/sched/stat.h>
#include <linux/slab.h>
#include <linux/workqueue.h>

/* How long a poller that has a CPU to itself waits for more work. */
#define DOORBELL_SPIN_NS (200 * NSEC_PER_USEC)
/* How long one that shares its CPU leaves it to others between scans. */
#define DOORBELL_NAP_NS (50 * NSEC_PER_USEC)
/* Beyond every offset at which anything else is mapped. In bytes it fits a loff_t, with any page size. */
#define DOORBELL_FIRST_PGOFF BIT_ULL(62 - PAGE_SHIFT)

struct softhca_doorbell {
	struct kref users; /* The ring, and each mapping. */
	struct page *page;
	struct hrtimer nap;
	struct work_struct poller;
	bool on_trial; /* It was last mapped to try a poller, not for an unknown instruction. */

	/* Keeps `context` for a fault, and for starting the poller, which runs only while there is one. */
	struct rw_semaphore lock;
	struct hca_context *context;
	struct address_space *mapping;
};

/*
 * Unmapping goes by offset, and reaches everyone who has the device open. The offset that a
 * process passed to mmap is only its own, so its mapping is filed under this one instead.
 */
static pgoff_t doorbell_pgoff(const struct softhca_doorbell *doorbell)
{
	return DOORBELL_FIRST_PGOFF + page_to_pfn(doorbell->page);
}

/* RCU keeps a QP's gate in memory between the scan's finding the QP and its ringing it. */
static bool doorbell_scan(struct hca_context *context)
{
	bool active;

	rcu_read_lock();
	active = hca_context_scan(context);
	rcu_read_unlock();
	return active;
}

/* Returns whether the page should stay mapped. */
static bool doorbell_spin(struct softhca_doorbell *doorbell, struct hca_context *context)
{
	u64 idle_at = ktime_get_ns() + DOORBELL_SPIN_NS;
	bool on_trial = READ_ONCE(doorbell->on_trial), was_active = false;

	while (READ_ONCE(doorbell->context)) {
		if (doorbell_scan(context)) {
			if (on_trial && !hca_context_keeps_poller(context))
				break;
			was_active = true;
			idle_at = ktime_get_ns() + DOORBELL_SPIN_NS;
		} else if (ktime_get_ns() >= idle_at) {
			break;
		}
		/* Waiting our turn behind a polling application would take whole time slices. */
		if (!single_task_running())
			return on_trial ? hca_context_keeps_poller(context) : was_active;
		cond_resched();
		cpu_relax();
	}
	return false;
}

static void doorbell_poll(struct work_struct *work)
{
	struct softhca_doorbell *doorbell = container_of(work, struct softhca_doorbell, poller);
	struct hca_context *context = READ_ONCE(doorbell->context);

	if (!context)
		return;
	if (!doorbell_spin(doorbell, context)) {
		unmap_mapping_range(doorbell->mapping,
				    (loff_t)doorbell_pgoff(doorbell) << PAGE_SHIFT, PAGE_SIZE, 1);
		if (!doorbell_scan(context))
			return;
	}

	down_read(&doorbell->lock);
	if (doorbell->context)
		hrtimer_start(&doorbell->nap, DOORBELL_NAP_NS, HRTIMER_MODE_REL);
	up_read(&doorbell->lock);
}

static enum hrtimer_restart doorbell_wake(struct hrtimer *nap)
{
	struct softhca_doorbell *doorbell = container_of(nap, struct softhca_doorbell, nap);

	queue_work(softhca_wq[WQ_OF_POLLERS], &doorbell->poller);
	return HRTIMER_NORESTART;
}

/*
 * The work was posted before the store that faulted, so it can be on the wire before that store is
 * done. The poller starts with a nap, or it could unmap the page again before the store is retried.
 */
static vm_fault_t doorbell_map(struct softhca_doorbell *doorbell, struct vm_fault *vmf,
			       bool on_trial)
{
	vm_fault_t result;

	WRITE_ONCE(doorbell->on_trial, on_trial);
	if (doorbell->context)
		doorbell_scan(doorbell->context);
	result = vmf_insert_pfn(vmf->vma, vmf->address, page_to_pfn(doorbell->page));
	if (doorbell->context)
		hrtimer_start(&doorbell->nap, DOORBELL_NAP_NS, HRTIMER_MODE_REL);
	return result;
}

static vm_fault_t doorbell_complete(struct hca_context *context, u32 offset,
				    const struct hca_move *move)
{
	u64 loaded = 0;

	rcu_read_lock();
	if (move->stores)
		hca_context_store(context, offset, softhca_trapped_value(move));
	else
		loaded = hca_context_load(context, offset);
	rcu_read_unlock();
	softhca_trapped_finish(move, loaded);
	return VM_FAULT_NOPAGE;
}

static vm_fault_t doorbell_fault(struct vm_fault *vmf)
{
	struct softhca_doorbell *doorbell = vmf->vma->vm_private_data;
	struct hca_move move;
	vm_fault_t result;

	down_read(&doorbell->lock);
	if (!doorbell->context || !softhca_trapped_move(vmf, &move))
		result = doorbell_map(doorbell, vmf, false);
	else if (hca_context_tries_poller(doorbell->context))
		result = doorbell_map(doorbell, vmf, true);
	else
		result = doorbell_complete(doorbell->context, offset_in_page(vmf->real_address), &move);
	up_read(&doorbell->lock);
	return result;
}

/* Having this lets a fault run under the lock of its mapping alone. */
static vm_fault_t doorbell_map_nothing(struct vm_fault *vmf, pgoff_t first, pgoff_t last)
{
	return 0;
}

static void doorbell_free(struct kref *users)
{
	struct softhca_doorbell *doorbell = container_of(users, struct softhca_doorbell, users);

	__free_page(doorbell->page);
	kfree(doorbell);
}

/* A mapping can outlive its device, and its operations are our code. */
static void doorbell_vma_open(struct vm_area_struct *vma)
{
	struct softhca_doorbell *doorbell = vma->vm_private_data;

	kref_get(&doorbell->users);
	__module_get(THIS_MODULE);
}

static void doorbell_vma_close(struct vm_area_struct *vma)
{
	struct softhca_doorbell *doorbell = vma->vm_private_data;

	kref_put(&doorbell->users, doorbell_free);
	module_put(THIS_MODULE);
}

static const struct vm_operations_struct doorbell_vm_ops = {
	.open = doorbell_vma_open,
	.close = doorbell_vma_close,
	.fault = doorbell_fault,
	.map_pages = doorbell_map_nothing,
};

int softhca_doorbell_mmap(struct softhca_doorbell *doorbell, struct vm_area_struct *vma,
			  struct hca_context *context)
{
	if (vma_pages(vma) != 1 || !(vma->vm_flags & VM_SHARED))
		return -EINVAL;
	/* Devices are still there while the module is on its way out. */
	if (!try_module_get(THIS_MODULE))
		return -ENODEV;
	kref_get(&doorbell->users);

	down_write(&doorbell->lock);
	doorbell->mapping = vma->vm_file->f_mapping;
	WRITE_ONCE(doorbell->context, context);
	up_write(&doorbell->lock);

	vm_flags_set(vma, VM_PFNMAP | VM_IO | VM_DONTEXPAND | VM_DONTDUMP);
	vma->vm_pgoff = doorbell_pgoff(doorbell);
	vma->vm_private_data = doorbell;
	vma->vm_ops = &doorbell_vm_ops;
	return 0;
}

struct softhca_doorbell *softhca_doorbell_create(void)
{
	struct softhca_doorbell *doorbell = kzalloc(sizeof(*doorbell), GFP_KERNEL_ACCOUNT);

	if (!doorbell)
		return NULL;
	doorbell->page = alloc_page(GFP_KERNEL_ACCOUNT | __GFP_ZERO);
	if (!doorbell->page) {
		kfree(doorbell);
		return NULL;
	}

	kref_init(&doorbell->users);
	init_rwsem(&doorbell->lock);
	INIT_WORK(&doorbell->poller, doorbell_poll);
	hrtimer_setup(&doorbell->nap, doorbell_wake, CLOCK_MONOTONIC, HRTIMER_MODE_REL);
	return doorbell;
}

void *softhca_doorbell_page(const struct softhca_doorbell *doorbell)
{
	return page_address(doorbell->page);
}

void softhca_doorbell_stop(struct softhca_doorbell *doorbell)
{
	down_write(&doorbell->lock);
	WRITE_ONCE(doorbell->context, NULL);
	up_write(&doorbell->lock);

	hrtimer_cancel(&doorbell->nap);
	cancel_work_sync(&doorbell->poller);
}

void softhca_doorbell_destroy(struct softhca_doorbell *doorbell)
{
	softhca_doorbell_stop(doorbell);
	kref_put(&doorbell->users, doorbell_free);
}
