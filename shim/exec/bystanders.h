/* SPDX-License-Identifier: GPL-2.0 */
/* Tells a pool's thread whether it shares its CPU with a task that it is not working for. */
#ifndef SOFTHCA_BYSTANDERS_H
#define SOFTHCA_BYSTANDERS_H

#include <linux/hrtimer.h>

#define SOFTHCA_SERVED_BITS 6

/* The address spaces whose QPs a pool has run lately. One that loses its place counts as a bystander. */
struct softhca_served {
	struct {
		const struct mm_struct *mm; /* Only to compare. */
		unsigned long at;
	} places[1 << SOFTHCA_SERVED_BITS];
};

struct softhca_lookout {
	struct hrtimer timer;
	const struct softhca_served *served;
	unsigned long asked_at, seen_at;
};

void softhca_note_served(struct softhca_served *served, const struct mm_struct *mm);

/* These are for the thread itself. */
void softhca_lookout_init(struct softhca_lookout *lookout, const struct softhca_served *served);
bool softhca_has_bystander(struct softhca_lookout *lookout);
void softhca_lookout_stop(struct softhca_lookout *lookout);

#endif
