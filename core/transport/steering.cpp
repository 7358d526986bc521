// SPDX-License-Identifier: GPL-2.0
// Reads just enough of each packet of a train to see where the packets for one QP end.
#include "core/transport/steering.h"

#include "core/api.h"
#include "core/tid/negotiation.h"
#include "core/wire/train_reader.h"

namespace softhca {
namespace {

constexpr u32 kQpnOffset = 4;

class Steering {
public:
    Steering(const hca_arrival& arrival, bool tid) : arrival_(arrival), tid_(tid) {}

    u32 qpn_at(u32 offset)
    {
        const u32 bytes = min(arrival_.end - offset, arrival_.packet_bytes);
        if (bytes < kBthBytes + kIcrcBytes)
            return HCA_NO_QPN;
        const u32 qpn = word_at(offset + kQpnOffset) & kLow24;
        return qpn == kGsiQpn && tid_ ? tid::Negotiation::steer(arrival_, offset, bytes) : qpn;
    }

private:
    u32 word_at(u32 offset)
    {
        if (offset >= piece_end_) {
            u32 contiguous = 0;
            piece_ = env_buffer_read(arrival_.buffer, offset, &contiguous);
            piece_begin_ = offset;
            piece_end_ = offset + contiguous;
        }
        if (offset + sizeof(Be32) <= piece_end_)
            return load_unaligned<Be32>(piece_ + (offset - piece_begin_));
        Be32 word;
        read_arrival(arrival_, offset, &word, sizeof(word));
        return word;
    }

    const hca_arrival& arrival_;
    bool tid_;
    const u8* piece_ = nullptr;
    u32 piece_begin_ = 0;
    u32 piece_end_ = 0;
};

}  // namespace

u32 steer(const hca_arrival& arrival, bool tid, u32& qpn)
{
    Steering steering{arrival, tid};
    qpn = steering.qpn_at(arrival.begin);
    u32 offset = arrival.begin + arrival.packet_bytes;
    while (offset < arrival.end && steering.qpn_at(offset) == qpn)
        offset += arrival.packet_bytes;
    return min(offset, arrival.end);
}

}  // namespace softhca
