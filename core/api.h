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
struct hca_dm;
struct hca_cq;
struct hca_srq;
struct hca_qp;

/* ---- Devices ---- */

/* Null past the last format. */
const struct hca_format_info* hca_format(uint32_t index);

enum hca_strict_mode { HCA_STRICT_OFF, HCA_STRICT_ON, HCA_STRICT_STOP };

struct hca_strict_config {
    uint32_t mode;       /* enum hca_strict_mode */
    uint32_t suppressed; /* From hca_parse_kinds(). */
    uint64_t seed;
};

struct hca_device_config {
    uint32_t format;
    bool batching;      /* Whether a train may hold more than one packet. */
    bool tid;           /* Whether it offers and accepts any extension: selective repeat, and TID RDMA. */
    bool tid_always;    /* Whether every request that can use TID RDMA does. */
    uint32_t tid_flows; /* The size of each peer's flow pool, or zero for the default. */
    struct hca_strict_config strict;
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
/* Gives what a provider is told when it opens the device, for one that imports the context. Returns its length. */
size_t hca_context_describe(struct hca_context* context, void* description, size_t room);

/* ---- A context's ENV_RING_TRAP page. QPs may run within these calls, which never sleep ---- */

/* Where its process maps it. */
uint64_t hca_context_trap_offset(struct hca_context* context);
/* These stand for an aligned access that has trapped. A value is as a register has it. */
void hca_context_store(struct hca_context* context, uint32_t offset, uint64_t value);
uint64_t hca_context_load(struct hca_context* context, uint32_t offset);
/* While the page is mapped: looks for work that was announced only by a store. True if there was any. */
bool hca_context_scan(struct hca_context* context);
/* For each access that could be completed where it has trapped: whether to map the page instead, for a trial. */
bool hca_context_tries_poller(struct hca_context* context);
/* Whether that trial should go on. */
bool hca_context_keeps_poller(struct hca_context* context);

enum hca_instruction_set { HCA_X86_64, HCA_ARM64 };

struct hca_move {
    uint8_t length; /* Of the instruction. */
    uint8_t bytes;  /* 4 or 8. A load of 4 clears the rest of its register. */
    uint8_t reg;    /* As the instruction set numbers them. */
    bool stores;
};

/* Whether `code` starts with a move between memory and a general register, which has no other effect. */
bool hca_decode_move(enum hca_instruction_set set, const uint8_t* code, size_t bytes, struct hca_move* move);

/* ---- Protection domains and address handles ---- */

int hca_pd_create(struct hca_device* device, struct hca_context* context, struct env_call* call, struct hca_pd** pd);
void hca_pd_destroy(struct hca_pd* pd);
uint32_t hca_pd_number(const struct hca_pd* pd);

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

/* With HCA_ON_DEMAND nothing is pinned, and an address of zero with a length of all ones means the whole process. */
int hca_mr_register(struct hca_pd* pd, const struct hca_mr_spec* spec, struct env_call* call, struct hca_mr** mr);
/* The spec's address is an offset in the dma-buf. */
int hca_mr_register_dmabuf(struct hca_pd* pd, const struct hca_mr_spec* spec, int fd, struct hca_mr** mr);
/* The spec's address is an offset in the device memory, and the region is zero-based. */
int hca_mr_register_dm(struct hca_pd* pd, const struct hca_mr_spec* spec, struct hca_dm* dm, struct hca_mr** mr);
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

/* Device memory starts on a page. Its process maps it by its number, as the format says. */
int hca_dm_create(struct hca_device* device, struct hca_context* context, uint64_t bytes, struct hca_dm** dm);
uint32_t hca_dm_number(const struct hca_dm* dm);
void hca_dm_destroy(struct hca_dm* dm);

/* Brings in pages of on-demand regions: before it returns if `wait` is set. `advice` is of enum hca_advice. */
int hca_mr_advise(struct hca_pd* pd, uint32_t advice, bool wait, const struct hca_sge* ranges, uint32_t count);
/* Once this has returned, no page from `first` to `last` is touched until it is read anew. One call at a time. */
void hca_mirror_forget(struct hca_mirror* mirror, uint64_t first, uint64_t last);
/* -EAGAIN if the job has been interrupted or is short of memory, and must be run again. Otherwise it is gone. */
int hca_page_job_run(struct hca_page_job* job);

/* ---- Completion queues ---- */

/* `entries` comes back as the number that the queue really holds. `flags` is of enum hca_cq_flag. */
int hca_cq_create(struct hca_device* device, struct hca_context* context, struct env_cq* owner, uint32_t* entries,
                  uint32_t flags, struct env_call* call, struct hca_cq** cq);
int hca_cq_resize(struct hca_cq* cq, uint32_t* entries, struct env_call* call);
void hca_cq_destroy(struct hca_cq* cq);
/* Kernel consumers only; any context. Returns how many it stored. They may name QPs that no longer exist. */
uint32_t hca_cq_poll(struct hca_cq* cq, struct hca_wc* completions, uint32_t most);
/* Any context. False if no completion waits: none has come since a poll last found fewer than it asked for. */
bool hca_cq_arm(struct hca_cq* cq, bool solicited_only);

/* ---- Shared receive queues ---- */

int hca_srq_create(struct hca_pd* pd, struct env_srq* owner, struct hca_srq_attr* attr, struct env_call* call,
                   struct hca_srq** srq);
/* An XRC domain is any number that the environment keeps for it alone, as long as it has SRQs or QPs. */
int hca_srq_create_xrc(struct hca_pd* pd, struct env_srq* owner, struct hca_srq_attr* attr, uint64_t domain,
                       struct hca_cq* cq, struct env_call* call, struct hca_srq** srq);
uint32_t hca_srq_number(const struct hca_srq* srq);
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

    /* An XRC target has these, in place of the PD and the queues. An initiator has no receive CQ. */
    struct hca_device* device;
    uint64_t xrc_domain;
};

/* `owner`'s gate must work from the start, though it has nothing to run until this returns. */
int hca_qp_create(struct env_qp* owner, struct hca_qp_spec* spec, struct env_call* call, struct hca_qp** qp);
uint32_t hca_qp_number(const struct hca_qp* qp);
/* These take the gate themselves. */
int hca_qp_modify(struct hca_qp* qp, const struct hca_qp_attr* attr, uint32_t mask);
void hca_qp_query(struct hca_qp* qp, struct hca_qp_attr* attr, struct hca_qp_caps* caps);
/* Comes before the QP is stopped or destroyed. True if an ACK or a completion waits, and it must run once more. */
bool hca_qp_hasten(struct hca_qp* qp);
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
    bool vectors_are_cheap; /* No process's vector registers would have to be saved. */
    bool would_overtake;    /* What is sent now could arrive before earlier trains. There is then no send budget. */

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
