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

// A CQ or an SRQ. Many QPs use it, so it has a lock of its own.
class SharedQueue : public Queue {
public:
    explicit SharedQueue(env_lock_class lock_class) : lock_(lock_class) {}

    SpinLock& lock() { return lock_; }
    // Takes the lock itself, and may sleep. `entries` is at least 1, and comes back as granted.
    virtual Errno resize(u32& /*entries*/, Call /*call*/) { return Errno::kNotSupported; }

private:
    SpinLock lock_;
};

// Its own functions are called with the lock held.
class CompletionQueue : public SharedQueue {
public:
    explicit CompletionQueue(env_cq* owner) : SharedQueue(ENV_LOCK_CQ), owner_(owner) {}

    // A narrower request does not undo a wider one.
    void arm(Notify wanted) { armed_ = max(armed_, wanted); }

    // Follows new entries. The core does this for those that complete_send() and complete_receive() report.
    void announce(Notify entries)
    {
        may_have_entries_ = true;
        if (take_arm(entries))
            env_cq_notify(owner_);
    }

    // True from a new entry until a kernel consumer's poll finds fewer than it asks for.
    bool may_have_entries() const { return may_have_entries_; }
    void found_empty() { may_have_entries_ = false; }

    // How many entries it has been given, and how many of those are known to be still there. Only a format whose QPs
    // have unguarded send slots has to know of any.
    void count_entry() { ++written_; }
    u32 written() const { return written_; }
    virtual u32 unpolled() const { return 0; }

    // Once an entry is lost, the queue takes no more.
    void overflow()
    {
        if (!std::exchange(overflowed_, true))
            env_cq_event(owner_, HCA_EVENT_CQ_ERROR);
    }
    bool overflowed() const { return overflowed_; }

protected:
    // Whether such new entries owe the consumer an event; if so, disarms. A format whose provider arms by a store looks
    // for that store here.
    virtual bool take_arm(Notify entries)
    {
        return armed_ >= entries && std::exchange(armed_, Notify::kNone) != Notify::kNone;
    }

private:
    env_cq* owner_;
    Notify armed_ = Notify::kNone;
    bool may_have_entries_ = false;
    u32 written_ = 0;
    bool overflowed_ = false;
};

// Where receives come from: a QP's own ring, or an SRQ's.
struct ReceiveRing {
    virtual Fetched fetch_receive(ReceiveRequest& request, std::span<Sge> sges) = 0;
    // Those that are posted and not yet fetched. For a QP's own ring it is only advice to the peer, so may be rough.
    virtual u32 receives_posted() = 0;
    // Each fetched receive comes back once, in the order of its QP's messages and under its CQ's lock.
    virtual Published complete_receive(const Completion& completion) = 0;
};

// The core holds the lock to fetch and to count. It keeps the SRQ limit itself, and raises that event.
class SharedReceiveRing : public SharedQueue, public ReceiveRing {
public:
    SharedReceiveRing() : SharedQueue(ENV_LOCK_SRQ) {}

    // A receive normally comes back to the queues of the QP that took it. It comes here if the SRQ is for XRC. It also
    // comes here, unsignalled and maybe under no lock, if its QP is reset or destroyed, or its CQ has overflowed.
    Published complete_receive(const Completion& /*completion*/) override { return Published::kNothing; }
};

// A QP's send and receive rings. The virtual functions are called inside its gate, except where they say otherwise.
class WorkQueues : public Queue, public ReceiveRing {
public:
    explicit WorkQueues(env_qp* owner) : owner_(owner) {}

    virtual Fetched fetch_send(SendRequest& request, SendPayload payload) = 0;
    // Each fetched send comes back once, signalled or not, in its queue's order unless the transport has none, and
    // under its CQ's lock. A failed QP fetches all the sends and receives that are posted, and returns them as
    // HCA_FLUSHED.
    virtual Published complete_send(const Completion& completion) = 0;
    // The QP is in the error state and has returned every request. This can come again after later posts.
    virtual void flushed() {}
    // The QP returns to RESET: forget what is posted. Fetched requests do not come back.
    virtual void reset() = 0;

    // ---- For a provider whose doorbell is a system call ----

    // Sees each modify first, outside the gate, and may sleep. True means that it was a doorbell, now dealt with.
    virtual Result<bool> intercept_modify(const hca_qp_attr& /*attr*/, u32 /*mask*/) { return false; }
    // A doorbell call came before RTS, and is about to fail: forget the sends that are posted.
    virtual void refuse_sends() {}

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
