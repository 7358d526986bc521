// SPDX-License-Identifier: GPL-2.0
// Matches an RC QP's responses to its requests, and decides when to complete, retry or give up.
#pragma once

#include "core/transport/flight.h"
#include "core/transport/run.h"

namespace softhca {

class Completer {
public:
    // Fills the retry budgets, as progress does.
    void restock(const hca_qp_attr& attr);

    void receive(Run& run, Flight& flight, const Packet& packet);
    void expire(Run& run, Flight& flight);

    u32 retries_left() const { return retries_; }
    u32 rnr_retries_left() const { return rnr_retries_; }

private:
    bool acknowledge(Run& run, Flight& flight, Psn end);
    void progress(Run& run, Flight& flight, Psn end);
    void on_answer(Run& run, Flight& flight, const Packet& packet);
    void on_nak(Run& run, Flight& flight, u8 syndrome);
    void on_rnr(Run& run, Flight& flight, u8 syndrome);
    void on_gap(Run& run, Flight& flight, hca_counter counter, const char* cause);
    void retry(Run& run, Flight& flight, const char* cause);

    u8 retries_ = 0;
    u8 rnr_retries_ = 0;
    bool recovering_ = false;  // A retry is under way, and what still comes from before it is no news.
    Nanoseconds rnr_since_ = kNever;
};

// The status of a request that the peer has refused for good. Counts it.
hca_status status_of_nak(Run& run, u8 syndrome);

}  // namespace softhca
