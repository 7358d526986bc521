// SPDX-License-Identifier: GPL-2.0
/* Loading this module takes one sample, which it leaves in `messages` and `nanoseconds`. */
#include <linux/inet.h>
#include <linux/kthread.h>
#include <linux/module.h>
#include <linux/random.h>
#include <linux/slab.h>

#include "pump.h"

#define PORT 18515
#define PATIENCE_NS (10 * NSEC_PER_SEC)

static char *client, *server, *verb = "write";
static unsigned int bytes = 64, depth = 1, signal_every = 1, milliseconds = 1000;
static bool tcp, ping_pong;
static unsigned long long messages, nanoseconds;

module_param(client, charp, 0);
module_param(server, charp, 0);
module_param(verb, charp, 0);
module_param(bytes, uint, 0);
module_param(depth, uint, 0);
module_param(signal_every, uint, 0);
module_param(milliseconds, uint, 0);
module_param(tcp, bool, 0);
module_param(ping_pong, bool, 0);
module_param(messages, ullong, 0444);
module_param(nanoseconds, ullong, 0444);

static const struct pump_transport *transport;
static struct pump_job job;

/* The last message is a signalled one, so that all are seen to finish. */
static int stream(u64 until)
{
	u64 started = 0, now;
	int more;

	while ((now = ktime_get_ns()) < until || messages != started) {
		for (more = 1; more > 0 && started - messages < depth; started += more) {
			more = now < until || started % signal_every ? transport->start(CLIENT) : 0;
			if (more < 0)
				return more;
		}
		more = transport->finish(CLIENT);
		if (more < 0 || now > until + PATIENCE_NS)
			return more < 0 ? more : -ETIMEDOUT;
		messages += more;
		if (!more)
			yield();
	}
	return 0;
}

static int persist(int (*step)(enum pump_side), enum pump_side from, u64 until)
{
	int done;

	while (!(done = step(from))) {
		if (ktime_get_ns() > until + PATIENCE_NS)
			return -ETIMEDOUT;
		yield();
	}
	return min(done, 0);
}

static int exchange(u64 until)
{
	enum pump_side from = CLIENT;
	int err = 0;

	for (; !err && (from == SERVER || ktime_get_ns() < until); from = !from, messages++)
		err = persist(transport->start, from, until) ?: persist(transport->finish, from, until);
	return err;
}

static int sample(u64 duration_ns)
{
	enum pump_side source = strcmp(verb, "read") ? CLIENT : SERVER;
	u64 began;
	int err;

	get_random_bytes(job.buffer[source], bytes);
	messages = 0;
	began = ktime_get_ns();
	err = (ping_pong ? exchange : stream)(began + duration_ns);
	nanoseconds = ktime_get_ns() - began;
	return err ?: memcmp(job.buffer[CLIENT], job.buffer[SERVER], bytes) ? -EILSEQ : 0;
}

static DECLARE_COMPLETION(measured);

/*
 * This has a thread with no address space for User-Mode Linux to switch. The first sample opens the
 * windows, and is thrown away.
 */
static int measure(void *result)
{
	u64 duration_ns = milliseconds * NSEC_PER_MSEC;

	*(int *)result = transport->open(&job) ?: sample(duration_ns / 5) ?: sample(duration_ns);
	transport->close();
	kthread_complete_and_exit(&measured, 0);
}

static int __init pump_init(void)
{
	const char *addresses[SIDES] = { client, server };
	int side, err = -ENOMEM;

	if (!client || !server || !signal_every || depth < signal_every)
		return -EINVAL;
	transport = tcp ? &pump_tcp : &pump_rdma;
	job = (struct pump_job){
		.verb = verb, .bytes = bytes, .depth = depth, .signal_every = signal_every
	};
	for (side = 0; side < SIDES; side++) {
		job.address[side].sin_family = AF_INET;
		job.address[side].sin_addr.s_addr = in_aton(addresses[side]);
		job.buffer[side] = kzalloc(max_t(size_t, bytes, PAGE_SIZE), GFP_KERNEL);
	}
	job.address[SERVER].sin_port = htons(PORT + get_random_u16() % 10000);
	if (job.buffer[CLIENT] && job.buffer[SERVER] && !IS_ERR(kthread_run(measure, &err, "pump")))
		wait_for_completion(&measured);
	kfree(job.buffer[CLIENT]);
	kfree(job.buffer[SERVER]);
	return err;
}

static void __exit pump_exit(void)
{
}

module_init(pump_init);
module_exit(pump_exit);
MODULE_DESCRIPTION("Measures an RDMA driver or TCP from inside the kernel");
MODULE_LICENSE("GPL");
