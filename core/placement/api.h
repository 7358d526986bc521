/* SPDX-License-Identifier: GPL-2.0 */
/* Calls that say where a QP should run, and how much it may do there. Any context, outside the gate. */
#pragma once

#include "core/api.h"

#ifdef __cplusplus
extern "C" {
#endif

enum {
    /* More than a run may send, so that a receiver on the sender's CPU catches up, and is free to move. */
    HCA_RECEIVE_BUDGET = 384 << 10,
    /* How often a QP runs in its caller while more work keeps coming, before it goes to its thread. */
    HCA_RUNS_IN_CALLER = 3,
    /* How long a CPU may keep our thread from running before its QPs are run elsewhere. */
    HCA_LONGEST_STALL_MS = 4,
    /* The priority of a thread that runs processes' QPs beside another task, which then gets over half of the CPU. */
    HCA_SHARING_NICE = 1,
    /* How many of one address space's page faults are served at once, and how many pieces of its advice. */
    HCA_PAGE_WORKERS = 16,
    HCA_PREFETCH_WORKERS = 4,
    HCA_MOST_INBOX_BYTES = 8 << 20,
    /* How much may wait in all of a device's inboxes for pages of on-demand regions. */
    HCA_MOST_PARKED_BYTES = 32 << 20,
    /* How much of a QP's traffic may wait in the network's queues. */
    HCA_MOST_QUEUED_BYTES = 4 << 20,
};

/* The caller is whoever brought the work: the process that rang the doorbell, or the softirq that received. */
enum hca_place { HCA_IN_CALLER, HCA_IN_SOFTIRQ, HCA_IN_THREAD };

struct hca_run_plan {
    uint32_t send_budget;
    uint8_t place;       /* enum hca_place */
    bool waits;          /* For the gate, instead of leaving the work to its holder. */
    uint64_t timed_from; /* When the doorbell came, if its run is to be timed; otherwise zero. */
};

/* How one QP has been used lately. The environment only stores it. */
struct hca_run_history {
    uint64_t burst_until;          /* A doorbell before this instant is part of a burst. */
    uint64_t queued_at;            /* When the QP last joined its thread's queue, or was run ahead of that queue. */
    uint32_t doorbells;            /* Left to the thread since it last began a run. */
    uint32_t doorbells_of_run;     /* Those that the thread's present run serves. */
    uint32_t single_doorbell_runs; /* The thread's runs that served just one, since the last that served more. */
    uint32_t backoff;              /* Doorbells that will still run in their caller, burst or not. */
    uint32_t next_backoff;
    bool strict; /* Each request must be seen before its post returns. */
};

/* Bytes count as the memory that they take. */
struct hca_load {
    uint32_t inbox_bytes;  /* Waiting for this QP. */
    uint32_t device_bytes; /* Waiting for any QP of the device, and not for a page. */
    bool has_thread;       /* Whether the QP is queued for its thread, or running there. */
};

void hca_run_history_init(struct hca_run_history* history, bool strict);

/* Whether a QP that waits for a page, with `inbox_bytes` parked, may have more. `device_bytes` are all that are parked.
 */
bool hca_may_park(uint32_t inbox_bytes, uint32_t device_bytes);

/* An arrival of `bytes` is in the inbox, behind `bytes_ahead` of others. */
struct hca_run_plan hca_place_arrival(struct hca_run_history* history, struct hca_load load, uint32_t bytes,
                                      uint32_t bytes_ahead);
/* For the softirq that follows env_qp_wake(). */
struct hca_run_plan hca_place_wake_up(struct hca_load load);
/* A run in the caller ends with hca_doorbell_served(). */
struct hca_run_plan hca_place_doorbell(struct hca_run_history* history, bool has_thread);
void hca_doorbell_served(struct hca_run_history* history, struct hca_run_plan plan);

void hca_thread_queued(struct hca_run_history* history);
struct hca_run_plan hca_thread_begins(struct hca_run_history* history);
void hca_thread_ends(struct hca_run_history* history, bool unfinished);

#ifdef __cplusplus
}
#endif
