// SPDX-License-Identifier: GPL-2.0
/* The workqueues on which QPs run briefly, and consumers hear of completions. */
#include "shim/softhca.h"

struct workqueue_struct *softhca_wq;
struct workqueue_struct *softhca_bh_wq;

int softhca_workqueues_init(void)
{
	softhca_wq = alloc_workqueue("softhca", WQ_PERCPU | WQ_HIGHPRI | WQ_MEM_RECLAIM, 0);
	if (!softhca_wq)
		return -ENOMEM;
	softhca_bh_wq = alloc_workqueue("softhca_bh", WQ_PERCPU | WQ_BH, 0);
	if (softhca_bh_wq)
		return 0;
	destroy_workqueue(softhca_wq);
	return -ENOMEM;
}

void softhca_workqueues_exit(void)
{
	destroy_workqueue(softhca_bh_wq);
	destroy_workqueue(softhca_wq);
}
