/* SPDX-License-Identifier: GPL-2.0 */
/* An address space's pager: the threads that wait for the pages of its on-demand regions. */
#ifndef SOFTHCA_PAGER_H
#define SOFTHCA_PAGER_H

#include "shim/paging/paging.h"

/* One on-demand region's use of a pager. */
struct softhca_pager_client {
	struct softhca_pager *pager;
	const struct cred *cred; /* Of whoever registered the region. Its faults run with these. */
};

/* These may sleep. A client is of the calling process, and is detached only once it has no jobs. */
int softhca_pager_attach(struct softhca_pager_client *client);
void softhca_pager_detach(struct softhca_pager_client *client);
/* Interrupts the client's jobs, and does not wait for them. */
void softhca_pager_cancel(struct softhca_pager_client *client);

/* For a run. */
int softhca_pager_fault(struct softhca_pager_client *client, struct hca_page_job *core);
int softhca_pager_prefetch(struct softhca_pager_client *client, struct hca_page_job *core);
/* Stops waiting at a fatal signal, or when `dev` is leaving, of which the next call tells it. */
int softhca_pager_prefetch_and_wait(struct softhca_pager_client *client, struct hca_page_job *core,
				    const struct softhca_device *dev, int *outcome);

/* For a job, around its use of the address space. The first is false if the process has gone. */
bool softhca_pager_enter(struct softhca_pager *pager);
void softhca_pager_exit(struct softhca_pager *pager);

#endif
