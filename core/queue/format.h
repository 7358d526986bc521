// SPDX-License-Identifier: GPL-2.0
// A queue format: its fixed facts, and how it makes queues for a process and for the kernel. Making one may sleep.
#pragma once

#include <optional>

#include "core/limits.h"
#include "core/queue/device_half.h"
#include "core/queue/host_half.h"

namespace softhca {

// A new queue, by the interfaces that its class implements.
template <typename Device, typename Host>
struct Halves {
    Halves() = default;
    template <typename T>
    Halves(Owned<T> queue)
    {
        if constexpr (std::is_base_of_v<Host, T>)
            host = queue.get();
        device = std::move(queue);
        device->class_ = &Queue::kMark<T>;
    }

    Host* host = nullptr;  // Null for a process's queue.
    Owned<Device> device;
};

using CqHalves = Halves<CompletionQueue, CqPoller>;
using SrqHalves = Halves<SharedReceiveRing, ReceivePoster>;
using QpHalves = Halves<WorkQueues, QpPoster>;

struct CqSpec {
    Call call;
    env_cq* owner;
    u32 number;
    u32 entries;  // The format checks it, and sets what it grants.
    u32 flags;    // Of those in the format's limits.
};

struct SrqSpec {
    Call call;
    u32 number;
    hca_srq_attr attr;    // Within the limits. The format sets what it grants.
    CompletionQueue* cq;  // Only for XRC.
};

// A QP's two CQs, as a format knows them.
template <typename Cq>
struct CqPair {
    Cq *send, *receive;
};

struct QpSpec {
    Call call;
    env_qp* owner;
    u32 qpn;
    hca_qp_type type;
    bool signal_all;  // The core applies it to what it fetches.
    CqPair<CompletionQueue> cqs;
    SharedReceiveRing* srq;  // The core fetches from it directly.
    hca_qp_caps caps;        // The format checks them, and sets what it grants.
    // Set by a format whose sends may have this much of SGEs and inline data together, whatever the caps.
    u32 least_payload_bytes = 0;

    // The format sets this to the size of its send ring if that frees a slot as soon as its request is done. Unlike an
    // adapter's, such a queue takes more requests than it was made for.
    u32 unguarded_send_slots = 0;

    // Without one, the caps for receives are 0, and the core ignores whatever ring a provider has made all the same.
    bool has_receive_queue() const { return srq == nullptr && type < HCA_QP_XRC_INITIATOR; }

    bool within(const hca_limits& limits) const
    {
        return caps.max_send_wr <= limits.max_qp_wr && caps.max_send_sge <= limits.max_send_sge &&
               caps.max_recv_wr <= limits.max_qp_wr && caps.max_recv_sge <= limits.max_recv_sge &&
               caps.max_inline <= limits.max_inline;
    }

    template <typename Cq>
    Result<CqPair<Cq>> cqs_as() const
    {
        const CqPair<Cq> pair{cqs.send->as<Cq>(), cqs.receive->as<Cq>()};
        if (pair.send == nullptr || pair.receive == nullptr)
            return Errno::kInvalid;
        return pair;
    }
};

struct QueueFactory {
    virtual Result<CqHalves> create_cq(CqSpec& spec) = 0;
    virtual Result<SrqHalves> create_srq(SrqSpec& /*spec*/) { return Errno::kNotSupported; }
    virtual Result<QpHalves> create_qp(QpSpec& spec) = 0;
};

// One process's open device, which makes that process's queues.
class Context : public Allocated, public QueueFactory {
public:
    // What a format knows of a context from the start.
    struct Facts {
        u64 trap_offset;  // Where the provider maps its ENV_RING_TRAP page, if it has one.
        // Where that page has the time of day, as 64 big-endian bits. The rest of it reads as zero.
        std::optional<u32> clock_register;
        // What the provider was told when it opened the device, if it can ask again to import the context.
        std::span<const u8> description;
    };

    explicit Context(env_context* owner, const Facts& facts = {}) : owner_(owner), facts_(facts) {}
    virtual ~Context() = default;

    env_context* owner() const { return owner_; }
    const Facts& facts() const { return facts_; }

    // These tell the provider a new object's number.
    virtual Errno announce_pd(u32 /*number*/, Call /*call*/) { return Errno::kOk; }
    virtual Errno announce_ah(u32 /*number*/, Call /*call*/) { return Errno::kNotSupported; }
    // Sees each registration first. One that it claims holds a queue, and gets a key that gives access to nothing.
    virtual Result<Owned<QueueMemory>> claim_memory(u64 /*address*/, u64 /*length*/, Call /*call*/)
    {
        return Owned<QueueMemory>{};
    }
    // Where the provider maps the device memory of this number.
    virtual u64 offset_of_memory(u32 /*number*/) const { return 0; }

    // ---- Accesses to the ENV_RING_TRAP page: see hca_context_store(), and the calls that follow it ----

    virtual void store(u32 /*offset*/, u64 /*value*/) {}
    virtual bool scan() { return false; }
    // How many sends the process has posted, by which a poller's trial is judged. Nothing, if the page should get no
    // trial, as when polling would change what the process reads from it.
    virtual std::optional<u32> pollable_posts() { return {}; }

private:
    env_context* owner_;
    Facts facts_;
};

struct Format {
    hca_format_info info;
    // What a peer may ask of an RC QP. Anything else is an invalid request.
    Operations peer_operations = kAllOperations;
    // A key's index stays below this, which is a power of two.
    u32 key_index_end = 1U << 24;
    // If a process can post receives unnoticed, a failed QP must keep looking for some to flush.
    bool receives_ring_doorbell = false;
    bool rings_have_wr_id = false;

    Result<Owned<Context>> (*open)(env_context* owner, Call call);
    QueueFactory& kernel_queues;  // These may be another format's.
};

// Null past the last one. The back ends define this.
const Format* find_format(u32 index);

}  // namespace softhca
