// SPDX-License-Identifier: GPL-2.0
// Turns a QP's large READs and WRITEs into segments, asks the peer for them, and completes them or gives up.
#pragma once

#include "core/tid/data_receiver.h"
#include "core/tid/data_sender.h"
#include "core/tid/negotiation.h"

namespace softhca::tid {

// READs and WRITEs are never under way together, which keeps them in order.
class Initiator : Immovable {
public:
    explicit Initiator(Negotiation& negotiation) : negotiation_(negotiation) {}

    bool suits(Run& run, const SendEntry& entry)
    {
        return entry.request.length >= kLeastBytes && entry.request.prefix == 0 && !run.ep.traits.xrc() &&
               prepare(run, entry);
    }
    // Starts the next waiting request, which suits, unless it must wait. `psn` is the next for an ordinary request.
    bool start(Run& run, Psn psn);
    bool busy() const { return active_ != nullptr; }
    // Whether the peer has said that it knows nothing of the requests under way, so that they should go by ordinary RC
    // instead.
    bool disowned() const { return disowned_; }
    // The peer has refused a packet that had this header.
    void refused(const wire::Header& header);
    void stop();

    void receive(Run& run, const Message& message);
    // Until it is, it has nothing to transmit, and no deadline.
    bool in_use() const { return writes_ || reads_; }
    void transmit(Run& run);
    Instant deadline() const;
    u32 packets_in_flight() const { return writes_ ? writes_->packets_in_flight() : 0; }

    void report(struct hca_qp_report& report) const;

private:
    static constexpr u32 kLeastBytes = 256 * 1024;

    bool prepare(Run& run, const SendEntry& entry);
    bool reading() const { return active_ != nullptr && active_ == reads_.get(); }
    void cut(const Endpoint& ep);
    void send_requests(Run& run);

    void on_report(Run& run, const Message& message);
    void on_read_data(Run& run, const Message& message);
    void confirm(Run& run, u16 horizon);
    void progress(Run& run);
    void complete_retired(Run& run);

    void expire(Run& run);
    void resync(Run& run, const char* cause);
    void ask_again_later(Run& run);
    void on_put_off(Run& run, const Message& message);

    Negotiation& negotiation_;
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
    bool disowned_ = false;
    bool resync_owed_ = false;
    // Whether the target has reported in this generation. Until it has, no WRITE data goes, and a timeout does not
    // start another generation: a slow target would always be answering an old one.
    bool generation_heard_ = true;
    bool peer_starved_ = false;
    u8 repeats_ = 0;
    Deadline ask_again_;
};

}  // namespace softhca::tid
