/* SPDX-License-Identifier: GPL-2.0 */
/* Completing a process's load or store in the handler of its fault, so that the page need not be mapped. */
#ifndef SOFTHCA_TRAPPED_H
#define SOFTHCA_TRAPPED_H

#include <linux/mm.h>

#include "core/api.h"

/* False if the fault is not that of a plain move. */
bool softhca_trapped_move(const struct vm_fault *vmf, struct hca_move *move);
/* What a store stores. */
u64 softhca_trapped_value(const struct hca_move *move);
/* Gives a load its value, and has the process go on after the instruction. */
void softhca_trapped_finish(const struct hca_move *move, u64 loaded);

#endif
