// SPDX-License-Identifier: GPL-2.0
// Serves the peer's TID READs and WRITEs, and refuses those that it must.
#pragma once

#include "core/roce/tid/data_receiver.h"
#include "core/roce/tid/data_sender.h"
#include "core/roce/tid/rule_view.h"

namespace softhca::roce::tid {

class Target : Immovable {
public:
    explicit Target(const TidRdma::Parts& parts)
        : parts_(parts), qp_(parts.qp.state), memory_(parts.qp.memory), monitor_(parts.qp.monitor),
          connection_(parts.connection), validator_(parts.validator)
    {
    }

    void receive(const Message& message);
    void transmit();
    u32 packets_in_flight() const { return reads_ ? reads_->packets_in_flight() : 0; }

private:
    void receive_for_writes(const Message& message);
    void receive_for_reads(const Message& message);
    void open(Stream& stream, const Message& message);
    void put_off(const Stream& stream, const Verdict& verdict);
    void send_rnr_nak(const Stream& stream);
    void report_on_reads(u8 syndrome);
    void refuse_read(const Verdict& verdict);

    const TidRdma::Parts& parts_;
    const QpState& qp_;
    const MemoryAccess& memory_;
    const Monitor& monitor_;
    Connection& connection_;
    const Validator& validator_;

    Owned<DataReceiver> writes_;
    Owned<DataSender> reads_;
    RuleView rules_;
    const Stream* rnr_nak_owed_ = nullptr;
    bool reads_reported_ = false;  // Since the initiator's last packet.
};

}  // namespace softhca::roce::tid
