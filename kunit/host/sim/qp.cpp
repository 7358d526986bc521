// SPDX-License-Identifier: GPL-2.0
// A QP's verbs, and the steps that connect one.
#include "kunit/host/sim/kernel.h"
#include "kunit/host/sim/world.h"

namespace sim {

int Qp::modify(const hca_qp_attr& attr, u32 mask)
{
    const int error = hca_qp_modify(handle, &attr, mask);
    kernel().check_nothing_held("after a modify");
    return error;
}

int Qp::move_to(hca_qp_state state)
{
    return modify({.state = state}, HCA_ATTR_STATE);
}

u32 Qp::mask_for(hca_qp_state state) const
{
    const bool datagram = type == HCA_QP_UD || type == HCA_QP_GSI;
    const bool requests = type == HCA_QP_RC || type == HCA_QP_XRC_INITIATOR;
    const bool responds = type == HCA_QP_RC || type == HCA_QP_XRC_TARGET;
    u32 mask = HCA_ATTR_STATE;
    if (state == HCA_INIT) {
        mask |= HCA_ATTR_PKEY_INDEX | (datagram ? HCA_ATTR_QKEY : HCA_ATTR_ACCESS);
        mask |= type != HCA_QP_GSI ? HCA_ATTR_PORT : 0;
    } else if (state == HCA_RTR && !datagram) {
        mask |= HCA_ATTR_AV | HCA_ATTR_PATH_MTU | HCA_ATTR_DEST_QPN | HCA_ATTR_RQ_PSN;
        mask |= responds ? HCA_ATTR_MAX_DEST_RD_ATOMIC | HCA_ATTR_MIN_RNR_TIMER : 0;
    } else if (state == HCA_RTS) {
        mask |= HCA_ATTR_SQ_PSN;
        mask |= responds ? HCA_ATTR_TIMEOUT : 0;
        mask |= requests ? HCA_ATTR_TIMEOUT | HCA_ATTR_RETRY_CNT | HCA_ATTR_RNR_RETRY | HCA_ATTR_MAX_QP_RD_ATOMIC : 0;
    }
    return mask;
}

hca_qp_attr Qp::attributes_for(const Qp& peer, const Connection& connection) const
{
    hca_qp_attr attr{
        .av = host.av_to(peer.host.address(connection.ipv6)),
        .access = connection.access,
        .qkey = connection.qkey,
        .dest_qp_num = peer.number,
        .rq_psn = peer.first_psn,
        .sq_psn = first_psn,
        .path_mtu = connection.mtu,
        .port = 1,
        .timeout = connection.timeout,
        .retry_cnt = connection.retry_cnt,
        .rnr_retry = connection.rnr_retry,
        .min_rnr_timer = connection.min_rnr_timer,
        .max_rd_atomic = connection.max_rd_atomic,
        .max_dest_rd_atomic = connection.max_dest_rd_atomic,
    };
    attr.av.flow_label = connection.flow_label;
    attr.av.hop_limit = connection.hop_limit;
    attr.av.traffic_class = connection.traffic_class;
    return attr;
}

void Qp::connect(const Qp& peer, const Connection& connection, hca_qp_state target)
{
    from_peer_ = {.qpn = number, .qkey = connection.qkey, .source_qpn = peer.number};
    from_peer_.ip.source = peer.host.address(connection.ipv6);
    from_peer_.ip.destination = host.address(connection.ipv6);
    peer_first_psn_ = peer.first_psn;

    hca_qp_attr attr = attributes_for(peer, connection);
    for (attr.state = state() + 1; attr.state <= target; ++attr.state) {
        if (const int error = modify(attr, mask_for(static_cast<hca_qp_state>(attr.state))))
            die("the step to state " + std::to_string(attr.state) + " failed with " + std::to_string(error));
    }
}

hca_qp_attr Qp::query() const
{
    hca_qp_attr attr{};
    hca_qp_caps queried{};
    hca_qp_query(handle, &attr, &queried);
    require(std::memcmp(&queried, &caps, sizeof(caps)) == 0, "a query gave other caps than were granted");
    return attr;
}

struct hca_qp_report Qp::report() const
{
    struct hca_qp_report result {};
    hca_qp_report(handle, &result);
    return result;
}

u64 Qp::counter(hca_counter which) const
{
    return counters[which];
}

int Qp::try_post_chain(std::span<const Request> chain, size_t* accepted)
{
    std::vector<env_send_wr> links(chain.size());
    for (size_t i = 0; i < chain.size(); ++i)
        links[i] = {&chain[i], i + 1 < chain.size() ? &links[i + 1] : nullptr};

    const AtomicContext atomic;
    const env_send_wr untouched{};
    const env_send_wr* bad = &untouched;
    const int error = hca_qp_post_send(handle, links.data(), &bad);
    require((error == 0) == (bad == &untouched), "bad_wr is written on failure, and only then");
    if (accepted != nullptr)
        *accepted = error == 0 ? chain.size() : bad - links.data();
    return error;
}

void Qp::post(const Request& request)
{
    if (library != nullptr)
        library->post(request);
    else if (const int error = try_post(request))
        fail("operation " + std::to_string(request.work.operation) + " was refused with " + std::to_string(error));
}

int Qp::try_receive(const Sges& sges, u64 wr_id)
{
    const AtomicContext atomic;
    const env_recv_wr wr{.wr = {wr_id, sges.data(), static_cast<u32>(sges.size())}};
    const env_recv_wr untouched{};
    const env_recv_wr* bad = &untouched;
    const int error = hca_qp_post_recv(handle, &wr, &bad);
    require(bad == (error == 0 ? &untouched : &wr), "bad_wr is written on failure, and only then");
    return error;
}

void Qp::receive(const Sges& sges, u64 wr_id)
{
    if (library != nullptr) {
        library->receive(sges, wr_id);
        wake();
    } else if (const int error = try_receive(sges, wr_id)) {
        fail("a receive was refused with " + std::to_string(error));
    }
}

void Qp::doorbell()
{
    env_qp_doorbell(this);
}

Packet Qp::forge(u8 opcode, int psn_offset) const
{
    const bool response = opcode >= kReadResponseFirst && opcode <= kAtomicAcknowledge;
    Packet packet = from_peer_;
    packet.opcode = opcode;
    packet.ack_request = !response && opcode < kUc;
    packet.psn = ((response ? first_psn : peer_first_psn_) + psn_offset) & kPsnMask;
    return packet;
}

int Qp::release()
{
    host.forget(*this);
    hca_qp_destroy(handle);
    handle = nullptr;
    cancel_run();
    inbox.clear();
    return 0;
}

}  // namespace sim
