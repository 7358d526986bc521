// SPDX-License-Identifier: GPL-2.0
// Tells a lost packet from a late one, for selective repeat and for TID RDMA alike.
//
// A sender stamps packets with the time, and its receiver echoes the newest stamp that has arrived. A packet that is
// still missing has been *overtaken* once a later stamp has been echoed, and is lost when the path's reordering
// tolerance has passed too. A sender that hears nothing sends a *probe*, which is a stamp and no data. Its echo
// overtakes all that went before, so even the last packet's loss is found without a timeout.
#pragma once

#include "core/roce/path/path.h"

namespace softhca::roce {

class LossDetector {
public:
    // The time of sending, made unique. Only its low 32 bits travel.
    using Stamp = u64;
    static constexpr Nanoseconds kStampUnit = 64;

    LossDetector(Timers& timers, Budget& budget, Path& path)
        : timers_(timers), budget_(budget), path_(path), probe_(timers, path)
    {
    }

    u32 next_stamp()
    {
        last_stamp_ = max(last_stamp_ + 1, timers_.now().since_boot / kStampUnit);
        return static_cast<u32>(last_stamp_);
    }

    Stamp last_stamp() const { return last_stamp_; }
    Stamp widen(u32 stamp) const { return last_stamp_ - static_cast<u32>(last_stamp_ - stamp); }
    Stamp echo() const { return echo_; }

    // Takes a report's echo and its count of duplicates. Returns whether the echo is a new one.
    bool hear(u32 reported_echo, u8 duplicates)
    {
        const Instant now = timers_.now();
        const Stamp echo = widen(reported_echo);
        if (echo > last_stamp_ || echo < echo_)
            return false;
        if (std::exchange(duplicates_, duplicates) != duplicates)
            path_.resent_needlessly();
        if (echo == echo_)
            return false;
        echo_ = echo;
        echo_heard_at_ = now;
        path_.sample(now - min(now, Instant{echo * kStampUnit}));
        return true;
    }

    // The duplicates so far are no sign of reordering.
    void excuse_duplicates(u8 duplicates) { duplicates_ = duplicates; }

    // When a packet that was overtaken at `overtaken_at` is lost.
    Instant lost_at(Instant overtaken_at) const { return overtaken_at + path_.reordering_tolerance(); }

    // Likewise for the packet with this stamp, if nothing more is heard.
    Instant lost_at(Stamp stamp) const
    {
        if (stamp >= echo_)
            return kNever;
        return lost_at(echo_heard_at_.earlier_by((echo_ - stamp) * kStampUnit));
    }

    // The first probe is due after `delay`, and each later one after twice as long as the one before.
    void start_probing(Nanoseconds delay)
    {
        probes_ = 0;
        probe_delay_ = delay;
        probe_.renew();
        probe_.start(delay);
    }

    void stop_probing()
    {
        probes_ = 0;
        probe_.stop();
    }

    // True once for each probe. A run with no budget could overtake the packets that it would ask about, and they would
    // seem lost, so the probe waits for one that has some.
    bool probe_due()
    {
        if (!probe_.is_due() || !budget_.may_work() || !probe_.expire())
            return false;
        if (++probes_ < kMostProbes)
            probe_.start(probe_delay_ << probes_);
        return true;
    }

    // Only the QP's timeout keeps a silent connection going after that.
    bool gave_up() const { return probes_ == kMostProbes; }
    bool probing() const { return probe_.running() || gave_up(); }

private:
    static constexpr u8 kMostProbes = 6;

    const Timers& timers_;
    Budget& budget_;
    Path& path_;
    SilenceTimer probe_;
    Stamp last_stamp_ = 0;
    Stamp echo_ = 0;
    Instant echo_heard_at_;
    Nanoseconds probe_delay_ = 0;
    u8 probes_ = 0;
    u8 duplicates_ = 0;
};

}  // namespace softhca::roce
