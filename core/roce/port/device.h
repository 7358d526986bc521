// SPDX-License-Identifier: GPL-2.0
// What all the RoCE QPs of one device share.
#pragma once

#include <atomic>

#include "core/api.h"
#include "core/qp/address_table.h"
#include "core/queue/work_request.h"
#include "core/roce/path/peer.h"

namespace softhca::roce {

class Device : Immovable {
public:
    Device(const hca_device_config& config, Operations peer_operations, AddressTable& addresses)
        : config_(config), peer_operations_(peer_operations), addresses_(addresses), peers_(config.tid_flows)
    {
    }

    const hca_device_config& config() const { return config_; }
    // What a peer may ask of an RC QP.
    bool serves(u8 operation) const { return peer_operations_.has(operation); }

    // The port's active MTU.
    u32 mtu() const { return mtu_.load(std::memory_order_relaxed); }
    void set_mtu(u32 mtu) { mtu_.store(min(mtu, kMaxMtu), std::memory_order_relaxed); }

    AddressTable& addresses() { return addresses_; }
    PeerTable& peers() { return peers_; }

private:
    const hca_device_config config_;
    const Operations peer_operations_;
    AddressTable& addresses_;
    std::atomic<u32> mtu_ = 1024;
    PeerTable peers_;
};

}  // namespace softhca::roce
