// SPDX-License-Identifier: GPL-2.0
// What all of a device's RC QPs to one address share: one congestion window, TID's flows, and an allowance of memory.
// QPs to other addresses share none of it, so a slow or dead peer holds up only its own.
#pragma once

#include "core/base/owned.h"
#include "core/roce/path/flow_pool.h"
#include "core/roce/path/swift.h"

namespace softhca::roce {

// What a device may spend on packets that came early.
constexpr u32 kMostHeldBytes = 64U << 20;

// A QP's part of the window, which only its peer touches.
class Share : public Waiter {
public:
    using Waiter::Waiter;

private:
    friend class Peer;

    u32 packets_ = 0;        // Those that the QP had in flight, or might send, when it last reported.
    u32 wanted_ = 0;         // While it waits.
    u32 granted_ = 0;        // Set aside for it since.
    bool answered_ = false;  // Whether the QP has ever heard from its peer.
};

// What a QP tells its peer's window, and asks of it.
struct Usage {
    u32 kept = 0;
    u32 wanted = 0;
    bool declines_grant = false;
    bool answered = false;
    u32 delivered = 0;
    Nanoseconds rtt = 0;  // Zero if there is no new sample.
};

// The window and the round trip, as a QP last saw them.
struct PathState {
    u32 cwnd = 0;
    Nanoseconds smoothed_rtt = 0, base_rtt = 0;
    Instant congested_until;
};

struct Grant {
    u32 packets;  // Beyond those that were kept.
    // Part of the window was set aside for this QP during this call. Nobody will wake it, so it must run again.
    bool set_aside;
    bool pending;  // The QP is waiting for its turn, or that has come.
    PathState path;
};

class PeerTable;

class Peer : public Allocated {
public:
    // Traffic classes may have queues of their own, and a window counts packets of one size.
    struct Key {
        std::array<u64, 4> addresses;
        u64 network;
        u32 vrf;
        u16 mtu;
        u8 traffic_class;

        bool operator==(const Key&) const = default;
    };

    Peer(PeerTable& table, const Key& key);

    bool has_addresses_of(const Peer& other) const
    {
        return key_.addresses == other.key_.addresses && key_.network == other.key_.network &&
               key_.vrf == other.key_.vrf;
    }

    // QPs that want more than is free wait their turn, and are woken when it has come.
    Grant update(Share& share, Instant now, const Usage& usage);
    void release(Share& share);
    // Likewise, for a QP that has heard nothing since `since`. Returns whether the window shrank.
    bool release_after_silence(Share& share, Instant now, Instant since);

    // Whether answers have come after `recently`, but none yet to a timed packet that was sent after `sent_at`.
    bool is_behind(Instant sent_at, Instant recently);

    bool lost(Instant now, Losses losses);
    bool back_off(Instant now, Congestion sign);

    // For packets that came early. A peer gets no more than the device has left, so others always find some.
    [[nodiscard]] bool charge_held(u32 bytes);
    void uncharge_held(u32 bytes);

    FlowPool& flows() { return flows_; }

private:
    friend class PeerTable;
    friend class PeerRef;

    // What one kind of QP has of the window, and those of that kind that wait.
    struct Account {
        u32 used = 0;
        WaitList<Share> line;
    };

    Account& account_of(const Share& share) { return share.answered_ ? answered_ : unanswered_; }
    void give_back(Share& share);
    u32 quantum() const;
    u32 spare() const { return swift_.cwnd() - min(swift_.cwnd(), answered_.used + unanswered_.used); }
    void ask(Share& share, u32 wanted);
    void grant(Share& share, u32 packets);
    void serve(const Share& asking);

    FlowPool flows_;
    PeerTable& table_;
    const Key key_;
    Peer* next_ = nullptr;  // This and `users_` are under the table's lock.
    u32 users_ = 0;
    std::atomic<u32> held_bytes_ = 0;

    SpinLock lock_{ENV_LOCK_TABLE};
    Swift swift_;
    // A QP that has never been answered may be connected to nothing. It would keep its share until it times
    // out, so the others take no notice of that.
    Account answered_, unanswered_;
    u32 overdrafts_ = 0;  // Since a waiting QP was last served.
    Instant heard_at_;
    Instant answered_at_;
    Instant answered_up_to_;  // When the latest timed packet that has been answered was sent.
};

// Keeps a peer in its table.
class PeerRef {
public:
    PeerRef() = default;
    explicit PeerRef(Peer& peer) : peer_(&peer) {}
    PeerRef(PeerRef&& other) noexcept : peer_(std::exchange(other.peer_, nullptr)) {}
    ~PeerRef();

    PeerRef& operator=(PeerRef other) noexcept
    {
        std::swap(peer_, other.peer_);
        return *this;
    }

    explicit operator bool() const { return peer_ != nullptr; }
    Peer& operator*() const { return *peer_; }
    Peer* operator->() const { return peer_; }

private:
    Peer* peer_ = nullptr;
};

class PeerTable : Immovable {
public:
    // Zero picks the default.
    explicit PeerTable(u32 flows_of_peer) : flows_of_peer_(flows_of_peer != 0 ? flows_of_peer : kDefaultFlows) {}

    // Adds the peer if it is new. It may sleep.
    Result<PeerRef> find(const hca_av& av, u32 mtu);

    u32 flows_in_use() const { return flows_in_use_; }
    u32 held_bytes() const { return held_bytes_; }

private:
    friend class Peer;
    friend class PeerRef;
    static constexpr u32 kDefaultFlows = 64;

    Peer** link_to(const Peer::Key& key);
    void put(Peer& peer);

    const u32 flows_of_peer_;
    std::atomic<u32> flows_in_use_ = 0;
    std::atomic<u32> held_bytes_ = 0;
    SpinLock lock_{ENV_LOCK_TABLE};
    std::array<Peer*, 256> chains_{};
};

}  // namespace softhca::roce
