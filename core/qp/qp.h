// SPDX-License-Identifier: GPL-2.0
// A queue pair: its verbs, and the run that does all its work.
#pragma once

#include "core/endpoint/service.h"

namespace softhca {

constexpr u32 kRequesterAttributes =
    HCA_ATTR_TIMEOUT | HCA_ATTR_RETRY_CNT | HCA_ATTR_RNR_RETRY | HCA_ATTR_MAX_QP_RD_ATOMIC;

// In attributes.cpp: which attributes each change of state needs and allows, and what values they may have.
Errno check_modify(const Endpoint& ep, hca_qp_state next, const hca_qp_attr& attr, u32 mask);
void copy_attributes(hca_qp_attr& to, const hca_qp_attr& from, u32 mask);

// In services.cpp, the one place that tells the types of QP apart. Null if there is no such type.
const ServiceTraits* find_service(u32 type);
Result<Owned<Service>> make_service(const ServiceTraits& traits);

// See hca_steer(). With `tid`, a negotiation MAD goes to the QP that it concerns, and not to QP1.
u32 steer(const hca_arrival& arrival, bool tid, u32& qpn);

class Qp : Immovable {
public:
    Qp(Device& device, const QpSpec& spec, const Endpoint::Identity& identity) : endpoint_(device, spec, identity) {}

    // Takes the queues, which have granted the spec's caps, and makes the service.
    Errno create(QpHalves halves, const QpSpec& spec, u32 wanted_sends);
    void run(hca_run& given);

    // ---- In state.cpp; these take the gate ----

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
    Result<PeerRef> find_peer(const hca_qp_attr& attr, u32 mask);
    void receive(Run& run);
    Instant next_attempt(const Run& run);
    void stop();
    void reset();
    void notice_drain();

    // In flush.cpp. The first is false if the budget ran out, and the last returns when to flush again.
    static bool flush_sends(Run& run);
    static bool flush_receives(Run& run);
    Instant flush_all(Run& run);

    Endpoint endpoint_;
    Owned<Service> service_;
    QpPoster* poster_ = nullptr;      // For a kernel consumer.
    Doorbells* doorbells_ = nullptr;  // For some processes.
    Instant failed_at_ = kNever;
    bool last_wqe_reported_ = false;
    Instant blocked_since_ = kNever;
    std::atomic<bool> fatal_injected_ = false;
};

}  // namespace softhca
