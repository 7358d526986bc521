/* SPDX-License-Identifier: GPL-2.0 */
/* Calls that say where a QP should run, and how much it may do there. Any context, outside the gate. */
#pragma once

#include "core/api.h"

#ifdef __cplusplus
extern "C" {
#endif

enum {
    /* More than a sender's turn, so that a receiver on the same CPU catches up, and is free to move. */
    HCA_RECEIVE_BUDGET = 384 << 10,
    /* How often a QP runs on the spot while more work keeps coming, before it goes to its thread. */
    HCA_ROUNDS_ON_THE_SPOT = 3,
    HCA_MOST_INBOX_BYTES = 8 << 20,
    /* How much of a device's traffic may wait in the network's queues. */
    HCA_MOST_QUEUED_BYTES = 4 << 20,
};

enum hca_place { HCA_ON_THE_SPOT, HCA_IN_SOFTIRQ, HCA_IN_THREAD };

struct hca_turn {
    uint32_t send_budget;
    uint8_t place; /* enum hca_place */
    bool waits;    /* For the gate, instead of leaving the work to its holder. */
    uint64_t timed_from;
};

/* What has been learnt about one QP. The environment only stores it. */
struct hca_habits {
    uint64_t quiet_from; /* A doorbell before this follows closely on the last. */
    uint64_t served_at;  /* When it last joined its thread's queue, or had a turn out of order. */
    uint32_t doorbells;  /* Since the thread last began a turn. */
    uint32_t turn_doorbells, lonely_turns;
    uint32_t credit, next_credit; /* Doorbells that run on the spot, however close they come. */
};

/* Bytes count as the memory that they take. */
struct hca_load {
    uint32_t inbox_bytes, device_bytes;
    bool has_thread; /* Whether the QP is queued for its thread, or running there. */
};

void hca_habits_init(struct hca_habits* habits);

/* An arrival of `bytes` is in the inbox, `alone` or not. */
struct hca_turn hca_place_arrival(struct hca_habits* habits, struct hca_load load, uint32_t bytes, bool alone);
/* For the softirq that follows env_qp_wake(). */
struct hca_turn hca_place_wake_up(struct hca_load load);
/* A turn on the spot ends with hca_doorbell_served(). */
struct hca_turn hca_place_doorbell(struct hca_habits* habits, bool has_thread);
void hca_doorbell_served(struct hca_habits* habits, struct hca_turn turn);

void hca_thread_queued(struct hca_habits* habits);
struct hca_turn hca_thread_begins(struct hca_habits* habits);
void hca_thread_ends(struct hca_habits* habits, bool unfinished);

#ifdef __cplusplus
}
#endif
