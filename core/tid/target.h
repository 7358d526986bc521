// SPDX-License-Identifier: GPL-2.0
// Serves the peer's TID READs and WRITEs, and refuses those that it must.
#pragma once

#include "core/tid/data_receiver.h"
#include "core/tid/data_sender.h"
#include "core/tid/negotiation.h"
#include "core/tid/rule_view.h"

namespace softhca::tid {

class Target : Immovable {
public:
    explicit Target(Negotiation& negotiation) : negotiation_(negotiation) {}

    void receive(Run& run, const Message& message);
    // Until it is, it has nothing to transmit, and no deadline.
    bool in_use() const { return writes_ || reads_; }
    void transmit(Run& run);
    Instant deadline() const;
    u32 packets_in_flight() const { return reads_ ? reads_->packets_in_flight() : 0; }
    void stop();

private:
    void receive_for_writes(Run& run, const Message& message);
    void receive_for_reads(Run& run, const Message& message);
    void open(Run& run, Stream& stream, const Message& message);
    void put_off(Run& run, const Stream& stream, const Verdict& verdict);
    void send_rnr_nak(Run& run, const Stream& stream);
    void report_on_reads(Run& run, u8 syndrome);
    void refuse_read(Run& run, const Verdict& verdict);

    Negotiation& negotiation_;
    Owned<DataReceiver> writes_;
    Owned<DataSender> reads_;
    RuleView rules_;
    const Stream* rnr_nak_owed_ = nullptr;
    bool reads_reported_ = false;  // Since the initiator's last packet.
};

}  // namespace softhca::tid
