// SPDX-License-Identifier: GPL-2.0
// A queue pair: its verbs, and the run that does all its work.
#pragma once

#include "core/transport/flush.h"
#include "core/transport/reliable.h"
#include "core/transport/unreliable.h"

namespace softhca {

class Qp : Immovable {
public:
    Qp(Port& port, const QpSpec& spec, const Endpoint::Identity& identity) : qp_(port, spec, identity) {}

    // Makes the queues, and sets the caps that were granted.
    Errno create(QpSpec& spec);
    void run(hca_run& given);

    // ---- In qp_state.cpp; these take the gate ----

    Errno modify(const hca_qp_attr& attr, u32 mask);
    void query(hca_qp_attr& attr, hca_qp_caps& caps);
    void count_into(u64* counters);
    void report(struct hca_qp_report& report);

    // ---- In post.cpp. A chain comes back at its first bad request ----

    Errno doorbell();
    Errno post_sends(const env_send_wr*& chain);
    Errno post_receives(const env_recv_wr*& chain);

    // ---- Any context ----

    void inject_fatal();
    void inject_cq_error();

private:
    // All that a return to RESET forgets.
    struct Session {
        Reliable reliable;
        Unreliable unreliable;
        Flusher flusher;
        Nanoseconds stalled_since = kNever;
        bool heard_from_peer = false;
    };

    void receive(Run& run, u32 budget);
    void dispatch(Run& run, const Packet& packet, const TrainReader& reader);
    void dispatch_with_faults(Run& run, const Packet& packet, const TrainReader& reader);
    void transmit(Run& run);
    Nanoseconds deadline_after(const Run& run);

    void enter(hca_qp_state next, u32 mask);
    void reset();
    void notice_drain();

    Endpoint qp_;
    Session session_;
    std::atomic<bool> fatal_injected_ = false;
};

// Holds a QP's gate for a verb.
class InGate : Immovable {
public:
    explicit InGate(env_qp* owner) : owner_(owner) { env_gate_enter(owner); }
    ~InGate() { env_gate_leave(owner_, run_); }
    void run_afterwards() { run_ = true; }

private:
    env_qp* owner_;
    bool run_ = false;
};

}  // namespace softhca
