// SPDX-License-Identifier: GPL-2.0
// What every part of one QP works on: its identity, attributes, state and queues. All of it belongs to the gate.
#pragma once

#include <optional>

#include "core/base/counters.h"
#include "core/endpoint/device.h"
#include "core/endpoint/failure.h"
#include "core/memory/page_fault.h"
#include "core/path/pacer.h"
#include "core/path/path.h"
#include "core/queue/receive_queue.h"
#include "core/queue/send_queue.h"
#include "core/wire/icrc.h"
#include "core/wire/packet.h"

namespace softhca {

// The fixed facts about one type of QP.
struct ServiceTraits {
    hca_qp_type type;
    u8 opcode_prefix;  // The BTH opcode's top three bits.
    Operations operations;
    u32 attributes;  // Those that a modify may set, of enum hca_qp_attr_bit.
    hca_qp_state state_after_send_error;

    bool connected() const { return opcode_prefix != kDatagram; }
    bool reliable() const { return opcode_prefix == kReliable; }
    bool xrc() const { return type >= HCA_QP_XRC_INITIATOR; }
};

// The retries that the oldest request has left, and its Local ACK Timeout. Ordinary RC and TID RDMA share them.
struct RetryBudget {
    // Any progress earns a full budget.
    void refill(const hca_qp_attr& attr)
    {
        retries = attr.retry_cnt;
        rnr_retries = attr.rnr_retry;
        excused_timeouts = 0;
        was_queued = false;
    }

    u8 retries = 0;
    u8 rnr_retries = 0;
    u8 excused_timeouts = 0;
    bool was_queued = false;  // Whether packets have waited in this host since the last timeout, or at it.
    Deadline timeout;
};

class Endpoint : Immovable {
public:
    struct Identity {
        const ServiceTraits& traits;
        PdNumber pd;
        u64 serial;
        SharedReceiveQueue* srq;
        u64 xrc_domain;
    };

    // The SRQ that an XRC target's peer named last.
    struct Xrc {
        u64 domain;
        XrcSrq* held = nullptr;
        u64 serial = 0;
        u32 number = 0;
    };

    Endpoint(Device& parent, const QpSpec& spec, const Identity& identity)
        : device(parent), owner(spec.owner), traits(identity.traits), qpn(spec.qpn), serial(identity.serial),
          signal_all(spec.signal_all), has_receive_queue(spec.has_receive_queue()), pd(identity.pd), cqs(spec.cqs),
          srq(identity.srq), xrc{identity.xrc_domain}, receive(identity.pd)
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
    void fail(const char* cause, std::optional<hca_event> event = {}, const Culprit& culprit = {})
    {
        if (failed())
            return;
        owed_event = event;
        log_failure(*this, cause, culprit);
        move_to(HCA_ERR, cause);
    }

    // A connected QP sends and takes the management datagrams that negotiate its extensions, in QP1's place.
    bool is_negotiation(const Packet& packet) const
    {
        return (packet.opcode & kServiceMask) == kDatagram && packet.qpn == kGsiQpn && traits.connected();
    }
    Accessor accessor() const { return {pd, serial}; }
    Subject subject() const { return {qpn, traits.type, cgroup}; }
    u32 mtu() const { return attr.path_mtu; }
    // An empty message still takes a packet.
    u32 packets_for(u32 bytes) const { return bytes == 0 ? 1 : ((bytes - 1) >> std::countr_zero(mtu())) + 1; }
    Packet packet_for_peer(u8 opcode, Psn psn) const
    {
        return {.opcode = opcode,
                .qpn = attr.dest_qp_num,
                .psn = psn.on_wire(),
                .xrc = traits.xrc() && opcode < kUnreliable};
    }

    // The Local ACK Timeout is 4.096 us * 2^timeout, and zero means none. Software cannot answer as soon as hardware
    // does, so short ones are stretched.
    Nanoseconds ack_timeout() const
    {
        return attr.timeout == 0 ? kForever : Nanoseconds{4096} << max<u8>(attr.timeout, kLeastTimeout);
    }

    // How long a request stays parked for a page. RC then sends an RNR NAK, well before a peer that is set up like this
    // QP times out. UC and UD drop it.
    Nanoseconds page_patience() const
    {
        return traits.reliable() ? min(ack_timeout() / 2, 32 * kMillisecond) : 500 * kMillisecond;
    }

    Device& device;
    env_qp* const owner;
    const ServiceTraits& traits;
    const u32 qpn;
    const u64 serial;
    const u64 cgroup = env_cgroup();  // Of the task that created it.
    const bool signal_all;
    const bool has_receive_queue;

    // Only an XRC target changes these.
    PdNumber pd;
    CqPair<CompletionQueue> cqs;
    SharedReceiveQueue* srq;
    Xrc xrc;

    Owned<WorkQueues> queues;
    hca_qp_caps caps{};
    hca_qp_attr attr{};
    hca_av av{};  // The attribute, as packets carry it.
    u16 source_port = 0;
    u16 next_ip_id = 0;
    IcrcSeeds outgoing_seeds, incoming_seeds;
    const char* failure = nullptr;
    KeyRefusal key_refusal;  // The latest.
    Paging paging{owner};
    bool resumes_arrival = false;  // The next was put back, and has been counted.
    std::optional<hca_event> owed_event;
    bool established = false;  // Whether that event has been raised.
    SendQueue sends;
    HeldReceive receive;
    RetryBudget budget;
    Path path{owner};
    Pacer pacer;
    bool cnp_owed = false;
    Instant next_cnp_at;
    u64* counters = nullptr;  // Its own, while somebody wants them.

private:
    static constexpr u8 kLeastTimeout = 10;  // 4.2 ms

    std::atomic<hca_qp_state> state_ = HCA_RESET;
};

// Holds a QP's gate for a verb.
class InGate : Immovable {
public:
    explicit InGate(const Endpoint& ep) : owner_(ep.owner) { env_gate_enter(owner_); }
    ~InGate() { env_gate_leave(owner_); }

private:
    env_qp* owner_;
};

}  // namespace softhca
