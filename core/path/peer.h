// SPDX-License-Identifier: GPL-2.0
// What all of a device's RC QPs to one address share: one congestion window, TID's flows, and an allowance of memory.
// QPs to other addresses share none of it, so a slow or dead peer holds up only its own.
#pragma once

#include "core/base/owned.h"
#include "core/path/cwnd.h"
#include "core/path/flow_pool.h"

namespace softhca {

// What a device may spend on packets that came early.
constexpr u32 kMostHeldBytes = 64U << 20;

// A QP's part of the window. Its fields are under the peer's lock.
struct Loan : Waiter {
    using Waiter::Waiter;

    u32 packets = 0;        // Those that the QP had in flight, or might send, when it last traded.
    u32 wanted = 0;         // While it waits.
    u32 granted = 0;        // Set aside for it since.
    bool answered = false;  // Whether the QP has ever heard from its peer.
};

// What a QP tells its peer's window, and asks of it.
struct Trade {
    u32 kept = 0;
    u32 wanted = 0;
    bool waives_grant = false;
    bool answered = false;
    u32 delivered = 0;
    Nanoseconds rtt = 0;  // Zero if there is no new sample.
};

struct Terms {
    u32 lent;          // Beyond what was kept.
    bool has_grant;    // One that it has not asked for in this trade, and is not woken for.
    bool outstanding;  // The QP is waiting, or has a grant.
    Instant congested_until;
    u32 cwnd;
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
    Terms trade(Loan& loan, Instant now, const Trade& trade);
    // Ends the loan.
    void withdraw(Loan& loan);
    // A QP has heard nothing since `since`, and its loan ends. Returns whether the window shrank.
    bool write_off(Loan& loan, Instant now, Instant since);

    // Whether answers have come after `recently`, but as yet only to packets that were sent by `sent_at`.
    bool is_behind(Instant sent_at, Instant recently);

    bool lost(Instant now, Losses losses);
    bool back_off(Instant now, Congestion sign);

    // For packets that came early. A peer gets no more than the device has left, so others always find some.
    [[nodiscard]] bool charge_held(u32 bytes);
    void uncharge_held(u32 bytes);

    FlowPool flows;

private:
    friend class PeerTable;
    friend class PeerRef;

    // What one kind of QP has borrowed, and those of that kind that wait.
    struct Account {
        u32 lent = 0;
        WaitList<Loan> line;
    };

    Account& account_of(const Loan& loan) { return loan.answered ? answered_ : unanswered_; }
    void end_loan(Loan& loan);
    u32 quantum() const;
    u32 spare() const { return cwnd_.packets() - min(cwnd_.packets(), answered_.lent + unanswered_.lent); }
    void ask(Loan& loan, u32 wanted);
    void grant(Loan& loan, u32 packets);
    void serve(const Loan& trading);

    PeerTable& table_;
    const Key key_;
    Peer* next_ = nullptr;  // This and `users_` are under the table's lock.
    u32 users_ = 0;
    std::atomic<u32> held_bytes_ = 0;

    SpinLock lock_{ENV_LOCK_TABLE};
    Cwnd cwnd_;
    // A QP that has never been answered may be connected to nothing. It would keep what it has borrowed until it times
    // out, so the others take no notice of that.
    Account answered_, unanswered_;
    u32 overdrafts_ = 0;  // Since a waiting QP was last served.
    Instant heard_at_;
    Instant answered_at_;
    Instant answered_up_to_;  // When the latest packet that has been answered was sent.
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

}  // namespace softhca
