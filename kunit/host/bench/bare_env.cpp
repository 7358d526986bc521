// SPDX-License-Identifier: GPL-2.0
// Supplies core/env.h for the benchmarks. What they never reach aborts.
#include "kunit/host/bench/bare_env.h"

#include <cstdlib>
#include <cstring>

#include "kunit/host/bench/cpu.h"

using namespace softhca;

void* env_alloc(size_t bytes, bool /*may_sleep*/)
{
    return std::calloc(1, bytes);
}
void env_free(void* memory)
{
    std::free(memory);
}
uint32_t env_random()
{
    return arc4random();
}
uint64_t env_now()
{
    return 0;
}
uint64_t env_cgroup()
{
    return 1;
}
uint64_t env_wall_clock()
{
    std::abort();
}
bool env_find_source(env_qp* /*qp*/, uint32_t /*gid_index*/, hca_av* /*av*/)
{
    std::abort();
}
void env_pause() {}
void env_broken(const char* /*file*/, int /*line*/)
{
    std::abort();
}

// As costly as a lock that nobody else wants.
void env_lock_init(env_lock* /*lock*/, env_lock_class /*lock_class*/) {}
void env_lock_acquire(env_lock* lock)
{
    __atomic_exchange_n(lock->opaque, 1, __ATOMIC_ACQUIRE);
}
void env_lock_release(env_lock* lock)
{
    __atomic_store_n(lock->opaque, 0, __ATOMIC_RELEASE);
}

env_vector env_vector_begin()
{
    static const env_vector best = usable_vectors().back();
    return best;
}
void env_vector_end() {}

int env_call_read(env_call* /*call*/, void* /*request*/, size_t /*bytes*/)
{
    std::abort();
}
int env_call_reply(env_call* /*call*/, const void* /*reply*/, size_t /*bytes*/)
{
    std::abort();
}
size_t env_call_reply_room(const env_call* /*call*/)
{
    std::abort();
}
int env_call_write(env_call* /*call*/, uint64_t /*address*/, const void* /*data*/, size_t /*bytes*/)
{
    std::abort();
}

int env_ring_create(env_context* /*context*/, size_t bytes, uint32_t /*flags*/, env_ring* ring)
{
    ring->memory = ring->handle = std::memset(std::aligned_alloc(4096, round_up(bytes, 4096)), 0, bytes);
    return 0;
}
int env_ring_pin(env_context* /*context*/, uint64_t /*address*/, size_t /*bytes*/, env_ring* /*ring*/)
{
    std::abort();
}
void env_ring_destroy(env_ring* ring)
{
    std::free(ring->handle);
}

int env_pages_pin(env_context* /*context*/, uint64_t address, uint64_t bytes, uint32_t /*access*/, env_pages* pages)
{
    const size_t count = bytes / 4096 + 2;
    *pages = {new uint64_t[count], 12, pages};
    for (size_t i = 0; i < count; ++i)
        pages->addresses[i] = (address / 4096 + i) * 4096;
    return 0;
}
void env_pages_unpin(env_pages* pages)
{
    delete[] pages->addresses;
}

int env_dmabuf_map(env_context* /*context*/, int /*fd*/, uint64_t /*offset*/, uint64_t /*bytes*/, bool /*writing*/,
                   env_pages* /*pages*/)
{
    std::abort();
}
void env_dmabuf_unmap(env_pages* /*pages*/) {}

// Every page is where its address says, and never goes.
uint32_t env_page_shift()
{
    return 12;
}
int env_mirror_create(hca_mirror* /*owner*/, uint64_t /*first*/, uint64_t /*last*/, env_mirror** /*mirror*/)
{
    return 0;
}
void env_mirror_close(env_mirror* /*mirror*/) {}
void env_mirror_destroy(env_mirror* /*mirror*/) {}
int env_mirror_read(env_mirror* /*mirror*/, uint64_t address, uint32_t /*needed*/, uint32_t most, bool /*writing*/,
                    env_page_batch* batch)
{
    for (batch->count = 0; batch->count != most; ++batch->count, address += 4096)
        batch->addresses[batch->count] = address;
    return 0;
}
bool env_mirror_lock(env_mirror* /*mirror*/, const env_page_batch* /*batch*/)
{
    return true;
}
void env_mirror_unlock(env_mirror* /*mirror*/) {}
int env_prefetch_start(env_mirror* /*mirror*/, hca_page_job* /*job*/)
{
    std::abort();
}
int env_prefetch_wait(env_context* /*context*/, env_mirror* /*mirror*/, hca_page_job* job, int* outcome)
{
    *outcome = hca_page_job_run(job);
    return 0;
}
int env_fault_start(env_mirror* /*mirror*/, hca_page_job* /*job*/)
{
    std::abort();
}

int env_send_wr_read(const env_send_wr* wr, hca_qp_type /*type*/, hca_send_wr* out, const env_send_wr** next)
{
    *out = wr->wr;
    *next = wr->next;
    return 0;
}
int env_recv_wr_read(const env_recv_wr* /*wr*/, hca_recv_wr* /*out*/, const env_recv_wr** /*next*/)
{
    std::abort();
}

// The benchmark runs each QP in turn, whatever it asks for.
void env_gate_enter(env_qp* /*qp*/) {}
void env_gate_leave(env_qp* /*qp*/) {}
void env_qp_wake(env_qp* /*qp*/) {}
void env_qp_doorbell(env_qp* /*qp*/) {}
void env_qp_posted(env_qp* /*qp*/) {}
void env_cq_notify(env_cq* /*cq*/) {}
void env_cq_event(env_cq* /*cq*/, hca_event /*event*/)
{
    std::abort();
}
void env_srq_event(env_srq* /*srq*/, hca_event /*event*/)
{
    std::abort();
}
void env_qp_event(env_qp* /*qp*/, hca_event /*event*/)
{
    std::abort();
}

bool env_receive(env_qp* qp, hca_arrival* arrival)
{
    if (qp->taken == qp->inbox.size()) {
        qp->inbox.clear();
        qp->taken = qp->peer->used = 0;
        return false;
    }
    env_buffer& buffer = qp->inbox[qp->taken++];
    const hca_train& train = buffer.train;
    *arrival = {&buffer,          reinterpret_cast<const u8*>(&buffer.ip), 0, train.bytes, train.packet_bytes,
                train.source_port};
    return true;
}

void env_receive_later(env_qp* /*qp*/, uint32_t /*begin*/)
{
    std::abort();
}

const uint8_t* env_buffer_read(env_buffer* buffer, uint32_t offset, uint32_t* contiguous)
{
    *contiguous = buffer->train.bytes - offset;
    return buffer->data + offset;
}

uint8_t* env_train_reserve(env_qp* qp, uint32_t /*least*/, uint32_t wanted, uint32_t* room)
{
    *room = wanted;
    return qp->used + wanted <= qp->pages.size() ? &qp->pages[qp->used] : nullptr;
}

env_sent env_train_send(env_qp* qp, const hca_train* train)
{
    const Ipv4Header ip{.version_and_length = 0x45,
                        .id = train->first_id,
                        .fragment = kDontFragment,
                        .source = Gid::from_bytes(train->av->source).ipv4(),
                        .destination = Gid::from_bytes(train->av->destination).ipv4()};
    qp->peer->inbox.push_back({&qp->pages[qp->used], *train, ip});
    qp->used += round_up(train->bytes, 64);
    return ENV_SENT;
}

uint32_t env_queued_bytes(env_qp* /*qp*/)
{
    return 0;
}

void env_trace_post(env_qp* /*qp*/, const hca_work* /*work*/, uint32_t /*length*/) {}
void env_trace_packet(env_qp* /*qp*/, env_direction /*direction*/, uint8_t /*opcode*/, uint32_t /*psn*/,
                      uint32_t /*bytes*/)
{
}
void env_trace_retry(env_qp* /*qp*/, const char* /*cause*/, uint32_t /*psn*/) {}
void env_trace_completion(env_qp* /*qp*/, const hca_wc* /*completion*/) {}
void env_identify(env_qp* /*qp*/, env_process* /*process*/) {}
void env_stop_process(env_qp* /*qp*/) {}
void env_finding_logged(const char* /*kind*/, const env_process* /*process*/) {}
hca_sanitizer* env_find_sanitizer(const hca_av* /*av*/)
{
    return nullptr;
}
int env_watch_create(const env_pages* /*pinned*/, uint64_t /*address*/, uint64_t /*bytes*/, env_watch** /*watch*/)
{
    return 0;
}
void env_watch_destroy(env_watch* /*watch*/) {}
bool env_watch_has_lost(const env_watch* /*watch*/, uint64_t /*first*/, uint64_t /*last*/)
{
    return false;
}
void env_qp_failed(env_qp* /*qp*/, const hca_av* /*peer*/, uint32_t /*peer_qpn*/, const char* /*description*/) {}
void env_trace_state(env_qp* /*qp*/, hca_qp_state /*from*/, hca_qp_state /*to*/, const char* /*cause*/) {}
