// SPDX-License-Identifier: GPL-2.0
// Finds out whether a QP's peer has our extensions, without touching the peer's QP. Each direction is agreed on its
// own.
#pragma once

#include "core/roce/port/connection.h"
#include "uapi/negotiation_wire.h"
#include "uapi/selective_wire.h"

namespace softhca::roce {

class Negotiation : Immovable {
public:
    // A device with no extensions is not `enabled`, and acts as a foreign one does.
    Negotiation(const QpParts& qp, Connection& connection, bool enabled)
        : qp_(qp.state), timers_(qp.timers), monitor_(qp.monitor), connection_(connection), enabled_(enabled),
          again_(qp.timers)
    {
    }

    // The QP that a datagram to QP1 is about, or kGsiQpn if it is not ours.
    static u32 steer(ArrivalBytes& arrival, u32 offset, u32 bytes);

    // Makes our offer, unless that has been done.
    void begin();
    void receive(const Packet& packet);
    void transmit()
    {
        if (answer_owed_ || refusal_owed_ || again_.running()) [[unlikely]]
            send_owed();
    }
    // There is a use for an agreement. A peer that was silent may just not have been ready.
    void revive();

    // The nonce under which we may use a feature as a requester, or the peer may.
    std::optional<u64> own(negotiation::Feature feature) const
    {
        return (own_features_ & feature) != 0 ? std::optional{nonce_} : std::nullopt;
    }
    std::optional<u64> peers(negotiation::Feature feature) const
    {
        return (peers_features_ & feature) != 0 ? peer_nonce_ : std::nullopt;
    }
    // Selective repeat's packets carry the nonce's low half.
    std::optional<u32> own_selective() const { return own(negotiation::kSelectiveRepeat); }
    std::optional<u32> peers_selective() const { return peers(negotiation::kSelectiveRepeat); }
    // A SACK with our nonce proves that the peer accepted our offer, even if its answer was lost.
    bool accepts_sack(u32 nonce);

    // The packet belongs to an agreement that we do not have, most likely because this QP has been reset since.
    void refuse(const Packet& packet);
    // The peer has lost the agreement under which we initiate, or the one under which it does.
    void end_own();
    void end_peers();

    const char* describe() const;

private:
    enum class State : u8 { kNotBegun, kAsking, kUnanswered, kRefused, kAgreed };

    void on_offer(const negotiation::Offer& offer);
    void on_answer(const negotiation::Offer& answer);
    negotiation::Offer make_offer(u8 method, u64 nonce) const;
    bool send(const negotiation::Offer& offer);
    void send_owed();
    void ask();

    const QpState& qp_;
    const Timers& timers_;
    const Monitor& monitor_;
    Connection& connection_;
    const bool enabled_;

    Timer again_;
    State state_ = State::kNotBegun;
    u8 tries_ = 0;
    u16 own_features_ = 0;
    u64 nonce_ = 0;
    Instant asked_at_;

    std::optional<u64> peer_nonce_;
    std::optional<u64> answer_owed_;  // To the offer with this nonce.
    bool accepts_ = false;
    u16 peers_features_ = 0;
    std::optional<selective::Refusal> refusal_owed_;
};

}  // namespace softhca::roce
