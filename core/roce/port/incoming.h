// SPDX-License-Identifier: GPL-2.0
// The packets of one arrival that a QP's service gets to see: those that are intact, that the QP's state admits, and
// that no fault rule removes.
#pragma once

#include "core/roce/port/port.h"

namespace softhca::roce {

class Incoming : Immovable {
public:
    Incoming(Port& port, const hca_arrival& arrival);

    // Moves to the next packet. False at the end.
    bool next()
    {
        if (!ordinary_ || session_.puts_back_ || port_.qp_.state() != HCA_RTS) [[unlikely]]
            return next_with_care();
        return reader_.next(packet_);
    }

    // Writes the middle packets that come next to `buffer`, from `offset` on: see TrainReader::take_middles().
    u32 place_middles(Middles& wanted, const Buffer& buffer, u32 offset);

    const Packet& packet() const { return packet_; }
    const TrainReader& reader() const { return reader_; }
    // With Congestion Experienced.
    bool marked() const { return reader_.envelope().congestion_marked; }

private:
    bool next_with_care();
    bool admit();

    Port& port_;
    const Port::Session& session_;
    TrainReader reader_;
    Packet packet_;
    bool refused_ = true;    // The whole arrival.
    bool ordinary_ = false;  // Not refused, marked or traced, and under no fault rule.
    bool duplicate_owed_ = false;
};

}  // namespace softhca::roce
