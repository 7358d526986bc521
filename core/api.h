/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Calls into the core. Those that return int give zero or a negative errno, and leave nothing behind when they fail.
 * They may sleep unless marked "any context". The caller destroys an object only after those that were created with
 * it, as the RDMA core does, and makes no other call on it meanwhile.
 *
 * `context` is null for a kernel consumer's objects, and so is `call`.
 */
#pragma once

#include "core/counters.h"
#include "core/env.h"

#ifdef __cplusplus
extern "C" {
#endif

struct hca_device;
struct hca_context;
struct hca_pd;
struct hca_ah;
struct hca_mr; /* A region or a window. */
struct hca_cq;
struct hca_srq;
struct hca_qp;

/* ---- Devices ---- */

/* Null past the last format. */
const struct hca_format_info* hca_format(uint32_t index);

struct hca_device_config {
    uint32_t format;
    bool batching;      /* Whether a train may hold more than one packet. */
    bool tid;           /* Whether it offers and accepts any extension: selective repeat, and TID RDMA. */
    bool tid_always;    /* Whether every request that can use TID RDMA does. */
    uint32_t tid_flows; /* The size of each peer's flow pool, or zero for the default. */
};

int hca_device_create(const struct hca_device_config* config, struct hca_device** device);
void hca_device_destroy(struct hca_device* device);
/* The port's active MTU, in bytes, which bounds datagrams. Any context. */
void hca_device_set_mtu(struct hca_device* device, uint32_t mtu);

/* Live objects, for finding leaks. Any context. */
struct hca_census {
    uint32_t pds, ahs, mrs, mws, cqs, srqs, qps, tid_flows, held_bytes;
};
void hca_device_census(struct hca_device* device, struct hca_census* census);

int hca_context_create(struct hca_device* device, struct env_context* owner, struct env_call* call,
                       struct hca_context** context);
void hca_context_destroy(struct hca_context* context);
/* Looks for work that was announced only by a store to an ENV_RING_TRAP page. True if there was any. */
bool hca_context_scan(struct hca_context* context);

int hca_pd_create(struct hca_device* device, struct hca_context* context, struct env_call* call, struct hca_pd** pd);
void hca_pd_destroy(struct hca_pd* pd);

/* Any context, when `may_sleep` is false. Destroying and numbering never sleep. */
int hca_ah_create(struct hca_pd* pd, const struct hca_av* av, bool may_sleep, struct env_call* call,
                  struct hca_ah** ah);
void hca_ah_destroy(struct hca_ah* ah);
uint32_t hca_ah_number(const struct hca_ah* ah);

/* ---- Memory ---- */

struct hca_mr_spec {
    uint64_t address; /* In the caller's process. */
    uint64_t length;
    uint64_t iova;
    uint32_t access;
};

int hca_mr_register(struct hca_pd* pd, const struct hca_mr_spec* spec, struct env_call* call, struct hca_mr** mr);
/* `changes` is of enum hca_reregister_bit. The key stays. */
int hca_mr_reregister(struct hca_mr* mr, uint32_t changes, struct hca_pd* pd, const struct hca_mr_spec* spec);
/* A region whose addresses are the kernel's own. */
int hca_mr_create_dma(struct hca_pd* pd, uint32_t access, struct hca_mr** mr);
int hca_mr_create_fast(struct hca_pd* pd, uint32_t max_pages, struct hca_mr** mr);
/* Builds the page list for the next fast registration. Index 0 starts a new list. Any context. */
int hca_mr_stage_page(struct hca_mr* mr, uint32_t index, uint64_t address);
int hca_mw_create(struct hca_pd* pd, uint32_t type, struct hca_mr** mw);
/* The key at creation. It serves as both lkey and rkey. */
uint32_t hca_mr_key(const struct hca_mr* mr);
/* Once this has succeeded, no byte of the region is touched. -EBUSY while a window is bound to it. */
int hca_mr_destroy(struct hca_mr* mr);

/* ---- Completion queues ---- */

/* `entries` comes back as the number that the queue really holds. */
int hca_cq_create(struct hca_device* device, struct hca_context* context, struct env_cq* owner, uint32_t* entries,
                  struct env_call* call, struct hca_cq** cq);
int hca_cq_resize(struct hca_cq* cq, uint32_t* entries, struct env_call* call);
void hca_cq_destroy(struct hca_cq* cq);
/* Kernel consumers only; any context. Returns how many it stored. They may name QPs that no longer exist. */
uint32_t hca_cq_poll(struct hca_cq* cq, struct hca_wc* completions, uint32_t most);
/* Any context. True if completions are waiting already. */
bool hca_cq_arm(struct hca_cq* cq, bool solicited_only);

/* ---- Shared receive queues ---- */

int hca_srq_create(struct hca_pd* pd, struct env_srq* owner, struct hca_srq_attr* attr, struct env_call* call,
                   struct hca_srq** srq);
int hca_srq_modify(struct hca_srq* srq, struct hca_srq_attr* attr, uint32_t mask, struct env_call* call);
void hca_srq_query(struct hca_srq* srq, struct hca_srq_attr* attr);
void hca_srq_destroy(struct hca_srq* srq);
int hca_srq_post(struct hca_srq* srq, const struct env_recv_wr* chain, const struct env_recv_wr** bad);

/* ---- Queue pairs ---- */

struct hca_qp_spec {
    struct hca_pd* pd;
    struct hca_cq* send_cq;
    struct hca_cq* recv_cq;
    struct hca_srq* srq;
    struct hca_qp_caps caps; /* Comes back as granted. */
    uint32_t type;           /* enum hca_qp_type */
    bool signal_all;
};

/* `owner`'s gate must work from the start, though it has nothing to run until this returns. */
int hca_qp_create(struct env_qp* owner, struct hca_qp_spec* spec, struct env_call* call, struct hca_qp** qp);
uint32_t hca_qp_number(const struct hca_qp* qp);
/* These take the gate themselves. */
int hca_qp_modify(struct hca_qp* qp, const struct hca_qp_attr* attr, uint32_t mask);
void hca_qp_query(struct hca_qp* qp, struct hca_qp_attr* attr, struct hca_qp_caps* caps);
/* From now on the QP adds to these too, or with NULL to its device's alone. */
void hca_qp_count_into(struct hca_qp* qp, uint64_t counters[HCA_COUNTERS]);

/* Why a QP is where it is. The strings are constants. */
struct hca_qp_report {
    const char* format;
    const char* tid;
    const char* waiting_for;
    const char* failure; /* Null unless the QP has failed. */
    uint32_t cwnd, packets_in_flight, requests_in_flight, retries_left, rnr_retries_left;
};
void hca_qp_report(struct hca_qp* qp, struct hca_qp_report* report);

/*
 * The caller has closed the gate for good: no run is under way or will start, and wake-ups, which can come until this
 * returns, are ignored.
 */
void hca_qp_destroy(struct hca_qp* qp);

/* A process has posted sends. Before RTS they are discarded, with -EINVAL; otherwise this calls env_qp_doorbell(). */
int hca_qp_doorbell(struct hca_qp* qp);

/*
 * Kernel consumers only; any context. A chain stops at its first bad request, and what came before still runs. `bad` is
 * written only on failure, here and for an SRQ.
 */
int hca_qp_post_send(struct hca_qp* qp, const struct env_send_wr* chain, const struct env_send_wr** bad);
int hca_qp_post_recv(struct hca_qp* qp, const struct env_recv_wr* chain, const struct env_recv_wr** bad);

/* ---- The data path ---- */

enum { HCA_MULTICAST_QPN = 0xffffff, HCA_NO_QPN = 0, HCA_SCRATCH_BYTES = 9 << 10 };
#define HCA_NEVER (~(uint64_t)0)

/*
 * Finds the QP that the packet at `arrival->begin` is for, and returns the offset at which packets for another start:
 * past `begin` and at most `end`. HCA_NO_QPN means too short to tell. Any context.
 */
uint32_t hca_steer(const struct hca_device* device, const struct hca_arrival* arrival, uint32_t* qpn);

struct hca_run {
    uint64_t now;            /* Monotonic nanoseconds. */
    uint32_t receive_budget; /* Roughly bytes. Any budget above zero makes progress. */
    uint32_t send_budget;    /* Acknowledgements are free. */
    uint64_t* counters;      /* HCA_COUNTERS device-wide counters that nothing else writes meanwhile. */
    void* scratch;           /* HCA_SCRATCH_BYTES, 64-byte aligned, likewise. */
    bool tracing;

    /* Results. Whether arrivals remain is for the caller to see. */
    bool more;         /* There is work that the send budget did not cover. */
    uint64_t deadline; /* Run again by then, or HCA_NEVER. An early run is harmless. */
};

/*
 * Does a QP's work: takes arrivals, expires deadlines, fetches requests, transmits, completes and flushes. Call it
 * inside the QP's gate, with preemption off, after a doorbell, a wake-up, an arrival or a deadline. It never sleeps.
 */
void hca_qp_run(struct hca_qp* qp, struct hca_run* run);

#ifdef __cplusplus
}
#endif
