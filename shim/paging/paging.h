/* SPDX-License-Identifier: GPL-2.0 */
/* On-demand paging. The core reaches it through core/env.h. These calls are for a device's removal. */
#ifndef SOFTHCA_PAGING_H
#define SOFTHCA_PAGING_H

#include "shim/softhca.h"

/* Follows the setting of a device's `leaving`, and ends the waits for its prefetches. */
void softhca_pagers_wake_waiters(void);
/* Gives cancelled jobs a moment to end, since they keep the module loaded. */
void softhca_pagers_settle(void);

#endif
