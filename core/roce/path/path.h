// SPDX-License-Identifier: GPL-2.0
// One RC QP's view of the path to its peer: the round trip, how far packets are reordered, whether a silence means
// loss, and the QP's share of the congestion window. Ordinary RC and TID RDMA use the same one.
#pragma once

#include "core/qp/transport.h"
#include "core/roce/path/peer.h"

namespace softhca::roce {

class Path;

// Times a wait for the peer. All such waits go by one rule: silence is not loss while packets wait in a queue. An
// adapter starts its timer when a packet reaches the wire. We can only see whether any has been queued, so the timer
// starts again then. A netdev that never sends must still end in an error, so that has a limit.
class SilenceTimer {
public:
    SilenceTimer(Timers& timers, Path& path) : timer_(timers), path_(path) {}

    // `delay` is how long it will be until anything is sent.
    void start(Nanoseconds length, Nanoseconds delay = 0)
    {
        began_ = timer_.now() + delay;
        length_ = length;
        timer_.set(began_ + length);
    }
    void stop() { timer_.stop(); }
    // There has been progress, so the limit counts from here.
    void renew() { restarts_ = 0; }

    bool running() const { return timer_.running(); }
    bool is_due() const { return timer_.is_due(); }
    // True once, when the time has run out for packets that were not waiting in a queue.
    [[nodiscard]] bool expire() { return timer_.is_due() && expire_or_restart(); }

private:
    bool expire_or_restart();

    Timer timer_;
    Path& path_;
    Instant began_;
    Nanoseconds length_ = 0;
    u8 restarts_ = 0;
};

class Path : Immovable {
public:
    explicit Path(const QpParts& qp)
        : owner_(qp.state.owner()), timers_(qp.timers), budget_(qp.budget), monitor_(qp.monitor), share_(owner_),
          silence_(timers_, *this)
    {
    }
    ~Path() { release(); }

    // From RTR on.
    void attach(PeerRef peer);
    bool leads_to(const Peer& peer) const { return peer_ && peer_->has_addresses_of(peer); }
    Peer& peer() const { return *peer_; }
    // Gives back the QP's share of the window.
    void release();

    // ---- Sending. Each run calls begin_run(), asks for an allowance and spends it, and calls end_run() ----

    void begin_run(u32 in_flight)
    {
        in_flight_ = in_flight;
        refused_ = false;
    }

    // How many packets may go now, for a sender that has `in_flight` of its own. It asks for more while one is still
    // allowed, so that the sender knows when a packet is the last before a pause.
    u32 allowance(u32 in_flight, u32 wanted)
    {
        if (allowance_ < min(wanted, 2) && !refused_)
            ask(in_flight, wanted);
        return allowance_;
    }

    // A READ may take more than the allowance. That is made up before any more is granted.
    void spend(u32 packets)
    {
        allowance_ -= min(allowance_, packets);
        in_flight_ += packets;
    }

    void end_run(u32 in_flight);

    // ---- What the QP learns ----

    // The peer has answered, with news of so many packets.
    void delivered(u32 packets)
    {
        usage_.delivered += packets;
        quiet_since_ = timers_.now();
        silence_.stop();
        silence_.renew();
        stalled_ = false;
        answered_ = true;
    }

    void sample(Nanoseconds rtt) { usage_.rtt = max<Nanoseconds>(rtt, 1); }
    // Until the peer answers, the QP sends one packet for each retry or long silence, and takes none of the window.
    void stall();

    // These return whether the window shrank.
    bool lost(Losses losses);
    bool back_off(Congestion sign);

    void expect_reordering() { least_reordering_ = 1; }
    // A packet that was taken for lost was only late, so the tolerance doubles. Real losses bring it down again.
    void resent_needlessly();

    // Data is waiting for a window or a page, here or at the peer. See SilenceTimer.
    void note_queued() { queued_at_ = timers_.now(); }

    // ---- What is known ----

    // In packets.
    u32 cwnd() const { return state_.cwnd; }
    Nanoseconds rtt() const { return state_.smoothed_rtt; }
    bool congested() const { return timers_.now() < state_.congested_until; }
    // Whether the QP has ever heard from its peer.
    bool answered() const { return answered_; }
    bool stalled() const { return stalled_; }
    bool in_use() const { return reported_ != 0; }
    bool waiting() const { return grant_pending_; }
    // Whether this run has asked for some of the window in vain.
    bool refused() const { return refused_ && !stalled_; }
    // How long a packet may trail one that was sent after it before it counts as lost.
    Nanoseconds reordering_tolerance() const;
    // How long a sender on a lossy path hears nothing before it asks for news.
    Nanoseconds probe_delay() const;

private:
    friend class SilenceTimer;

    bool was_queued(Instant sent_by, Instant since);
    void ask(u32 in_flight, u32 wanted);
    Grant update();
    void start_silence();
    bool count_shrinking(bool shrank) const;

    env_qp* const owner_;
    Timers& timers_;
    Budget& budget_;
    const Monitor& monitor_;

    PeerRef peer_;
    Share share_;
    Usage usage_;  // Since the last update.
    PathState state_;
    u32 in_flight_ = 0;
    u32 allowance_ = 0;
    u32 reported_ = 0;  // The sum of those two, as the peer's window has it.
    bool grant_pending_ = false;
    bool refused_ = false;  // In this run.
    bool stalled_ = false;
    bool answered_ = false;

    Instant quiet_since_ = kNever;  // While packets are in flight.
    Instant queued_at_;
    SilenceTimer silence_;

    // The tolerance is counted in doublings.
    Instant doubled_at_;
    u8 reordering_ = 0;
    u8 least_reordering_ = 0;
    u8 losses_ = 0;
};

}  // namespace softhca::roce
