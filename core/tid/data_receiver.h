// SPDX-License-Identifier: GPL-2.0
// The end of a stream that takes the data: a WRITE's target or a READ's initiator. It grants segments, places their
// packets in whatever order they come, and reports which it has.
#pragma once

#include "core/tid/stream.h"

namespace softhca::tid {

class DataReceiver : public Stream {
public:
    DataReceiver(const Endpoint& ep, u64 nonce, u8 flags)
        : Stream(nonce, flags), flows_(ep.path.peer().flows), claim_(ep.owner)
    {
    }
    ~DataReceiver() { end_grants(); }

    // Returns whether the packet brought anything new.
    bool receive(Run& run, const Message& message);
    // Grants end. What has arrived is remembered.
    void restart(u16 generation);
    // Retires the segments that are whole. One can be left waiting for the page of its last bytes.
    void retire(Run& run);
    void owe_report() { report_due_.set(kAtOnce); }

    // Ends grants that have gone unused, and makes those that can be made.
    void grant(Run& run);
    void report(Run& run);
    Instant deadline() const { return min(report_stalled_ ? kNever : report_due_.at(), lapse_.at()); }

    // Whether a timeout has ended this generation's grants.
    bool lapsed() const { return lapsed_; }
    // Whether it has no grant at all, and is waiting for a flow or a page.
    bool starved() const { return (claiming_ || lacks_page_) && granted_ == base_; }

private:
    struct Progress {
        PacketSet arrived;
        u32 count;
        std::optional<u32> incarnation;  // Of the region that it was granted in.
        // A message's last bytes wait here until all before them are in memory.
        std::array<u8, sizeof(u64)> ending;
        u8 ending_bytes;
    };

    Progress& progress(SegmentNumber number) { return progress_[number.slot()]; }
    bool is_free_of_overlap(SegmentNumber number) const;
    bool keeps_its_region(Run& run, SegmentNumber number);
    bool has_pages(Run& run, SegmentNumber number);
    bool take_flow(Run& run);
    void end_grants();

    void note_stamp(Run& run, u32 stamp);
    Reached place(Run& run, SegmentNumber number, u32 index, std::span<const u8> data);

    FlowPool& flows_;
    FlowPool::Claim claim_;
    bool claiming_ = false;
    bool lacks_page_ = false;
    bool lapsed_ = false;
    bool grants_changed_ = false;
    bool report_stalled_ = false;
    u8 duplicates_ = 0;
    u32 echo_ = 0;
    std::optional<Instant> echo_at_;
    Deadline report_due_;
    Deadline lapse_;
    std::array<Progress, wire::kSlots> progress_{};
};

}  // namespace softhca::tid
