/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Calls out of the core, bound at link time: the module's shim and the simulator each supply them. Those that return
 * int give zero or a negative errno. None sleeps unless it says so, and none calls a consumer under a core lock.
 */
#pragma once

/* The environment's side of each object. The core only hands these back. */
struct env_context;
struct env_call; /* A provider's private request and reply, during one verb. */
struct env_cq;
struct env_srq;
struct env_qp;
struct env_buffer;
struct env_send_wr;
struct env_recv_wr;
struct env_mirror;
struct env_watch;

/* The core's side of a few, which the environment only hands back. */
struct hca_mirror;
struct hca_page_job;
struct hca_sanitizer;

#include "core/verbs.h"

#ifdef __cplusplus
extern "C" {
#endif

/* ---- Basics ---- */

/* Zeroed, aligned for any scalar, and charged to the caller's cgroup; null on failure. */
void* env_alloc(size_t bytes, bool may_sleep);
/* Any context; accepts null. */
void env_free(void* memory);
/* Unpredictable. */
uint32_t env_random(void);
/* Monotonic nanoseconds, for placement. A run is given the time. */
uint64_t env_now(void);
/* Nanoseconds since 1970, for timestamps. */
uint64_t env_wall_clock(void);
/* The ID of the calling task's cgroup, which is never zero. */
uint64_t env_cgroup(void);
/* Sleeps for about as long as a run takes. */
void env_pause(void);
/* A bug of ours; no input can cause it. Aborts natively, and warns once in the kernel. */
void env_broken(const char* file, int line);

/* Spinlocks that work in any context. They nest in this order, inside a gate, and never two of one class. */
enum env_lock_class { ENV_LOCK_CONTEXT, ENV_LOCK_CQ, ENV_LOCK_POST, ENV_LOCK_SRQ, ENV_LOCK_TABLE, ENV_LOCK_CLASSES };

/* Enough for a kernel that debugs its locks. Kbuild says when less will do. */
#ifndef ENV_LOCK_WORDS
#define ENV_LOCK_WORDS 12
#endif

struct env_lock {
    uint64_t opaque[ENV_LOCK_WORDS];
};

void env_lock_init(struct env_lock* lock, enum env_lock_class lock_class);
void env_lock_acquire(struct env_lock* lock);
void env_lock_release(struct env_lock* lock);

/* The best instructions that may be used until env_vector_end(), which must follow unless there are none. */
enum env_vector {
    ENV_VECTOR_NONE,
    ENV_VECTOR_PCLMUL,
    ENV_VECTOR_VPCLMUL,     /* With AVX2. */
    ENV_VECTOR_VPCLMUL_512, /* With AVX-512F too. */
};
enum env_vector env_vector_begin(void);
void env_vector_end(void);

/* ---- A process's verbs and memory; all of these may sleep ---- */

/* Fills `request`, with zeroes beyond what the provider sent. */
int env_call_read(struct env_call* call, void* request, size_t bytes);
/* Copies as much as the provider left room for. */
int env_call_reply(struct env_call* call, const void* reply, size_t bytes);
size_t env_call_reply_room(const struct env_call* call);
/* Writes to an address in the calling process. */
int env_call_write(struct env_call* call, uint64_t address, const void* data, size_t bytes);

struct env_ring {
    void* memory;
    uint64_t offset; /* What the provider passes to mmap. */
    void* handle;
};

enum env_ring_flag {
    ENV_RING_READ_ONLY = 1,
    ENV_RING_TRAP = 2, /* One page. An access to it leads to hca_context_store() or its kin. */
};

/*
 * Zeroed memory that `context`, unless it is null, can map: at `ring->offset`, or if that is zero at an offset which
 * comes back there. A mapping keeps its pages after the ring is destroyed.
 */
int env_ring_create(struct env_context* context, size_t bytes, uint32_t flags, struct env_ring* ring);
/* Pins the calling process's own memory for writing, and makes it contiguous. `memory` is where `address` lands. */
int env_ring_pin(struct env_context* context, uint64_t address, size_t bytes, struct env_ring* ring);
void env_ring_destroy(struct env_ring* ring);

struct env_pages {
    uint64_t* addresses; /* Of each page, from the one that holds the first byte. */
    uint32_t page_shift;
    void* handle;
};

/* Pins the calling process's memory against its memlock limit. `access` is of enum hca_access. */
int env_pages_pin(struct env_context* context, uint64_t address, uint64_t bytes, uint32_t access,
                  struct env_pages* pages);
void env_pages_unpin(struct env_pages* pages);

/* Finds the pages of a dma-buf of the calling process, from the one that holds `offset`. */
int env_dmabuf_map(struct env_context* context, int fd, uint64_t offset, uint64_t bytes, bool writing,
                   struct env_pages* pages);
void env_dmabuf_unmap(struct env_pages* pages);

/* ---- On-demand paging; all but env_page_shift() and env_fault_start() may sleep ---- */

uint32_t env_page_shift(void);

/* From now on, hca_mirror_forget() is called before the calling process loses a page from `first` to `last`. */
int env_mirror_create(struct hca_mirror* owner, uint64_t first, uint64_t last, struct env_mirror** mirror);
/* Its region has gone. A job that waits for one of its pages is interrupted. */
void env_mirror_close(struct env_mirror* mirror);
void env_mirror_destroy(struct env_mirror* mirror);

enum { ENV_BATCH_PAGES = 64 };

struct env_page_batch {
    uint64_t addresses[ENV_BATCH_PAGES];
    uint32_t count;
    uint64_t sequence;
};

/*
 * Finds up to `most` of the process's pages from `address` on, and stops at one that it cannot have. It faults in the
 * first `needed`, and if there are any it fails unless it has had one: with -EINTR or -ENOMEM if that may pass.
 */
int env_mirror_read(struct env_mirror* mirror, uint64_t address, uint32_t needed, uint32_t most, bool writing,
                    struct env_page_batch* batch);
/* Keeps hca_mirror_forget() out. False, with nothing locked, if that has been called since the batch was read. */
bool env_mirror_lock(struct env_mirror* mirror, const struct env_page_batch* batch);
void env_mirror_unlock(struct env_mirror* mirror);

/* Each has hca_page_job_run() called in a worker. A fault starts in a run, and waits for no other process. */
int env_prefetch_start(struct env_mirror* mirror, struct hca_page_job* job);
int env_fault_start(struct env_mirror* mirror, struct hca_page_job* job);
/* Starts a prefetch and waits. `outcome` is the job's, or says why the wait ended first: -EINTR, or -EIO on removal. */
int env_prefetch_wait(struct env_context* context, struct env_mirror* mirror, struct hca_page_job* job, int* outcome);

/* ---- Kernel consumers' requests: translate one, and step to the next, which is null at the chain's end ---- */

int env_send_wr_read(const struct env_send_wr* wr, enum hca_qp_type type, struct hca_send_wr* out,
                     const struct env_send_wr** next);
int env_recv_wr_read(const struct env_recv_wr* wr, struct hca_recv_wr* out, const struct env_recv_wr** next);

/* ---- A QP's gate ---- */

/* Waits until no run is under way, and keeps runs out. For process context, with no core lock held. */
void env_gate_enter(struct env_qp* qp);
/* If work came meanwhile, the QP runs soon after. */
void env_gate_leave(struct env_qp* qp);
/* Has the QP run soon, never from within this call. Any context, under any core lock. */
void env_qp_wake(struct env_qp* qp);
/* A process has posted sends. The QP may run within this call, so it is for process context, with no core lock held. */
void env_qp_doorbell(struct env_qp* qp);
/* A kernel consumer has. Any context, with no core lock held. The QP runs soon, or within this call if it may. */
void env_qp_posted(struct env_qp* qp);

/* ---- Notifications. Any context, under any core lock: consumers hear of them later ---- */

void env_cq_notify(struct env_cq* cq);
void env_cq_event(struct env_cq* cq, enum hca_event event);
void env_srq_event(struct env_srq* srq, enum hca_event event);
void env_qp_event(struct env_qp* qp, enum hca_event event);

enum { ENV_FAILURE_BYTES = 448 };
/* The QP has failed, in a run. `peer` is null if it has none, and `description` is one terminated line. */
void env_qp_failed(struct env_qp* qp, const struct hca_av* peer, uint32_t peer_qpn, const char* description);

/* ---- For the sanitizer. Any context, but for making and destroying a watch, which may sleep ---- */

struct env_process {
    uint64_t cgroup;
    uint32_t pid; /* Zero for a kernel consumer, whose name is then its module's. */
    char name[16];
};

/* In these two, the process is the one that made `qp`, or if that is null the calling one. `process` comes zeroed. */
void env_identify(struct env_qp* qp, struct env_process* process);
/* Has a debugger stop it, or else has it dump core. */
void env_stop_process(struct env_qp* qp);
/* A strict device has a new finding. */
void env_finding_logged(const char* kind, const struct env_process* process);
/* During a run: that of the device on this machine which has the destination of `av`. Null if none or several have. */
struct hca_sanitizer* env_find_sanitizer(const struct hca_av* av);

/* Follows pages that the calling process has just pinned, until before they are unpinned. It may give a null watch. */
int env_watch_create(const struct env_pages* pinned, uint64_t address, uint64_t bytes, struct env_watch** watch);
void env_watch_destroy(struct env_watch* watch);
/* Whether the process no longer has one of these, counted from the first that was pinned, at its address. */
bool env_watch_has_lost(const struct env_watch* watch, uint64_t first, uint64_t last);

/* ---- The network, during a run ---- */

/* Takes the QP's next arrival, which stays readable until the next call or the end of the run. */
bool env_receive(struct env_qp* qp, struct hca_arrival* arrival);
/* Makes the present arrival the next again, from `begin` on. The QP need not run for it, or those behind, unasked. */
void env_receive_later(struct env_qp* qp, uint32_t begin);
/* The bytes at `offset`, which is inside the UDP payload, and how many are contiguous: at least one. */
const uint8_t* env_buffer_read(struct env_buffer* buffer, uint32_t offset, uint32_t* contiguous);

/*
 * Completes a vector that has all but its source, from an entry of the port's GID table. False if the QP's creator
 * could not have made an address handle of it.
 */
bool env_find_source(struct env_qp* qp, uint32_t gid_index, struct hca_av* av);

/*
 * Contiguous room for a train: at least `least` bytes, and `wanted` if that is cheap. Null means that the network is
 * busy or memory is short, and the core tries again by a deadline. Room that is not sent needs no release.
 */
uint8_t* env_train_reserve(struct env_qp* qp, uint32_t least, uint32_t wanted, uint32_t* room);

enum env_sent { ENV_SENT, ENV_NO_ROUTE, ENV_TOO_BIG, ENV_DROPPED };
/* Sends the start of the room last reserved. No QP runs from within this call. */
enum env_sent env_train_send(struct env_qp* qp, const struct hca_train* train);
/*
 * How much of what the QP has sent still waits in this host's qdisc or driver, with each buffer's overhead. It is zero
 * while the next hop's address is unresolved, and leaves out what a fault rule is delaying.
 */
uint32_t env_queued_bytes(struct env_qp* qp);

/* ---- Tracepoints. But for state changes, they are called only in a run that has `tracing` set ---- */

enum env_direction { ENV_INBOUND, ENV_OUTBOUND };

void env_trace_post(struct env_qp* qp, const struct hca_work* work, uint32_t length);
void env_trace_packet(struct env_qp* qp, enum env_direction direction, uint8_t opcode, uint32_t psn, uint32_t bytes);
void env_trace_retry(struct env_qp* qp, const char* cause, uint32_t psn);
void env_trace_completion(struct env_qp* qp, const struct hca_wc* completion);
void env_trace_state(struct env_qp* qp, enum hca_qp_state from, enum hca_qp_state to, const char* cause);

#ifdef __cplusplus
}
#endif
