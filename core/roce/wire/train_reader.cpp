// SPDX-License-Identifier: GPL-2.0
// Walks an arrival, checking each packet's length and ICRC before its headers are believed.
#include "core/roce/wire/train_reader.h"

namespace softhca {

TrainReader::TrainReader(const hca_arrival& arrival, IcrcSeeds& seeds, Bounce& bounce, VectorUnit& vector,
                         Counters counters)
    : arrival_(arrival), seeds_(seeds), bounce_(bounce), vector_(vector), counters_(counters),
      envelope_(Envelope::incoming(arrival)), offset_(arrival.begin),
      next_id_(envelope_.first_id + arrival.begin / arrival.packet_bytes)
{
    seeds_.address(envelope_);
}

bool TrainReader::next(Packet& packet)
{
    while (offset_ < arrival_.end) {
        const u32 offset = offset_;
        const u16 counted_id = next_id_++;
        packet_bytes_ = min(arrival_.end - offset, arrival_.packet_bytes);
        offset_ += packet_bytes_;
        if (packet_bytes_ < kBthBytes + kIcrcBytes || packet_bytes_ > kMaxPacketBytes || packet_bytes_ % 4 != 0) {
            counters_.add(hca_rx_drop_malformed);
            continue;
        }

        const u8* bytes = bytes_.view(offset, packet_bytes_, bounce_.data());
        if (!intact(bytes, counted_id)) {
            counters_.add(hca_rx_icrc_errors);
            continue;
        }
        const Parsed parsed = parse({bytes, packet_bytes_ - kIcrcBytes}, packet);
        if (parsed == Parsed::kOk)
            return true;
        counters_.add(parsed == Parsed::kMalformed ? hca_rx_drop_malformed : hca_rx_drop_pkey);
    }
    return false;
}

// Merging keeps only the first IPv4 ID. The others either counted up from it or were all the same, so we try the way
// that last worked and then the other.
bool TrainReader::matches_other_id(const u8* bytes, u16 counted_id)
{
    if (!envelope_.ipv4 || counted_id == envelope_.first_id ||
        !matches(bytes, fixed_id_ ? counted_id : envelope_.first_id))
        return false;
    fixed_id_ = !fixed_id_;
    return true;
}

}  // namespace softhca
