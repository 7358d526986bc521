/* SPDX-License-Identifier: GPL-2.0 */
/* What a device shows of itself: counters, sysfs, debugfs and the log of failures. */
#ifndef SOFTHCA_INSPECT_H
#define SOFTHCA_INSPECT_H

#include "shim/softhca.h"

extern const struct ib_device_ops softhca_counter_ops, softhca_inspect_ops, softhca_pma_ops,
	softhca_sysfs_ops;

/* counters.c */
void softhca_counters_forget(struct softhca_qp *qp);

/* sysfs.c */
int softhca_sysfs_init(void);
void softhca_sysfs_exit(void);
int softhca_sysfs_create(struct softhca_device *dev);
void softhca_sysfs_follow_netdev(struct softhca_device *dev);
void softhca_sysfs_destroy(struct softhca_device *dev);

/* disguise.c. `entry` is the ib_device as one network namespace sees it. */
int softhca_disguise_create(struct softhca_device *dev);
void softhca_disguise_destroy(struct softhca_disguise *disguise);
int softhca_disguise_put_on(struct softhca_disguise *disguise, struct device *entry);
void softhca_disguise_take_off(struct softhca_disguise *disguise, struct device *entry);

/* debugfs.c */
void softhca_debugfs_init(void);
void softhca_debugfs_exit(void);
void softhca_debugfs_add(struct softhca_device *dev);
void softhca_debugfs_remove(struct softhca_device *dev);

/* faults.c, failures.c and findings.c, each a file in debugfs. */
extern const struct file_operations softhca_faults_fops;
int softhca_failures_show(struct seq_file *file, void *unused);
int softhca_findings_show(struct seq_file *file, void *unused);
int softhca_failures_create(struct softhca_device *dev);

#endif
