/* SPDX-License-Identifier: GPL-2.0 */
/* Where QPs run: their gates, and the threads, softirqs and doorbells that enter those. */
#ifndef SOFTHCA_EXEC_H
#define SOFTHCA_EXEC_H

#include "shim/exec/gate.h"

/* doorbell.c: the page of an ENV_RING_TRAP ring, whose accesses lead to hca_context_store() and its kin. */
int softhca_doorbell_init(void);
void softhca_doorbell_exit(void);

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

#endif
