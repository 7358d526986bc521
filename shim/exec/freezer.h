/* SPDX-License-Identifier: GPL-2.0 */
/* Keeps a kernel thread that has joined a cgroup out of the way of that cgroup's freezer. */
#ifndef SOFTHCA_FREEZER_H
#define SOFTHCA_FREEZER_H

#include <linux/types.h>

/* Moves the calling thread to the root cgroup if its own is being frozen, and says whether it did. */
bool softhca_leave_freezing_cgroup(void);

#endif
