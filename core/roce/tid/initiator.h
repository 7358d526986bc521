// SPDX-License-Identifier: GPL-2.0
// Turns a QP's large READs and WRITEs into segments, asks the peer for them, and completes them or gives up.
#pragma once

#include "core/roce/tid/data_receiver.h"
#include "core/roce/tid/data_sender.h"

namespace softhca::roce::tid {

// READs and WRITEs are never under way together, which keeps them in order.
class Initiator : Immovable {
public:
    explicit Initiator(const TidRdma::Parts& parts)
        : parts_(parts), qp_(parts.qp.state), sends_(parts.qp.sends), memory_(parts.qp.memory),
          monitor_(parts.qp.monitor), connection_(parts.connection), path_(parts.path), retries_(parts.retries),
          ask_again_(parts.qp.timers)
    {
    }

    // See TidRdma for these.
    TidRdma::Start start(const SendEntry& entry, std::optional<Psn> psn);
    bool busy() const { return active_ != nullptr; }
    bool refused(const wire::Header& header);
    void receive(const Message& message);
    void transmit();
    u32 packets_in_flight() const { return writes_ ? writes_->packets_in_flight() : 0; }
    void report(struct hca_qp_report& report) const;

private:
    Stream* stream_for(const SendEntry& entry);
    void rest();
    bool reading() const { return active_ != nullptr && active_ == reads_.get(); }
    void cut();
    void send_requests();

    void on_report(const Message& message);
    void on_read_data(const Message& message);
    void confirm(u16 horizon);
    void progress();
    void complete_retired();

    void expire();
    void resync(const char* cause);
    void ask_again_later();
    void on_put_off(const Message& message);

    const TidRdma::Parts& parts_;
    const QpState& qp_;
    Sends& sends_;
    MemoryAccess& memory_;
    const Monitor& monitor_;
    Connection& connection_;
    Path& path_;
    Retries& retries_;

    Owned<DataSender> writes_;
    Owned<DataReceiver> reads_;
    Stream* active_ = nullptr;

    // The request that is being cut, and how much of it has been.
    std::optional<u64> cutting_;
    u32 cut_bytes_ = 0;

    // Segments before these have been completed, requested, and heard of by the peer.
    SegmentNumber completed_;
    SegmentNumber asked_;
    SegmentNumber confirmed_;

    // Whether the target has answered since we were last idle. Until it has, no data has moved.
    bool answered_ = false;
    bool resync_owed_ = false;
    // Whether the target has reported in this generation. Until it has, no WRITE data goes, and a timeout does not
    // start another generation: a slow target would always be answering an old one.
    bool generation_heard_ = true;
    bool peer_starved_ = false;
    u8 repeats_ = 0;
    Timer ask_again_;
};

}  // namespace softhca::roce::tid
