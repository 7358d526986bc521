// SPDX-License-Identifier: GPL-2.0
// What every part of one QP works on: its identity, attributes, state and queues. All of it belongs to the gate.
#pragma once

#include <optional>

#include "core/base/tally.h"
#include "core/base/time.h"
#include "core/queue/receive_queue.h"
#include "core/queue/send_queue.h"
#include "core/transport/port.h"
#include "core/wire/packet.h"

namespace softhca {

class Endpoint : Immovable {
public:
    struct Identity {
        PdNumber pd;
        u64 serial;
        SharedReceiveQueue* srq;
    };

    Endpoint(Port& device_port, const QpSpec& spec, const Identity& identity)
        : port(device_port), owner(spec.owner), qpn(spec.qpn), type(spec.type), pd(identity.pd),
          serial(identity.serial), signal_all(spec.signal_all), send_cq(spec.send_cq), recv_cq(spec.recv_cq),
          receives(identity.srq, identity.pd)
    {
    }

    // Those who post read it from outside the gate.
    hca_qp_state state() const { return state_.load(std::memory_order_acquire); }
    bool failed() const { return state() == HCA_ERR; }

    void move_to(hca_qp_state next, const char* cause)
    {
        const hca_qp_state previous = state_.exchange(next, std::memory_order_release);
        if (previous == next)
            return;
        failure = next >= HCA_SQE ? cause : nullptr;
        env_trace_state(owner, previous, next, cause);
    }

    // Only the first cause counts. The event follows the flush.
    void fail(const char* cause, std::optional<hca_event> event = {})
    {
        if (failed())
            return;
        owed_event = event;
        move_to(HCA_ERR, cause);
    }

    bool is_datagram() const { return type == HCA_QP_UD || type == HCA_QP_GSI; }
    // TID's offers and answers are datagrams for QP1, which connected QPs send and take themselves.
    bool is_negotiation(const Packet& packet) const
    {
        return (packet.opcode & kServiceMask) == kDatagram && packet.qpn == kGsiQpn && !is_datagram();
    }
    Accessor accessor() const { return {pd, serial}; }
    u32 mtu() const { return attr.path_mtu; }
    // An empty message still takes a packet.
    u32 packets_for(u32 bytes) const { return bytes == 0 ? 1 : ((bytes - 1) >> std::countr_zero(mtu())) + 1; }
    Packet packet_for_peer(u8 opcode, Psn psn) const
    {
        return {.opcode = opcode, .qpn = attr.dest_qp_num, .psn = psn.on_wire()};
    }

    // Software cannot answer as soon as hardware does, so short timeouts are stretched. Zero means none.
    Nanoseconds ack_timeout() const
    {
        return attr.timeout == 0 ? kNever : Nanoseconds{4096} << max<u8>(attr.timeout, kLeastTimeout);
    }

    Port& port;
    env_qp* const owner;
    const u32 qpn;
    const hca_qp_type type;
    const PdNumber pd;
    const u64 serial;
    const bool signal_all;
    CompletionQueue& send_cq;
    CompletionQueue& recv_cq;

    Owned<WorkQueues> rings;
    Operations peer_operations;
    hca_qp_caps caps{};
    hca_qp_attr attr{};
    u16 source_port = 0;
    u16 next_ip_id = 0;
    const char* failure = nullptr;
    std::optional<hca_event> owed_event;
    SendQueue sends;
    ReceiveQueue receives;
    u64* counters = nullptr;  // Its own, while somebody wants them.

private:
    static constexpr u8 kLeastTimeout = 10;  // 4.2 ms

    std::atomic<hca_qp_state> state_ = HCA_RESET;
};

}  // namespace softhca
