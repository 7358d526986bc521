// SPDX-License-Identifier: GPL-2.0
// The port of a QP that has one peer: its address and path MTU, how a message is cut into packets, and RoCEv2's
// congestion management. Packets are ECN-capable, a marked one draws a congestion notification packet, and a CNP slows
// its sender.
#pragma once

#include "core/roce/path/pacer.h"
#include "core/roce/path/path.h"
#include "core/roce/port/incoming.h"

namespace softhca::roce {

enum class AckRequest : bool { kNo, kYes };

class Connection : public Port {
public:
    // `service` is the top three bits of its opcodes. Only RC has a `path`.
    Connection(const QpParts& qp, bool batching, u8 service, Path* path)
        : Port(qp, batching), qp_(qp.state), sends_(qp.sends), memory_(qp.memory), timers_(qp.timers),
          monitor_(qp.monitor), path_(path), pacer_(qp.timers), service_(service), xrc_(qp.state.type().xrc())
    {
    }

    // Follows the QP's attributes.
    void modified();

    u32 mtu() const { return mtu_; }
    // An empty message still takes a packet.
    u32 packets_for(u32 bytes) const { return bytes == 0 ? 1 : ((bytes - 1) >> std::countr_zero(mtu_)) + 1; }
    bool xrc() const { return xrc_; }
    Packet packet(u8 opcode, Psn psn) const
    {
        return {.opcode = opcode, .qpn = peer_qpn_, .psn = psn.on_wire(), .xrc = xrc_ && opcode < kUnreliable};
    }

    // Like Incoming::next(), but acts on marks and CNPs, and passes over the latter.
    bool next(Incoming& packets)
    {
        while (packets.next()) {
            if (packets.marked()) [[unlikely]]
                note_mark(packets.packet());
            if (packets.packet().info().role != Role::kCongestion) [[likely]]
                return true;
            receive_cnp();
        }
        return false;
    }

    // Addresses the run's packets to the peer, and sends the CNP that is owed.
    void begin_transmitting();
    // For packets that no window limits.
    Pacer& pacer() { return pacer_; }

    // Sends the packet of a SEND or a WRITE that has this PSN. An unreadable buffer marks the request as failed.
    [[nodiscard]] bool send_part(SendEntry& entry, Psn psn, AckRequest ack_request);

private:
    void note_mark(const Packet& packet);
    void receive_cnp();

    const QpState& qp_;
    const Sends& sends_;
    MemoryAccess& memory_;
    const Timers& timers_;
    const Monitor& monitor_;
    Path* const path_;
    Pacer pacer_;

    hca_av av_{};  // The attribute, as packets carry it.
    u32 mtu_ = 0;
    u32 peer_qpn_ = 0;
    u16 source_port_ = 0;
    const u8 service_;
    const bool xrc_;
    bool cnp_owed_ = false;
    Instant next_cnp_at_;
};

}  // namespace softhca::roce
