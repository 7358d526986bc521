// SPDX-License-Identifier: GPL-2.0
// The end of a stream that has the data: a WRITE's initiator or a READ's target. It resends only what was lost.
#pragma once

#include "core/tid/path_model.h"
#include "core/tid/stream.h"

namespace softhca::tid {

class DataSender : public Stream {
public:
    DataSender(const Endpoint& qp, u64 nonce, u8 flags) : Stream(nonce, flags), path_(qp.mtu()) {}

    // The message is a report of this generation. Returns whether it showed any progress.
    bool learn(Run& run, const Message& message);
    // False if the peer claims to have what was never sent.
    bool retire_before(u32 number);
    void grant_before(u32 number);
    // Grants end, and all that is in flight counts as lost.
    void restart(Run& run, u16 generation);
    // The peer is still there, so probes are worth sending again.
    void resume_probing(Nanoseconds now);

    void transmit(Run& run);
    Nanoseconds deadline() const { return min(probe_.at(), verdict_due_.at()); }
    bool has_sent_all_of(u32 number) const { return progress(number).sent == (*this)[number].packets; }
    u32 packets_in_flight() const { return in_flight_; }
    u32 window() const { return path_.window(); }

private:
    // A stamp is the time of sending, made unique. Only its low 32 bits travel or are kept per packet.
    using Stamp = u64;

    struct Progress {
        u32 sent;  // How many packets have gone at least once.
        PacketSet flying;
        PacketSet lost;
        std::array<u32, wire::kMostSegmentPackets> stamps;
    };

    Progress& progress(u32 number) { return progress_[number % wire::kSlots]; }
    const Progress& progress(u32 number) const { return progress_[number % wire::kSlots]; }
    Stamp widen(u32 stamp) const { return last_stamp_ - static_cast<u32>(last_stamp_ - stamp); }
    u32 next_stamp(Nanoseconds now);

    void note_echo(Nanoseconds now, const wire::Report& report);
    void find_losses(Run& run);
    bool send_segment(Run& run, u32 number);
    bool send_packet(Run& run, u32 number, u32 index, bool ack_request);
    void send_probe(Run& run);

    PathModel path_;
    u32 furthest_granted_ = granted_;
    u32 in_flight_ = 0;
    u32 since_ack_request_ = 0;
    Stamp last_stamp_ = 0;
    Stamp echo_ = 0;  // The latest that is known to have arrived.
    Nanoseconds echo_heard_at_ = 0;
    u8 duplicates_ = 0;
    u8 probes_ = 0;
    Deadline probe_;
    Deadline verdict_due_;  // On packets that others have overtaken.
    std::array<Progress, wire::kSlots> progress_{};
};

}  // namespace softhca::tid
