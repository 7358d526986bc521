// SPDX-License-Identifier: GPL-2.0
// How each of a device's QPs has been set up. The QP at the other end reads that here, since a run cannot take a second
// gate.
#pragma once

#include <optional>

#include "core/base/directory.h"
#include "core/base/lock.h"
#include "core/limits.h"

namespace softhca::strict {

// One end of a connection, as its owner's last modify left it. The PSNs are the first ones.
struct End {
    using Gid = std::array<u64, 2>;

    static End of(u32 qpn, hca_qp_state state, const hca_qp_attr& attr);

    bool is_connected() const { return state >= HCA_RTR && state != HCA_ERR && dest_qp_num != 0; }
    bool aims_at(const End& other) const
    {
        return is_connected() && dest_qp_num == other.qpn && destination == other.source;
    }

    Gid source, destination;
    u32 qpn, dest_qp_num, rq_psn, sq_psn, access;
    u16 path_mtu;
    u8 state, rnr_retry, max_rd_atomic, max_dest_rd_atomic;
};

// A QP's place in the table.
class Listing : Immovable {
public:
    Listing(env_qp* owner, u32 qpn) : owner_(owner), end_{.qpn = qpn} {}

    // These two are for the QP itself, inside its gate.
    const End& end() const { return end_; }
    // How many messages that need a receive the peer has announced on this connection.
    u64 announced() const { return announced_.load(std::memory_order_acquire); }

private:
    friend class Ends;

    env_qp* const owner_;
    End end_;
    bool listed_ = false;
    std::atomic<u64> announced_ = 0;
};

// Any context but for add(), which may sleep.
class Ends : Immovable {
public:
    Errno add(Listing& listing);
    void update(Listing& listing, const End& end);
    void remove(Listing& listing);

    std::optional<End> find(u32 qpn);
    // One of the newer QPs that aims at `end`.
    std::optional<End> find_aiming_at(const End& end);
    // No QP of the device has ever had a number above this.
    u32 highest() const { return highest_.load(std::memory_order_relaxed); }
    // Tells the QP that is connected with `from` how many messages that has been given for it, and wakes it.
    void announce(const End& from, u64 messages);

private:
    Listing* listing_of(u32 qpn) const { return qpn < kQpnEnd ? listings_.find(qpn) : nullptr; }

    SpinLock lock_{ENV_LOCK_TABLE};
    Directory<Listing, kQpnEnd> listings_;
    std::atomic<u32> highest_ = 0;
};

}  // namespace softhca::strict
