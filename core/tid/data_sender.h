// SPDX-License-Identifier: GPL-2.0
// The end of a stream that has the data: a WRITE's initiator or a READ's target. It resends only what was lost.
#pragma once

#include "core/endpoint/send_work.h"
#include "core/path/loss_detector.h"
#include "core/tid/stream.h"

namespace softhca::tid {

class DataSender : public Stream {
public:
    DataSender(Endpoint& ep, u64 nonce, u8 flags) : Stream(nonce, flags), path_(ep.path)
    {
        // The receiver does not report a late packet at once.
        path_.expect_reordering();
    }

    // The message is a report of this generation. Returns whether it showed any progress.
    bool learn(Run& run, const Message& message);
    // False if the peer claims to have what was never sent.
    bool retire_before(SegmentNumber number);
    void grant_before(SegmentNumber number);
    // Grants end, and all that is in flight counts as lost.
    void restart(Run& run, u16 generation);
    // The peer is still there, so probes are worth sending again.
    void resume_probing(Instant now);

    void transmit(Run& run);
    Instant deadline() const { return min(detector_.deadline(), loss_check_.at()); }
    bool has_sent_all_of(SegmentNumber number) const { return progress(number).sent == (*this)[number].packets; }
    u32 packets_in_flight() const { return detector_.gave_up() ? 0 : in_flight_; }

private:
    struct Progress {
        u32 sent;  // How many packets have gone at least once.
        PacketSet flying;
        PacketSet lost;
        std::array<u32, wire::kMostSegmentPackets> stamps;
    };

    Progress& progress(SegmentNumber number) { return progress_[number.slot()]; }
    const Progress& progress(SegmentNumber number) const { return progress_[number.slot()]; }

    void find_losses(Run& run);
    bool send_segment(Run& run, SegmentNumber number);
    bool send_packet(Run& run, SegmentNumber number, u32 index, AckRequest ack_request);
    void send_probe(Run& run);

    Path& path_;
    SegmentNumber furthest_granted_ = granted_;
    u32 in_flight_ = 0;
    u32 since_ack_request_ = 0;
    LossDetector detector_;
    Deadline loss_check_;  // When a packet that others have overtaken will count as lost.
    std::array<Progress, wire::kSlots> progress_{};
};

}  // namespace softhca::tid
