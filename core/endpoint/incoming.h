// SPDX-License-Identifier: GPL-2.0
// The packets of one arrival that a QP's service gets to see: those that are intact, that the QP's state admits, and
// that no fault rule removes.
#pragma once

#include "core/endpoint/run.h"

namespace softhca {

class Incoming : Immovable {
public:
    Incoming(Run& run, const hca_arrival& arrival);

    // Moves to the next packet. False at the end.
    bool next()
    {
        if (!ordinary_ || run_.puts_back()) [[unlikely]]
            return next_with_care();
        while (reader_.next(packet_)) {
            if ((run_.ep.state() == HCA_RTS && packet_.info().role != Role::kCongestion) || admit())
                return true;
        }
        return false;
    }

    // Writes a run of packets to `buffer`, from `offset` on: see TrainReader::take_middles(). It follows next().
    u32 place_middles(Middles& wanted, const Buffer& buffer, u32 offset);

    const Packet& packet() const { return packet_; }
    const TrainReader& reader() const { return reader_; }

private:
    bool next_with_care();
    bool admit();

    Run& run_;
    TrainReader reader_;
    Packet packet_;
    bool refused_ = true;    // The whole arrival.
    bool ordinary_ = false;  // Not refused, marked or traced, and under no fault rule.
    bool duplicate_owed_ = false;
};

}  // namespace softhca
