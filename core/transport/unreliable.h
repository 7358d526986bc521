// SPDX-License-Identifier: GPL-2.0
// The UC and UD services. A request is done once it is sent, and what cannot be received is dropped.
#pragma once

#include "core/transport/inbound_message.h"

namespace softhca {

class Unreliable {
public:
    void start_receiving(Psn first) { expected_ = first; }
    void start_sending(Psn first) { next_ = first; }

    void transmit(Run& run);
    void receive_connected(Run& run, const Packet& packet);
    static void receive_datagram(Run& run, const Packet& packet, const TrainReader& reader);

    Psn next() const { return next_; }
    Psn expected() const { return expected_; }

private:
    bool send_connected(Run& run, SendEntry& entry);
    bool send_datagram(Run& run, SendEntry& entry);

    Psn next_;
    Psn expected_;
    InboundMessage message_;

    // Where the run's last datagram went.
    hca_av av_{};
    u32 ah_ = 0;
    u32 peer_qpn_ = 0;
};

}  // namespace softhca
