// SPDX-License-Identifier: GPL-2.0
// The points at which a QP calls the sanitizer, core/strict/. All but the creation are inside its gate.
#pragma once

#include "core/qp/completions.h"
#include "core/qp/modify_error.h"

namespace softhca {

struct QpParts;

// Follows every request. A QP has one only on a strict device.
class Checker : public Allocated {
public:
    struct Parts {
        const QpParts& qp;
        Completions& completions;
        CompletionQueue* send_cq;
        WorkQueues& queues;
        u32 max_send_wr;
        u32 unguarded_send_slots;  // See QpSpec.
        bool signal_all;
    };

    virtual ~Checker() = default;

    virtual void begin_run() = 0;
    // The run's completions have been handed to complete().
    virtual void end_run() = 0;
    // See hca_qp_hasten().
    virtual bool hasten() = 0;
    virtual void reset() = 0;

    // ---- A send request's life, by its index in the private queue. After a "no" the QP runs again by itself ----

    virtual bool may_fetch() = 0;
    virtual void fetched(u64 index) = 0;
    virtual bool may_start(u64 index) = 0;
    virtual void finished(u64 index, u8 status) = 0;

    // A message has needed a receive. If it found one, that is now the current one.
    virtual void sought_receive(bool found) = 0;
    // The peer reaches into a region with one of its remote rights.
    virtual void exposed(const Region& region, const Sge& range, u32 rights) = 0;
    // Passes them to Completions::deliver(), now or in a later run.
    virtual void complete(std::span<const Completions::Item> items) = 0;
};

// Hears of verbs and failures, and of nothing on the data path. Every QP has one.
class Observer {
public:
    // Null unless the QP is to be checked. May sleep.
    virtual Result<Owned<Checker>> make_checker(const Checker::Parts& parts) = 0;
    virtual void modified(const QpState& qp) = 0;
    virtual void refused_modify(const ModifyError& error) = 0;
    virtual void refused_post(hca_qp_state state) = 0;
    virtual void failed(const Culprit& culprit) = 0;

protected:
    ~Observer() = default;
};

}  // namespace softhca
