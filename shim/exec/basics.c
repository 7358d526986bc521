// SPDX-License-Identifier: GPL-2.0
/* The basics of core/env.h: memory, time, locks and vector registers. */
#include "shim/softhca.h"

#include <linux/cgroup.h>
#include <linux/delay.h>
#include <linux/random.h>
#include <linux/slab.h>
#include <linux/spinlock.h>
#ifdef CONFIG_X86_64
#include <asm/cpufeature.h>
#include <asm/fpu/api.h>
#endif

void *env_alloc(size_t bytes, bool may_sleep)
{
	if (may_sleep)
		return kvzalloc(bytes, GFP_KERNEL_ACCOUNT | __GFP_NOWARN);
	return kzalloc(bytes, GFP_ATOMIC | __GFP_ACCOUNT | __GFP_NOWARN);
}

/* vfree() may sleep, and RCU's callbacks call it from where it can. */
void env_free(void *memory)
{
	struct {
		struct rcu_head rcu;
	} *large = memory;

	if (is_vmalloc_addr(memory))
		kvfree_rcu(large, rcu);
	else
		kfree(memory);
}

u32 env_random(void)
{
	return get_random_u32();
}

u64 env_now(void)
{
	return ktime_get_ns();
}

u64 env_wall_clock(void)
{
	return ktime_get_real_ns();
}

u64 env_cgroup(void)
{
	u64 id = 1;

#ifdef CONFIG_CGROUPS
	rcu_read_lock();
	id = cgroup_id(task_dfl_cgroup(current));
	rcu_read_unlock();
#endif
	return id;
}

void env_pause(void)
{
	usleep_range(20, 100);
}

void env_broken(const char *file, int line)
{
	WARN_ONCE(1, "softhca: an invariant does not hold at %s:%d\n", file, line);
}

struct core_lock {
	spinlock_t lock; /* The core says what it guards. */
	unsigned long flags;
};
static_assert(sizeof(struct core_lock) <= sizeof(struct env_lock));

void env_lock_init(struct env_lock *opaque, enum env_lock_class class)
{
	static const char *const names[ENV_LOCK_CLASSES] __maybe_unused = {
		"softhca_context", "softhca_cq", "softhca_post", "softhca_srq", "softhca_table",
	};
	static struct lock_class_key keys[ENV_LOCK_CLASSES] __maybe_unused;
	struct core_lock *lock = (struct core_lock *)opaque;

	spin_lock_init(&lock->lock);
	lockdep_set_class_and_name(&lock->lock, &keys[class], names[class]);
}

void env_lock_acquire(struct env_lock *opaque)
	__acquires(&((struct core_lock *)opaque)->lock)
{
	struct core_lock *lock = (struct core_lock *)opaque;
	unsigned long flags;

	spin_lock_irqsave(&lock->lock, flags);
	lock->flags = flags;
}

void env_lock_release(struct env_lock *opaque)
	__releases(&((struct core_lock *)opaque)->lock)
{
	struct core_lock *lock = (struct core_lock *)opaque;

	spin_unlock_irqrestore(&lock->lock, lock->flags);
}

#ifdef CONFIG_X86_64
/* The kernel wants interrupts to be alike at both ends, so neither may be under an env_lock. */
enum env_vector env_vector_begin(void)
{
	if (!boot_cpu_has(X86_FEATURE_PCLMULQDQ) ||
	    !boot_cpu_has(X86_FEATURE_XMM4_1) || !irq_fpu_usable())
		return ENV_VECTOR_NONE;
	/* Integer instructions need neither control word set. */
	kernel_fpu_begin_mask(0);
	if (!boot_cpu_has(X86_FEATURE_VPCLMULQDQ) || !boot_cpu_has(X86_FEATURE_AVX2) ||
	    !cpu_has_xfeatures(XFEATURE_MASK_YMM, NULL))
		return ENV_VECTOR_PCLMUL;
	if (!boot_cpu_has(X86_FEATURE_AVX512F) || !cpu_has_xfeatures(XFEATURE_MASK_AVX512, NULL))
		return ENV_VECTOR_VPCLMUL;
	return ENV_VECTOR_VPCLMUL_512;
}

void env_vector_end(void)
{
	kernel_fpu_end();
}
#else
enum env_vector env_vector_begin(void)
{
	return ENV_VECTOR_NONE;
}

void env_vector_end(void)
{
}
#endif
