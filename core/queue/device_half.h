// SPDX-License-Identifier: GPL-2.0
// The device half of a queue decodes requests and encodes completions, as an adapter does. It knows no protocol.
#pragma once

#include <atomic>

#include "core/base/lock.h"
#include "core/queue/provider.h"
#include "core/queue/work_request.h"

namespace softhca {

enum class [[nodiscard]] Fetched : u8{
    kNothing, kRequest,
    kCorrupt,  // The ring cannot be walked any further. The QP fails, with a fatal event.
};

enum class [[nodiscard]] Published : u8{kNothing, kEntry, kOverflow};

// What a CQ is armed for, or what new entries amount to. As in the Request Completion Notification verb, an error
// counts as solicited.
enum class Notify : u8 { kNone, kSolicited, kAny };

// The core hands a format's CQs and SRQs back to it when a QP is created. There is no RTTI, so each carries a mark of
// its class, with which the format can check what it was given.
class Queue : public Allocated {
public:
    virtual ~Queue() = default;

    // Null unless it was made as a T.
    template <typename T>
    T* as()
    {
        return class_ == &kMark<T> ? static_cast<T*>(this) : nullptr;
    }

private:
    template <typename Device, typename Host>
    friend struct Halves;
    template <typename T>
    static constexpr char kMark = 0;

    const char* class_ = nullptr;
};

class CompletionQueue : public Queue {
public:
    explicit CompletionQueue(env_cq* owner) : owner_(owner) {}

    SpinLock& lock() { return lock_; }
    // Takes the lock itself, and may sleep. `entries` is at least 1, and comes back as granted.
    virtual Errno resize(u32& /*entries*/, Call /*call*/) { return Errno::kNotSupported; }

    // ---- The rest is called with the lock held ----

    // Arming by a call, as opposed to a store. Returns whether entries wait.
    virtual bool arm(Notify wanted) = 0;

    // Follows new entries. The core does this for those that complete_send() and complete_receive() report.
    void announce(Notify entries)
    {
        if (take_arm(entries))
            env_cq_notify(owner_);
    }

    // Once an entry is lost, the queue takes no more.
    void overflow()
    {
        if (!std::exchange(overflowed_, true))
            env_cq_event(owner_, HCA_EVENT_CQ_ERROR);
    }
    bool overflowed() const { return overflowed_; }

private:
    // Whether such new entries owe the consumer an event; if so, disarms.
    virtual bool take_arm(Notify entries) = 0;

    SpinLock lock_{ENV_LOCK_CQ};
    env_cq* owner_;
    bool overflowed_ = false;
};

// For a format whose ring does not keep the arming itself.
class ArmLatch {
public:
    // A narrower request does not undo a wider one.
    void set(Notify wanted) { armed_ = max(armed_, wanted); }
    bool take(Notify entries) { return armed_ >= entries && std::exchange(armed_, Notify::kNone) != Notify::kNone; }

private:
    Notify armed_ = Notify::kNone;
};

// The core keeps the SRQ limit and raises its event.
class SharedReceiveRing : public Queue {
public:
    SpinLock& lock() { return lock_; }
    // Takes the lock itself, and may sleep. `max_wr` is within the limits, and comes back as granted.
    virtual Errno resize(u32& /*max_wr*/, Call /*call*/) { return Errno::kNotSupported; }

    // ---- The rest is called with the lock held ----

    virtual Fetched fetch(ReceiveRequest& request, std::span<Sge> sges) = 0;
    // A fetched request will never complete: its QP was reset or destroyed, or its CQ has overflowed.
    virtual void abandon(const ReceiveRequest& /*request*/) {}
    // Requests that are posted and not yet fetched.
    virtual u32 available() = 0;
    // For XRC, where this takes the place of a QP's complete_receive(), and of abandon(). Under its CQ's lock alone.
    virtual Published complete(const Completion& /*completion*/) { return Published::kNothing; }

private:
    SpinLock lock_{ENV_LOCK_SRQ};
};

// A QP's send and receive rings. The virtual functions are called inside its gate.
class WorkQueues : public Queue {
public:
    explicit WorkQueues(env_qp* owner) : owner_(owner) {}

    virtual Fetched fetch_send(SendRequest& request, SendPayload payload) = 0;
    virtual Fetched fetch_receive(ReceiveRequest& request, std::span<Sge> sges) = 0;
    // For a datagram that has kAddressInRing, and has not completed. False if it has no address after all.
    virtual bool read_address(const SendRequest& /*request*/, RingAddress& /*address*/) { return false; }
    // A request may have this much of SGEs and inline data together, whatever the caps.
    virtual u32 least_payload_bytes() const { return 0; }
    // Those that are posted and not yet fetched, for a QP with no SRQ. It is only advice to the peer, so may be rough.
    virtual u32 receives_posted() = 0;
    // Each fetched request comes back once, signalled or not, in its queue's order and under its CQ's lock. That
    // includes receives from an SRQ. A failed QP fetches all that is posted, and returns it as HCA_FLUSHED.
    virtual Published complete_send(const Completion& completion) = 0;
    virtual Published complete_receive(const Completion& completion) = 0;
    // The QP is in the error state and has returned every request. This can come again after later posts.
    virtual void flushed() {}
    // The QP returns to RESET: forget what is posted. Fetched requests do not come back.
    virtual void reset() = 0;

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

}  // namespace softhca
