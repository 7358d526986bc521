// SPDX-License-Identifier: GPL-2.0
// A QP's receives. It fills one at a time, the *current* one, from a message's first byte to its last.
#pragma once

#include "core/qp/completions.h"
#include "core/qp/memory_access.h"
#include "core/qp/xrc_table.h"

namespace softhca {

class Receives : Immovable {
public:
    // An XRC target has no source of its own. For each request it takes that of the SRQ which the request names.
    struct Origin {
        ReceiveSource source;
        bool has_own_queue;
        XrcTable& xrc_srqs;
        u64 xrc_domain;
    };

    Receives(const Origin& origin, QpState& qp, WorkQueues& queues, Completions& completions, const Monitor& monitor)
        : qp_(qp), queues_(queues), completions_(completions), monitor_(monitor), source_(origin.source),
          has_own_queue_(origin.has_own_queue), xrc_{origin.xrc_srqs, origin.xrc_domain}
    {
    }
    ~Receives() { abandon(); }

    // The PD of the peer's keys.
    PdNumber pd() const { return source_.pd; }
    bool has_own_queue() const { return has_own_queue_; }
    // How many messages could be taken, roughly, if it has its own queue.
    u32 available() const { return queues_.receives_posted() + (has_current_ ? 1 : 0); }

    enum class [[nodiscard]] Selected : u8{kYes, kUnknown, kInMidMessage};
    // For an XRC target. The current receive keeps it with one SRQ, and goes if that SRQ is destroyed.
    Selected select_srq(u32 number);

    // Makes sure that there is a current receive. A corrupt ring fails the QP.
    [[nodiscard]] bool take() { return has_current_ || take_next(); }
    bool has_current() const { return has_current_; }

    // These describe the current receive, or else the last. A status is an error that the request itself has.
    u8 status() const { return request_.status; }
    u32 length() const { return length_; }
    Culprit::Receive as_culprit() const { return {request_.wr_id, length_}; }
    Buffer buffer() const { return {sges_.span().first(request_.sge_count), buffer_pd_, HCA_LOCAL_WRITE}; }

    // These end the current receive. `details` lacks only what the request itself says.
    void complete(const Completion& details);
    void fail(u8 status);
    // Lets the consumer see them. The peer must not hear that a message has arrived before that.
    void publish() { completions_.publish(); }

private:
    friend class Qp;

    struct Xrc {
        XrcTable& table;
        const u64 domain;
        XrcSrq* in_use = nullptr;  // Only within a run.
        u64 serial = 0;            // This and the number are of the SRQ that the peer named last.
        u32 number = 0;
    };

    Errno allocate(u32 own_sges) { return sges_.allocate(has_own_queue_ ? own_sges : kMaxSge); }
    bool uses_shared_queue() const { return source_.srq != nullptr && !source_.srq->is_xrc(); }
    void begin_run();
    void end_run();
    // False if the budget has run out.
    bool flush(Budget& budget);
    // The current receive, if any, will never complete.
    void abandon();

    bool take_next();
    Fetched fetch();
    bool acquire_srq(u32 number);

    QpState& qp_;
    WorkQueues& queues_;
    Completions& completions_;
    const Monitor& monitor_;
    ReceiveSource source_;
    const bool has_own_queue_;
    Xrc xrc_;

    bool has_current_ = false;
    u32 length_ = 0;
    PdNumber buffer_pd_{};
    ReceiveRequest request_{};
    Array<Sge> sges_;
};

}  // namespace softhca
