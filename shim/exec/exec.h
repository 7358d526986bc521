/* SPDX-License-Identifier: GPL-2.0 */
/* Where QPs run: their gates, and the threads, softirqs and doorbells that enter those. */
#ifndef SOFTHCA_EXEC_H
#define SOFTHCA_EXEC_H

#include "shim/exec/gate.h"

/* workqueues.c */
enum softhca_workqueue {
	WQ_OF_SOFTIRQS, /* Per CPU. Threads, on a kernel that has no BH workqueues. */
	WQ_OF_WATCHDOGS,
	WQ_OF_RELEASES,
	WQ_OF_POLLERS,
	WQ_OF_PAGERS,
	WQ_OF_REMOVALS,
	SOFTHCA_WORKQUEUES
};

extern struct workqueue_struct *softhca_wq[SOFTHCA_WORKQUEUES];
int softhca_workqueues_init(void);
void softhca_workqueues_exit(void);

/* doorbell.c: the page of an ENV_RING_TRAP ring, whose accesses lead to hca_context_store() and its kin. */
/* NULL if memory is short. */
struct softhca_doorbell *softhca_doorbell_create(void);
void *softhca_doorbell_page(const struct softhca_doorbell *doorbell);
/* Every mapping is for the same context, through the file that owns it. */
int softhca_doorbell_mmap(struct softhca_doorbell *doorbell, struct vm_area_struct *vma,
			  struct hca_context *context);
/* Once this returns, the context is called no more. Mappings stay, and their stores go unheard. */
void softhca_doorbell_stop(struct softhca_doorbell *doorbell);
/* Stops it too. */
void softhca_doorbell_destroy(struct softhca_doorbell *doorbell);

/* trapped.c, for doorbell.c: does a faulting load or store for its process. False unless it is a plain move. */
bool softhca_trapped_move(const struct vm_fault *vmf, struct hca_move *move);
/* What a store stores. */
u64 softhca_trapped_value(const struct hca_move *move);
/* Gives a load its value, and has the process go on after the instruction. */
void softhca_trapped_finish(const struct hca_move *move, u64 loaded);

#endif
