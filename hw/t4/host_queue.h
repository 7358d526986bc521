// SPDX-License-Identifier: GPL-2.0
// What the host halves of a QP's two queues have in common: the requests outstanding, and a place on a CQ.
#pragma once

#include "hw/qpn_table.h"
#include "hw/t4/cqe.h"
#include "hw/t4/work_ring.h"

namespace softhca::t4 {

// Finished completions. They refer to no QP, so any format's may join them.
class SoftwareCq : public Backlog<hca_wc> {
public:
    // Once a completion is lost, here or on its way here, no later one may hide the gap.
    bool lost() const { return lost_; }
    void close() { lost_ = true; }

    void push(const hca_wc& wc)
    {
        lost_ = lost_ || size() == capacity();
        if (!lost_)
            Backlog::push() = wc;
    }

private:
    bool lost_ = false;
};

// Hears that a CQE made no sense, or reported a failure that belongs to no request.
struct Supervisor {
    virtual void fail_qp() = 0;
};

// Posting runs under the QP's post lock, and everything else under the lock of the queue's CQ. They meet only in the
// two indices between which requests are outstanding.
class HostQueue : public QpnEntry {
public:
    HostQueue(u32 qpn, const WorkRing& ring, Supervisor& supervisor)
        : QpnEntry(qpn), ring_(ring), supervisor_(supervisor)
    {
    }

    // How many slots were filled since the last call, for the doorbell.
    u32 take_filled_slots() { return std::exchange(filled_slots_, 0); }

protected:
    Circle circle() const { return ring_.entries(); }

    // ---- Posting: if there is room, record the request at next_index(), then submit() ----

    bool has_room() const { return circle().after(next_index()) != oldest_.load(std::memory_order_acquire); }
    u32 next_index() const { return cursor_.index; }

    void submit(Wqe& wqe)
    {
        ring_.put(cursor_, wqe);
        filled_slots_ += wqe.slots();
        end_.store(cursor_.index, std::memory_order_release);
    }

    // ---- Completing ----

    u32 oldest() const { return oldest_.load(std::memory_order_relaxed); }
    u32 end() const { return end_.load(std::memory_order_acquire); }
    u32 outstanding_before(u32 stop) const
    {
        return min(circle().distance(oldest(), stop), circle().distance(oldest(), end()));
    }
    void retire_oldest() { oldest_.store(circle().after(oldest()), std::memory_order_release); }

    hca_wc completion(u64 wr_id, u8 opcode, Outcome outcome) const
    {
        return {.wr_id = wr_id,
                .qpn = qpn(),
                .vendor_error = outcome.error,
                .vlan = HCA_NO_VLAN,
                .status = static_cast<u8>(outcome.status()),
                .opcode = opcode};
    }

    void fail_qp() const { supervisor_.fail_qp(); }

    // With both locks held.
    void restart_at(Cursor cursor)
    {
        cursor_ = cursor;
        filled_slots_ = 0;
        oldest_.store(cursor.index);
        end_.store(cursor.index);
        flushed_ = false;
    }

    bool flushed_ = false;  // Every request has had its completion, so a CQE could only repeat one.

private:
    const WorkRing& ring_;
    Supervisor& supervisor_;

    Cursor cursor_;
    u32 filled_slots_ = 0;
    std::atomic<u32> oldest_ = 0;
    std::atomic<u32> end_ = 0;
};

}  // namespace softhca::t4
