// SPDX-License-Identifier: GPL-2.0
// What a queue format implements. Its device half decodes requests and encodes completions. Its host half does the
// reverse for kernel consumers; for a process, the stock provider is the host half. Neither knows the protocol.
#pragma once

#include <atomic>

#include "core/base/lock.h"
#include "core/base/owned.h"
#include "core/limits.h"
#include "core/queue/work_request.h"

namespace softhca {

// A provider's private request and reply. Using one may sleep. A kernel consumer's reads as zeroes and takes no reply.
class Call {
public:
    explicit Call(env_call* call) : call_(call) {}

    template <typename T>
    Result<T> request() const
    {
        T value{};
        if (call_ != nullptr)
            TRY(from_env(env_call_read(call_, &value, sizeof(T))));
        return value;
    }

    template <typename T>
    Errno reply(const T& value) const
    {
        static_assert(std::has_unique_object_representations_v<T>, "padding would show the process our stack");
        return call_ != nullptr ? from_env(env_call_reply(call_, &value, sizeof(T))) : Errno::kOk;
    }

    template <typename T>
    Errno write(u64 address, const T& value) const
    {
        static_assert(std::has_unique_object_representations_v<T>, "padding would show the process our stack");
        return call_ != nullptr ? from_env(env_call_write(call_, address, &value, sizeof(T))) : Errno::kOk;
    }

    size_t reply_room() const { return call_ != nullptr ? env_call_reply_room(call_) : 0; }

private:
    env_call* call_;
};

// Memory that a provider registered in order to hold a queue. It is destroyed when the region is.
class QueueMemory : public Allocated {
public:
    virtual ~QueueMemory() = default;
};

// One process's open device.
class Context : public Allocated {
public:
    explicit Context(env_context* owner) : owner_(owner) {}
    virtual ~Context() = default;

    env_context* owner() const { return owner_; }

    virtual Errno announce_pd(u32 /*number*/, Call /*call*/) { return Errno::kOk; }
    virtual Errno announce_ah(u32 /*number*/, Call /*call*/) { return Errno::kNotSupported; }
    // Sees each registration first. One that it claims gets a key that opens nothing.
    virtual Result<Owned<QueueMemory>> claim_memory(u64 /*address*/, u64 /*length*/, Call /*call*/)
    {
        return Owned<QueueMemory>{};
    }
    // See hca_context_scan().
    virtual bool scan() { return false; }

private:
    env_context* owner_;
};

// The owner of the rings that `context` can map: none for a kernel consumer.
inline env_context* ring_owner(const Context* context)
{
    return context != nullptr ? context->owner() : nullptr;
}

enum class [[nodiscard]] Fetched : u8{
    kNothing, kRequest,
    kCorrupt,  // The ring cannot be walked any further. The QP fails, with a fatal event.
};

enum class [[nodiscard]] Published : u8{kNothing, kEntry, kOverflow};

struct CqSpec {
    Context* context;
    Call call;
    env_cq* owner;
    u32 number;
    u32 entries;  // The format checks it, and sets what it grants.
};

class CompletionQueue : public Allocated {
public:
    explicit CompletionQueue(const CqSpec& spec) : owner_(spec.owner), number_(spec.number) {}
    virtual ~CompletionQueue() = default;

    u32 number() const { return number_; }
    SpinLock& lock() { return lock_; }
    // Takes the lock itself, and may sleep. `entries` is at least 1, and comes back as granted.
    virtual Errno resize(u32& /*entries*/, Call /*call*/) { return Errno::kNotSupported; }

    // ---- The rest is called with the lock held ----

    // Adds a completion that needs no help from its QP's own format.
    virtual Published append(const hca_wc& wc) = 0;
    // Whether new entries owe the consumer an event; if so, disarms. `urgent` if one was solicited or an error.
    virtual bool take_arm(bool urgent) = 0;
    // Arming by a call, as opposed to a store. Returns whether entries wait.
    virtual bool arm(bool solicited_only) = 0;
    // The host half. Returns how many it stored.
    virtual u32 poll(std::span<hca_wc> out) = 0;

    // Follows new entries. The core does this for those that complete_send() and complete_receive() report.
    void announce(bool urgent)
    {
        if (take_arm(urgent))
            env_cq_notify(owner_);
    }

    // Once an entry is lost, the queue takes no more.
    void overflow()
    {
        if (!std::exchange(overflowed_, true))
            env_cq_event(owner_, HCA_EVENT_CQ_ERROR);
    }
    bool overflowed() const { return overflowed_; }

protected:
    env_cq* owner() const { return owner_; }

private:
    SpinLock lock_{ENV_LOCK_CQ};
    env_cq* owner_;
    u32 number_;
    bool overflowed_ = false;
};

// For a format whose ring does not keep the arming itself.
class ArmLatch {
public:
    // A narrower request does not undo a wider one.
    void set(bool solicited_only) { level_ = max(level_, solicited_only ? Level::kSolicited : Level::kAny); }

    bool take(bool urgent)
    {
        if (level_ < (urgent ? Level::kSolicited : Level::kAny))
            return false;
        level_ = Level::kNone;
        return true;
    }

private:
    enum class Level : u8 { kNone, kSolicited, kAny };

    Level level_ = Level::kNone;
};

struct SrqSpec {
    Context* context;
    Call call;
    env_srq* owner;
    u32 number;
    hca_srq_attr attr;  // Within the limits. The format sets what it grants.
};

// The core keeps the limit and raises its event.
class SharedReceiveRing : public Allocated {
public:
    virtual ~SharedReceiveRing() = default;

    SpinLock& lock() { return lock_; }
    // Takes the lock itself, and may sleep. `max_wr` is within the limits, and comes back as granted.
    virtual Errno resize(u32& /*max_wr*/, Call /*call*/) { return Errno::kNotSupported; }

    // ---- The rest is called with the lock held ----

    virtual Fetched fetch(ReceiveRequest& request, std::span<Sge> sges) = 0;
    // A fetched request will never complete: its QP was reset or destroyed, or its CQ has overflowed.
    virtual void abandon(const ReceiveRequest& /*request*/) {}
    // Requests that are posted and not yet fetched.
    virtual u32 available() = 0;
    // The host half. The SGE count is within the queue's limit.
    virtual Errno post(const hca_recv_wr& wr) = 0;

private:
    SpinLock lock_{ENV_LOCK_SRQ};
};

struct QpSpec {
    Context* context;
    Call call;
    env_qp* owner;
    u32 qpn;
    hca_qp_type type;
    bool signal_all;  // The core applies it to what it fetches.
    CompletionQueue& send_cq;
    CompletionQueue& recv_cq;
    SharedReceiveRing* srq;  // The core fetches from it directly.
    hca_qp_caps caps;        // The format checks them, and sets what it grants.

    bool within(const hca_limits& limits) const
    {
        return caps.max_send_wr <= limits.max_qp_wr && caps.max_send_sge <= limits.max_send_sge &&
               caps.max_recv_wr <= limits.max_qp_wr && caps.max_recv_sge <= limits.max_recv_sge &&
               caps.max_inline <= limits.max_inline;
    }
};

// A QP's send and receive rings.
class WorkQueues : public Allocated {
public:
    explicit WorkQueues(const QpSpec& spec) : owner_(spec.owner) {}
    virtual ~WorkQueues() = default;

    // What a peer may ask of this QP. Anything else is an invalid request.
    virtual Operations peer_operations() const { return kAllOperations; }
    // Whether a process can post receives unnoticed, so that a failed QP must keep looking for some to flush.
    virtual bool receives_are_silent() const { return false; }
    // Sees each modify first, outside the gate, and may sleep. True means that it was a doorbell, now dealt with.
    virtual Result<bool> intercept_modify(const hca_qp_attr& /*attr*/, u32 /*mask*/) { return false; }

    // ---- The device half, called inside the gate ----

    virtual Fetched fetch_send(SendRequest& request, SendPayload payload) = 0;
    virtual Fetched fetch_receive(ReceiveRequest& request, std::span<Sge> sges) = 0;
    // Each fetched request comes back once, signalled or not, in its queue's order and under its CQ's lock. That
    // includes receives from an SRQ. A failed QP fetches all that is posted, and returns it as HCA_FLUSHED.
    virtual Published complete_send(const Completion& completion) = 0;
    virtual Published complete_receive(const Completion& completion) = 0;
    // The QP is in the error state and has returned every request. This can come again after later posts.
    virtual void flushed() {}
    // A doorbell call came before RTS, and is about to fail: forget the sends that are posted.
    virtual void refuse_sends() {}
    // The QP returns to RESET: forget what is posted. Fetched requests do not come back.
    virtual void reset() = 0;

    // ---- The host half, called with the post lock held, in a state that allows posting ----

    // The operation suits the QP's type, and the SGEs or the inline data fit its caps. kNoMemory means a full queue.
    virtual Errno post_send(const hca_send_wr& wr) = 0;
    virtual Errno post_receive(const hca_recv_wr& wr) = 0;
    // These end a chain of which something was posted. The core then wakes the QP, for receives only if it has failed.
    virtual void sends_posted() {}
    virtual void receives_posted() {}

    SpinLock& post_lock() { return post_lock_; }

    // Fails the QP from any context, with a fatal event.
    void declare_corrupt()
    {
        corrupt_.store(true);
        env_qp_wake(owner_);
    }
    bool take_corrupt() { return corrupt_.load(std::memory_order_relaxed) && corrupt_.exchange(false); }

protected:
    env_qp* owner() const { return owner_; }

private:
    SpinLock post_lock_{ENV_LOCK_POST};
    env_qp* owner_;
    std::atomic<bool> corrupt_ = false;
};

// A constant that makes the objects above, all of which may sleep. It meets only objects that it made itself.
class Format {
public:
    virtual const hca_format_info& info() const = 0;
    // A key's upper 24 bits stay below this, which is a power of two.
    virtual u32 key_index_end() const { return 1U << 24; }

    virtual Result<Owned<Context>> create_context(env_context* owner, Call call) const = 0;
    virtual Result<Owned<CompletionQueue>> create_cq(CqSpec& spec) const = 0;
    virtual Result<Owned<SharedReceiveRing>> create_srq(SrqSpec& /*spec*/) const { return Errno::kNotSupported; }
    virtual Result<Owned<WorkQueues>> create_qp(QpSpec& spec) const = 0;

protected:
    ~Format() = default;
};

// Null past the last one. The back ends define this.
const Format* find_format(u32 index);

}  // namespace softhca
