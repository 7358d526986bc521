// SPDX-License-Identifier: GPL-2.0
// Serves the peer's TID READs and WRITEs, and refuses those that it must.
#pragma once

#include "core/tid/data_receiver.h"
#include "core/tid/data_sender.h"
#include "core/tid/negotiation.h"

namespace softhca::tid {

class Target : Immovable {
public:
    explicit Target(const Negotiation& negotiation) : negotiation_(negotiation) {}

    // `in_sequence` says that the packet's PSN is the one that the responder expects, between two messages.
    void receive(Run& run, const Message& message, bool in_sequence);
    void transmit(Run& run);
    Nanoseconds deadline() const;
    void stop();

private:
    void receive_for_writes(Run& run, const Message& message, bool in_sequence);
    void receive_for_reads(Run& run, const Message& message, bool in_sequence);
    void refuse_read(Run& run, const Verdict& verdict);

    const Negotiation& negotiation_;
    Owned<DataReceiver> writes_;
    Owned<DataSender> reads_;
    bool read_refusal_sent_ = false;
};

}  // namespace softhca::tid
