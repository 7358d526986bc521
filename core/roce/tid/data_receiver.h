// SPDX-License-Identifier: GPL-2.0
// The end of a stream that takes the data: a WRITE's target or a READ's initiator. It grants segments, places their
// packets in whatever order they come, and reports which it has.
#pragma once

#include "core/roce/tid/stream.h"

namespace softhca::roce::tid {

class DataReceiver : public Stream {
public:
    DataReceiver(const TidRdma::Parts& parts, u64 nonce, u8 flags)
        : Stream(parts.connection, nonce, flags), memory_(parts.qp.memory), timers_(parts.qp.timers),
          monitor_(parts.qp.monitor), flows_(parts.path.peer().flows()), claim_(parts.qp.state.owner()), lapse_(timers_)
    {
    }
    ~DataReceiver() { end_grants(); }

    // Returns whether the packet brought anything new.
    bool receive(const Message& message);
    // Grants end. What has arrived is remembered.
    void restart(u16 generation);
    // Retires the segments that are whole. One can be left waiting for the page of its last bytes.
    void retire();
    void owe_report() { report_due_ = kAtOnce; }

    // Ends grants that have gone unused, and makes those that can be made.
    void grant();
    void report();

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
    bool keeps_its_region(SegmentNumber number);
    bool has_pages(SegmentNumber number);
    bool take_flow();
    void end_grants();

    void note_stamp(u32 stamp);
    Placed place(SegmentNumber number, u32 index, std::span<const u8> data);

    MemoryAccess& memory_;
    Timers& timers_;
    const Monitor& monitor_;
    FlowPool& flows_;
    FlowPool::Claim claim_;
    bool claiming_ = false;
    bool lacks_page_ = false;
    bool lapsed_ = false;
    bool grants_changed_ = false;
    u8 duplicates_ = 0;
    u32 echo_ = 0;
    std::optional<Instant> echo_at_;
    Instant report_due_ = kNever;
    Timer lapse_;
    std::array<Progress, wire::kSlots> progress_{};
};

}  // namespace softhca::roce::tid
