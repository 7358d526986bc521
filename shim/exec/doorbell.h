/* SPDX-License-Identifier: GPL-2.0 */
/* The page behind an ENV_RING_TRAP ring, whose accesses lead to hca_context_store() and its kin. */
#ifndef SOFTHCA_DOORBELL_H
#define SOFTHCA_DOORBELL_H

struct hca_context;
struct softhca_doorbell;
struct vm_area_struct;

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
