// SPDX-License-Identifier: GPL-2.0
// Serves the peer's TID READs and WRITEs, and refuses those that it must.
#pragma once

#include "core/tid/data_receiver.h"
#include "core/tid/data_sender.h"
#include "core/tid/negotiation.h"

namespace softhca::tid {

class Target : Immovable {
public:
    Target(const Negotiation& negotiation, FlowPool& flows) : negotiation_(negotiation), flows_(flows) {}

    void receive(Run& run, const Message& message);
    void transmit(Run& run);
    Instant deadline() const;
    void stop();

private:
    void receive_for_writes(Run& run, const Message& message);
    void receive_for_reads(Run& run, const Message& message);
    void refuse_read(Run& run, const Verdict& verdict);

    const Negotiation& negotiation_;
    FlowPool& flows_;
    Owned<DataReceiver> writes_;
    Owned<DataSender> reads_;
    bool read_refusal_sent_ = false;
};

}  // namespace softhca::tid
