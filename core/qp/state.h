// SPDX-License-Identifier: GPL-2.0
// Which QP this is, its attributes and its state. Only its owner's verbs change them, or else a failure.
#pragma once

#include <atomic>

#include "core/qp/failure.h"

namespace softhca {

// What one type of QP can be asked to do.
struct QpType {
    hca_qp_type type;
    Operations operations;
    u32 attributes;  // Those that a modify may set, of enum hca_qp_attr_bit.
    hca_qp_state state_after_send_error;

    bool connected() const { return (attributes & HCA_ATTR_DEST_QPN) != 0; }
    bool xrc() const { return type >= HCA_QP_XRC_INITIATOR; }
};

class Observer;

class QpState : Immovable {
public:
    QpState(env_qp* owner, u32 number, const QpType& type, bool rings_have_wr_id, Observer& observer)
        : owner_(owner), type_(type), observer_(observer), number_(number), rings_have_wr_id_(rings_have_wr_id)
    {
    }

    env_qp* owner() const { return owner_; }
    u32 number() const { return number_; }
    const QpType& type() const { return type_; }
    const hca_qp_attr& attr() const { return attr_; }

    // Those who post read it from outside the gate.
    hca_qp_state state() const { return state_.load(std::memory_order_acquire); }
    bool failed() const { return state() == HCA_ERR; }
    bool may_transmit() const { return state() >= HCA_RTR && state() < HCA_SQE; }

    // Only the first cause counts. The event follows the flush.
    void fail(const char* cause, std::optional<hca_event> event = {}, const Culprit& culprit = {});
    // A send request has completed in error, which stops the QP or just its send queue.
    void fail_sending(const char* cause, const Culprit& culprit);
    // The peer's first request has come. In RTR that raises the Communication Established event.
    void note_established();

private:
    friend class Qp;

    void move_to(hca_qp_state next, const char* cause);
    void log(const char* cause, const Culprit& culprit) const;

    env_qp* const owner_;
    const QpType& type_;
    Observer& observer_;
    const u32 number_;
    const bool rings_have_wr_id_;
    std::atomic<hca_qp_state> state_ = HCA_RESET;
    bool established_ = false;
    std::optional<hca_event> owed_event_;
    const char* failure_ = nullptr;
    hca_qp_attr attr_{};
};

// Keeps runs out, for a verb.
class InGate : Immovable {
public:
    explicit InGate(const QpState& qp) : owner_(qp.owner()) { env_gate_enter(owner_); }
    ~InGate() { env_gate_leave(owner_); }

private:
    env_qp* owner_;
};

}  // namespace softhca
