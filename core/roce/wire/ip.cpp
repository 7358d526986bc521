// SPDX-License-Identifier: GPL-2.0
// Envelopes, source ports and GRHs.
#include "core/roce/wire/ip.h"

namespace softhca {
namespace {

constexpr u32 kEcnCapable = 2;
constexpr u32 kCongestionExperienced = 3;

bool is_ipv4(const u8* ip_header)
{
    return ip_header[0] >> 4 == 4;
}

u16 checksum_of(const Ipv4Header& header)
{
    u32 sum = 0;
    for (const u16 word : std::bit_cast<std::array<Be16, sizeof(header) / 2>>(header))
        sum += word;
    sum = (sum & 0xffff) + (sum >> 16);
    return ~(sum + (sum >> 16));
}

}  // namespace

hca_av ecn_capable(hca_av av)
{
    av.traffic_class = (av.traffic_class & ~3U) | kEcnCapable;
    return av;
}

Envelope Envelope::incoming(const hca_arrival& arrival)
{
    Envelope envelope{};
    envelope.source_port = arrival.source_port;
    envelope.ipv4 = is_ipv4(arrival.ip_header);
    if (envelope.ipv4) {
        const auto header = load_unaligned<Ipv4Header>(arrival.ip_header);
        envelope.source = Gid::from_ipv4(header.source);
        envelope.destination = Gid::from_ipv4(header.destination);
        envelope.congestion_marked = (header.traffic_class & 3U) == kCongestionExperienced;
        envelope.fragment = header.fragment;
        envelope.first_id = header.id;
    } else {
        const auto header = load_unaligned<Ipv6Header>(arrival.ip_header);
        envelope.source = header.source;
        envelope.destination = header.destination;
        envelope.congestion_marked = (header.version_class_flow >> 20 & 3) == kCongestionExperienced;
    }
    return envelope;
}

bool Envelope::answers(const hca_av& av) const
{
    return source == Gid::from_bytes(av.destination) && destination == Gid::from_bytes(av.source) &&
           ipv4 == source.is_ipv4();
}

u16 source_port_for(u32 flow_label, u32 qpn, u32 peer_qpn)
{
    constexpr u32 kFirstPort = 0xc000;
    constexpr u32 kPortBits = 14;
    if (flow_label != 0)
        return kFirstPort | (flow_label ^ flow_label >> kPortBits);
    const u64 pair = u64{min(qpn, peer_qpn)} << 24 | max(qpn, peer_qpn);
    return kFirstPort | (pair * 0x9e37'79b9'7f4a'7c15) >> (64 - kPortBits);
}

// The header in hand is the whole train's, so its lengths and ID are not yet this packet's.
std::array<u8, kGrhBytes> make_grh(const u8* ip_header, u32 packet_bytes, u16 id)
{
    std::array<u8, kGrhBytes> grh{};
    const u32 udp_bytes = sizeof(UdpHeader) + packet_bytes;
    if (is_ipv4(ip_header)) {
        auto header = load_unaligned<Ipv4Header>(ip_header);
        header.total_length = sizeof(header) + udp_bytes;
        header.id = id;
        header.checksum = 0;
        header.checksum = checksum_of(header);
        store_unaligned(&grh[kGrhBytes - sizeof(header)], header);
    } else {
        auto header = load_unaligned<Ipv6Header>(ip_header);
        header.payload_length = udp_bytes;
        store_unaligned(grh.data(), header);
    }
    return grh;
}

}  // namespace softhca
