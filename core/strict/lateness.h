// SPDX-License-Identifier: GPL-2.0
// An adapter may start a request at any time after its post, and may order the completions of different queues as it
// likes. This chooses such delays from a seed, and holds completions back for them.
#pragma once

#include "core/base/fifo.h"
#include "core/base/split_mix.h"
#include "core/qp/completions.h"
#include "core/qp/timers.h"

namespace softhca::strict {

// A delay depends on the seed and on how many requests its queue has had, and on nothing else.
class Delays {
public:
    explicit Delays(u64 seed = 0) : seed_(seed) {}

    Nanoseconds before_start();
    // Half of the sends and a quarter of the receives wait, at times for longer than a reply takes.
    Nanoseconds before_completion(bool of_receive);

private:
    // A program is slowest the first time through its code, so a queue's first requests are the latest.
    static Nanoseconds unit(u64 nth) { return (4 * kMillisecond) >> min<u64>(nth / 4, 4); }
    u64 draw(u64 stream, u64 nth) const { return split_mix(seed_, 3 * nth + stream); }

    u64 seed_;
    u64 starts_ = 0;
    std::array<u64, 2> completions_{};
};

// The completions of one queue that wait, in order.
class HeldCompletions : Immovable {
public:
    // An SRQ gets back the receives that will now never complete.
    ~HeldCompletions() { abandon(); }
    void abandon();

    bool empty() const { return held_.empty(); }
    bool full() const { return held_.full(); }
    Instant first_due() const { return empty() ? kNever : held_.front().due; }
    void add(const Completions::Item& item, Instant due) { held_.push({item, due}); }
    Completions::Item take();

private:
    struct Held {
        Completions::Item item;
        Instant due;
    };

    Fifo<Held, 32> held_;
};

}  // namespace softhca::strict
