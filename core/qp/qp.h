// SPDX-License-Identifier: GPL-2.0
// A queue pair: its verbs, and the run that does all its work. It knows requests, memory and completions, and leaves
// the wire to its transport.
#pragma once

#include "core/qp/observer.h"
#include "core/qp/transport.h"

namespace softhca {

constexpr u32 kRequesterAttributes =
    HCA_ATTR_TIMEOUT | HCA_ATTR_RETRY_CNT | HCA_ATTR_RNR_RETRY | HCA_ATTR_MAX_QP_RD_ATOMIC;

// In attributes.cpp: which attributes each change of state needs and allows, and what values they may have.
std::optional<ModifyError> check_modify(const QpState& qp, const hca_limits& limits, hca_qp_state next,
                                        const hca_qp_attr& attr, u32 mask);
void copy_attributes(hca_qp_attr& to, const hca_qp_attr& from, u32 mask);

class Qp : Immovable {
public:
    // What a QP has of its device, and of the objects that it was created with.
    struct Surroundings {
        const Format& format;
        Fabric& fabric;
        KeyTable& keys;
        Injector& faults;
        XrcTable& xrc_srqs;
        const QpType& type;
        u64 serial;
        PdNumber pd;
        SharedReceiveQueue* srq;
        u64 xrc_domain;
    };

    // The queues have granted the spec's caps.
    Qp(const Surroundings& around, const QpSpec& spec, QpHalves queues, Observer& observer);
    Errno create(u32 wanted_sends, const QpSpec& granted);
    void run(hca_run& given);

    // ---- In modify.cpp; these take the gate ----

    Errno modify(const hca_qp_attr& attr, u32 mask);
    void query(hca_qp_attr& attr, hca_qp_caps& caps);
    bool hasten();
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
    WorkQueues& queues() const { return *halves_.device; }
    void notice_fatal_errors();
    void notice_drain();
    void retry_if_blocked();
    void flush();
    hca_qp_attr attributes_after(const hca_qp_attr& attr, u32 mask);
    void reset();
    Errno post_each(const env_send_wr*& chain);

    const Format& format_;
    Fabric& fabric_;
    Observer& observer_;
    const QpHalves halves_;
    const hca_qp_caps caps_;
    CompletionQueue* const send_cq_;

    QpState state_;
    Timers timers_;
    Budget budget_;
    Monitor monitor_;
    MemoryAccess memory_;
    Completions completions_;
    Sends sends_;
    Receives receives_;
    const QpParts parts_{state_, sends_, receives_, memory_, timers_, budget_, monitor_};
    Owned<Transport> transport_;
    Owned<Checker> checker_;

    Instant failed_at_ = kNever;
    Instant blocked_since_ = kNever;
    bool last_wqe_reported_ = false;
    std::atomic<bool> fatal_injected_ = false;
};

}  // namespace softhca
