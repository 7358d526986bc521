// SPDX-License-Identifier: GPL-2.0
// The verbs that change a QP's state, and those that report it.
#include "core/qp/qp.h"

namespace softhca {

Errno Qp::modify(const hca_qp_attr& attr, u32 mask)
{
    Endpoint& ep = endpoint_;
    Result<bool> was_doorbell = doorbells_ != nullptr ? doorbells_->intercept_modify(attr, mask) : false;
    if (!was_doorbell || *was_doorbell)
        return was_doorbell.error();
    if ((mask & HCA_ATTR_STATE) != 0 && attr.state > HCA_ERR)
        return Errno::kInvalid;
    // Draining a QP moves it to ERR, and the kernel takes a failure of that for a bug.
    if ((mask & HCA_ATTR_STATE) == 0 || attr.state != HCA_ERR)
        TRY(ep.device.faults.verb(Site::kModifyQp, ep.subject()));
    if ((mask & HCA_ATTR_MAX_DEST_RD_ATOMIC) != 0)
        TRY(service_->reserve_responder_resources(ep, attr.max_dest_rd_atomic));
    PeerRef peer;
    if ((mask & HCA_ATTR_AV) != 0 && ep.traits.reliable())
        peer = TRY_GET(find_peer(attr, mask));

    const InGate gate{ep};
    const hca_qp_state previous = ep.state();
    const hca_qp_state next = (mask & HCA_ATTR_STATE) != 0 ? static_cast<hca_qp_state>(attr.state) : previous;
    TRY(check_modify(ep, next, attr, mask));
    copy_attributes(ep.attr, attr, mask);
    ep.attr.en_sqd_async_notify = (mask & HCA_ATTR_EN_SQD_ASYNC_NOTIFY) != 0 && attr.en_sqd_async_notify;
    ep.attr.sq_draining = previous == HCA_RTS && next == HCA_SQD;
    if ((mask & HCA_ATTR_AV) != 0) {
        ep.av = ecn_capable(attr.av);
        ep.source_port = source_port_for(attr.av.flow_label, ep.qpn, ep.attr.dest_qp_num);
    }
    if (peer && !(ep.path.attached() && ep.path.peer().has_addresses_of(*peer))) {
        service_->leave_peer();
        renew(ep.path, ep.owner);
        ep.path.attach(std::move(peer));
    }

    ep.move_to(next, "its owner changed its state");
    if (next == HCA_RESET)
        reset();
    service_->modified(ep, previous);
    notice_drain();
    env_qp_wake(ep.owner);
    return Errno::kOk;
}

Result<PeerRef> Qp::find_peer(const hca_qp_attr& attr, u32 mask)
{
    const auto present_mtu = [&] {
        const InGate gate{endpoint_};
        return endpoint_.mtu();
    };
    const u32 mtu = (mask & HCA_ATTR_PATH_MTU) != 0 ? attr.path_mtu : present_mtu();
    return endpoint_.device.peers.find(ecn_capable(attr.av), mtu);
}

void Qp::reset()
{
    Endpoint& ep = endpoint_;
    {
        // Whoever posts after this sees the state, and is refused.
        const Guard barrier{ep.queues->post_lock()};
    }
    ep.receive.abandon();
    ep.sends.clear();
    ep.queues->reset();
    ep.attr = {};
    ep.owed_event.reset();
    ep.established = false;
    ep.budget = {};
    stop();
    renew(ep.path, ep.owner);
    ep.pacer = {};
    ep.cnp_owed = false;
    failed_at_ = kNever;
    last_wqe_reported_ = false;
}

// In SQD the send queue has drained once the requests that had started have finished.
void Qp::notice_drain()
{
    Endpoint& ep = endpoint_;
    if (!ep.attr.sq_draining || (ep.state() == HCA_SQD && ep.sends.has_started()))
        return;
    ep.attr.sq_draining = false;
    if (ep.attr.en_sqd_async_notify && ep.state() == HCA_SQD)
        env_qp_event(ep.owner, HCA_EVENT_SQ_DRAINED);
}

void Qp::query(hca_qp_attr& attr, hca_qp_caps& caps)
{
    const InGate gate{endpoint_};
    caps = endpoint_.caps;
    attr = endpoint_.attr;
    attr.state = attr.current_state = endpoint_.state();
    service_->query(endpoint_, attr);
}

bool Qp::hasten()
{
    const InGate gate{endpoint_};
    return !endpoint_.failed() && service_->hasten();
}

void Qp::count_into(u64* counters)
{
    const InGate gate{endpoint_};
    endpoint_.counters = counters;
}

void Qp::report(struct hca_qp_report& report)
{
    const Endpoint& ep = endpoint_;
    const InGate gate{ep};
    report = {
        .format = ep.device.format.info.name,
        .tid = "off",
        .waiting_for =
            ep.state() == HCA_RTS ? (ep.sends.empty() ? "work" : "room in the network") : "a change of state",
        .failure = ep.failure,
        .cwnd = ep.path.cwnd(),
        .requests_in_flight = static_cast<u32>(ep.sends.started() - ep.sends.head()),
        .retries_left = ep.budget.retries,
        .rnr_retries_left = ep.budget.rnr_retries,
    };
    service_->report(ep, report);
    if (ep.paging.pending())
        report.waiting_for = "a page";
}

}  // namespace softhca
