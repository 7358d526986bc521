/* SPDX-License-Identifier: GPL-2.0 */
/* What module.c needs of the files beside it. */
#ifndef SOFTHCA_DEVICE_H
#define SOFTHCA_DEVICE_H

#include "shim/softhca.h"

/* client.c */
int softhca_client_init(void);
void softhca_client_exit(void);

/* device.c */
struct softhca_settings {
	struct hca_device_config core;
	u32 gids;
	bool disguised;
};

int softhca_devices_init(void);
void softhca_devices_exit(void);
int softhca_device_add(const struct softhca_settings *settings, const char *name,
		       struct net_device *netdev);

#endif
