// SPDX-License-Identifier: GPL-2.0
// A QP's one table of timers. Each run is handed the time, and hands back when the first of them runs out.
#pragma once

#include "core/base/time.h"

namespace softhca {

class Timers : Immovable {
public:
    // The time of the present run, or of the last.
    Instant now() const { return now_; }
    // Has the QP run again by then. Unlike a Timer, this must be asked for in each run.
    void wake_by(Instant at) { wake_by_ = min(wake_by_, at); }

private:
    friend class Qp;
    friend class Timer;

    void begin_run(Instant now)
    {
        now_ = now;
        wake_by_ = kNever;
    }

    void stop_all()
    {
        running_ = 0;
        wake_by_ = kNever;
    }

    Instant first() const
    {
        Instant first = wake_by_;
        for (u32 left = running_; left != 0; left &= left - 1)
            first = min(first, ends_[std::countr_zero(left)]);
        return first;
    }

    Instant now_;
    Instant wake_by_ = kNever;
    u32 taken_ = 0, running_ = 0;  // A bit for each place in the table.
    std::array<Instant, 20> ends_;
};

// A place in the table. The QP runs when its time has come, and keeps running until it has expired or been stopped.
class Timer : Immovable {
public:
    explicit Timer(Timers& table) : table_(table), place_(std::countr_one(table.taken_))
    {
        INVARIANT(place_ < table.ends_.size());
        table.taken_ |= bit();
    }

    ~Timer()
    {
        stop();
        table_.taken_ &= ~bit();
    }

    void set(Instant end)
    {
        table_.ends_[place_] = end;
        table_.running_ |= bit();
    }
    void start(Nanoseconds delay) { set(table_.now_ + delay); }
    void stop() { table_.running_ &= ~bit(); }

    Instant now() const { return table_.now_; }
    bool running() const { return (table_.running_ & bit()) != 0; }
    Instant end() const { return running() ? table_.ends_[place_] : kNever; }
    bool is_due() const { return table_.now_ >= end(); }

    // True once, when the time has come.
    bool expire()
    {
        if (!is_due()) [[likely]]
            return false;
        stop();
        return true;
    }

private:
    u32 bit() const { return 1U << place_; }

    Timers& table_;
    const u8 place_;
};

}  // namespace softhca
