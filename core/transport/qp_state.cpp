// SPDX-License-Identifier: GPL-2.0
// The verbs that change a QP's state, and those that report it.
#include "core/transport/qp.h"
#include "core/transport/qp_attributes.h"

namespace softhca {

Errno Qp::modify(const hca_qp_attr& attr, u32 mask)
{
    Result<bool> was_doorbell = qp_.rings->intercept_modify(attr, mask);
    if (!was_doorbell || *was_doorbell)
        return was_doorbell.error();
    if ((mask & HCA_ATTR_STATE) != 0 && attr.state > HCA_ERR)
        return Errno::kInvalid;

    SavedResponses::Room room;
    if ((mask & HCA_ATTR_MAX_DEST_RD_ATOMIC) != 0)
        TRY(SavedResponses::allocate(room, attr.max_dest_rd_atomic));

    InGate gate{qp_.owner};
    const hca_qp_state next = (mask & HCA_ATTR_STATE) != 0 ? static_cast<hca_qp_state>(attr.state) : qp_.state();
    TRY(check_modify(qp_, next, attr, mask));
    copy_attributes(qp_.attr, attr, mask);
    qp_.attr.en_sqd_async_notify = (mask & HCA_ATTR_EN_SQD_ASYNC_NOTIFY) != 0 && attr.en_sqd_async_notify;
    session_.reliable.adopt(room);
    enter(next, mask);
    gate.run_afterwards();
    return Errno::kOk;
}

void Qp::enter(hca_qp_state next, u32 mask)
{
    const hca_qp_state previous = qp_.state();
    const hca_qp_attr& attr = qp_.attr;
    qp_.move_to(next, "its owner changed its state");
    if ((mask & HCA_ATTR_AV) != 0)
        qp_.source_port = source_port_for(attr.av.flow_label, qp_.qpn, attr.dest_qp_num);

    if (next == HCA_RESET) {
        reset();
    } else if (next == HCA_RTR) {
        session_.reliable.start_receiving(Psn{attr.rq_psn});
        session_.unreliable.start_receiving(Psn{attr.rq_psn});
    } else if (next == HCA_RTS && previous == HCA_RTR) {
        if (qp_.type == HCA_QP_RC)
            session_.reliable.start_sending(qp_);
        session_.unreliable.start_sending(Psn{attr.sq_psn});
    } else if (next == HCA_SQD && previous == HCA_SQD) {
        session_.reliable.restock(attr);
    } else if (next == HCA_SQD) {
        qp_.attr.sq_draining = true;
    }
    notice_drain();
}

void Qp::reset()
{
    {
        // Whoever posts after this sees the state, and is refused.
        const Guard barrier{qp_.rings->post_lock()};
    }
    qp_.receives.abandon();
    qp_.sends.clear();
    qp_.rings->reset();
    qp_.attr = {};
    qp_.owed_event.reset();
    session_.~Session();
    new (&session_) Session;
}

void Qp::notice_drain()
{
    if (!qp_.attr.sq_draining || (qp_.state() == HCA_SQD && qp_.sends.has_started()))
        return;
    qp_.attr.sq_draining = false;
    if (qp_.attr.en_sqd_async_notify && qp_.state() == HCA_SQD)
        env_qp_event(qp_.owner, HCA_EVENT_SQ_DRAINED);
}

void Qp::query(hca_qp_attr& attr, hca_qp_caps& caps)
{
    const InGate gate{qp_.owner};
    const bool reliable = qp_.type == HCA_QP_RC;
    caps = qp_.caps;
    attr = qp_.attr;
    attr.state = attr.current_state = qp_.state();
    attr.sq_psn = (reliable ? session_.reliable.next() : session_.unreliable.next()).on_wire();
    attr.rq_psn = (reliable ? session_.reliable.expected() : session_.unreliable.expected()).on_wire();
    if (qp_.is_datagram())
        attr.path_mtu = qp_.port.mtu.load(std::memory_order_relaxed);
}

void Qp::count_into(u64* counters)
{
    const InGate gate{qp_.owner};
    qp_.counters = counters;
}

void Qp::report(struct hca_qp_report& report)
{
    const InGate gate{qp_.owner};
    const hca_qp_state state = qp_.state();
    report = {
        .format = qp_.port.format.info().name,
        .tid = "off",
        .waiting_for = state == HCA_RTS ? (qp_.sends.empty() ? "work" : "room in the network") : "a change of state",
        .failure = qp_.failure,
        .requests_in_flight = static_cast<u32>(qp_.sends.started() - qp_.sends.head()),
    };
    if (qp_.type == HCA_QP_RC)
        session_.reliable.report(qp_, report);
}

}  // namespace softhca
