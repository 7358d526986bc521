// SPDX-License-Identifier: GPL-2.0
// The end of a stream that has the data: a WRITE's initiator or a READ's target. It resends only what was lost.
#pragma once

#include "core/roce/path/loss_detector.h"
#include "core/roce/tid/stream.h"

namespace softhca::roce::tid {

class DataSender : public Stream {
public:
    DataSender(const TidRdma::Parts& parts, u64 nonce, u8 flags)
        : Stream(parts.connection, nonce, flags), timers_(parts.qp.timers), budget_(parts.qp.budget),
          monitor_(parts.qp.monitor), path_(parts.path), detector_(parts.qp.timers, budget_, path_),
          loss_check_(parts.qp.timers)
    {
        // The receiver does not report a late packet at once.
        path_.expect_reordering();
    }

    // The message is a report of this generation. Returns whether it showed any progress.
    bool learn(const Message& message);
    // False if the peer claims to have what was never sent.
    bool retire_before(SegmentNumber number);
    void grant_before(SegmentNumber number);
    // Grants end, and all that is in flight counts as lost.
    void restart(u16 generation);
    // The peer is still there, so probes are worth sending again.
    void resume_probing() { detector_.start_probing(path_.probe_delay()); }

    void transmit();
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

    void find_losses();
    bool send_segment(SegmentNumber number);
    bool send_packet(SegmentNumber number, u32 index, AckRequest ack_request);
    void send_probe();

    const Timers& timers_;
    Budget& budget_;
    const Monitor& monitor_;
    Path& path_;
    SegmentNumber furthest_granted_ = granted_;
    u32 in_flight_ = 0;
    u32 since_ack_request_ = 0;
    LossDetector detector_;
    Timer loss_check_;  // When a packet that others have overtaken will count as lost.
    std::array<Progress, wire::kSlots> progress_{};
};

}  // namespace softhca::roce::tid
