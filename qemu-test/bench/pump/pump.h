/* SPDX-License-Identifier: GPL-2.0 */
/* What the benchmark asks of a transport. One thread drives both its ends, and nothing blocks. */
#ifndef PUMP_H
#define PUMP_H

#include <linux/in.h>
#include <linux/types.h>

enum pump_side { CLIENT, SERVER, SIDES };

struct pump_job {
	struct sockaddr_in address[SIDES];
	u8 *buffer[SIDES];
	const char *verb; /* write, read or send */
	u32 bytes, depth, signal_every;
};

/* The calls return a negative errno, or else what they say. */
struct pump_transport {
	int (*open)(const struct pump_job *job);
	/* Starts a message from that side, if there is room. Returns whether there was. */
	int (*start)(enum pump_side from);
	/* Returns how many more messages from that side have arrived. */
	int (*finish)(enum pump_side from);
	/* Also after open() has failed. */
	void (*close)(void);
};

extern const struct pump_transport pump_rdma, pump_tcp;

#endif
