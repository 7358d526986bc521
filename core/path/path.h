// SPDX-License-Identifier: GPL-2.0
// One RC QP's view of the path to its peer: the round trip, how far packets are reordered, and its part of the peer's
// congestion window. Ordinary RC and TID RDMA share it.
#pragma once

#include "core/base/counters.h"
#include "core/path/peer.h"

namespace softhca {

class Path : Immovable {
public:
    explicit Path(env_qp* owner) : loan_(owner) {}
    ~Path() { withdraw(); }

    // From RTR until RESET.
    void attach(PeerRef peer);
    bool attached() const { return bool{peer_}; }
    Peer& peer() const { return *peer_; }
    // Gives back all that the QP has borrowed.
    void withdraw();

    // ---- Sending. Each run calls recount(), borrows and spends, and ends with settle() ----

    void recount(u32 in_flight)
    {
        in_flight_ = in_flight;
        refused_ = false;
    }

    // How many packets may go now, for a sender that has `in_flight` of its own. It borrows while there is credit for
    // one more, so that the sender knows when a packet is the last before a pause.
    u32 allowance(Instant now, u32 in_flight, u32 wanted)
    {
        if (credit_ < min(wanted, 2) && !refused_)
            borrow(now, in_flight, wanted);
        return credit_;
    }

    // A READ may take more than the credit. That is made up before anything else is lent.
    void spend(u32 packets)
    {
        credit_ -= min(credit_, packets);
        in_flight_ += packets;
    }

    // Whether the run was cut short, so that the next will want the credit that is left.
    enum class Continuing : bool { kNo, kYes };
    // Returns whether the QP's turn has just come, so that it should run again.
    [[nodiscard]] bool settle(Instant now, u32 in_flight, Continuing continuing, Counters counters);
    Instant deadline() const;

    // ---- What the QP learns ----

    // The peer has answered, with news of so many packets.
    void delivered(Instant now, u32 packets)
    {
        news_.delivered += packets;
        quiet_since_ = now;
        stalled_ = false;
        answered_ = true;
    }

    void sample(Nanoseconds rtt);
    // Until the peer answers, the QP sends one packet for each retry or long silence, and takes none of the window.
    void stall(Instant now, Counters counters);

    // Whether the QP's packets seem to wait in a long queue on the way. They do if the peer has answered other QPs
    // within `period`, and has yet to reach what those sent after this one fell silent.
    bool is_queued(Instant now, Nanoseconds period) const;

    // These return whether the window shrank.
    bool lost(Instant now, Losses losses, Counters counters);
    bool back_off(Instant now, Congestion sign, Counters counters);

    void expect_reordering() { least_reordering_ = 1; }
    // A packet that was taken for lost was only late, so the tolerance doubles. Real losses bring it down again.
    void resent_needlessly(Instant now);

    // The congestion window in packets, as last seen.
    u32 cwnd() const { return cwnd_; }
    bool congested(Instant now) const { return now < congested_until_; }
    bool answered() const { return answered_; }
    bool stalled() const { return stalled_; }
    bool in_use() const { return owed_ != 0; }
    bool waiting() const { return outstanding_; }
    // Whether this run has asked for some of the window in vain.
    bool refused() const { return refused_ && !stalled_; }
    Nanoseconds rtt() const { return smoothed_rtt_; }
    // How long a packet may trail one that was sent after it before it counts as lost.
    Nanoseconds reordering_tolerance() const;
    // How long a sender on a lossy path hears nothing before it asks for news.
    Nanoseconds probe_delay() const;

private:
    void borrow(Instant now, u32 in_flight, u32 wanted);
    Terms trade(Instant now);

    PeerRef peer_;
    Loan loan_;
    Trade news_;
    u32 cwnd_ = 0;
    u32 in_flight_ = 0;
    u32 credit_ = 0;
    u32 owed_ = 0;              // What the peer's window has us down for.
    bool outstanding_ = false;  // We are waiting for a turn, or may have been given one.
    bool refused_ = false;      // In this run.
    bool stalled_ = false;
    bool answered_ = false;         // Ever.
    Instant quiet_since_ = kNever;  // While packets are in flight.
    Instant excused_until_;
    Instant congested_until_;

    Nanoseconds smoothed_rtt_ = 0;
    Nanoseconds least_rtt_ = 0;
    Instant doubled_at_;
    u8 reordering_ = 0;
    u8 least_reordering_ = 0;
    u8 losses_ = 0;
};

}  // namespace softhca
