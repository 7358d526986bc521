// SPDX-License-Identifier: GPL-2.0
// Matches an RC QP's responses to its requests, and decides when to complete, retry or give up.
#pragma once

#include "core/endpoint/run.h"
#include "core/rc/in_flight.h"

namespace softhca::rc {

class Completer {
public:
    void receive(Run& run, InFlight& flight, const Packet& packet);
    void expire(Run& run, InFlight& flight);

private:
    bool acknowledge(Run& run, InFlight& flight, Psn end);
    void progress(Run& run, InFlight& flight, Psn end);
    void on_response(Run& run, InFlight& flight, const Packet& packet);
    void on_nak(Run& run, InFlight& flight, u8 syndrome);
    void on_rnr(Run& run, InFlight& flight, u8 syndrome);
    void on_gap(Run& run, InFlight& flight, hca_counter counter, const char* cause);
    void retry(Run& run, InFlight& flight, const char* cause);

    // From a retry until the next progress. Further signs of the same loss are then ignored, and spend no retry.
    bool recovering_ = false;
    Instant rnr_since_ = kNever;  // The first RNR NAK since the last progress.
};

}  // namespace softhca::rc
