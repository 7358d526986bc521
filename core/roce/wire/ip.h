// SPDX-License-Identifier: GPL-2.0
// The IP and UDP headers around a packet, as far as the ICRC, the peer check and the GRH need them.
#pragma once

#include "core/base/byte_order.h"

namespace softhca {

constexpr u16 kRocePort = 4791;
constexpr u8 kUdpProtocol = 17;
constexpr u16 kDontFragment = 0x4000;
constexpr u32 kGrhBytes = 40;

struct Ipv4Header {
    u8 version_and_length;
    u8 traffic_class;
    Be16 total_length;
    Be16 id;
    Be16 fragment;
    u8 hop_limit;
    u8 protocol;
    Be16 checksum;
    Be32 source;
    Be32 destination;
};
static_assert(sizeof(Ipv4Header) == 20);

struct Gid {
    Be64 high;
    Be64 low;

    static Gid from_bytes(const u8* bytes) { return load_unaligned<Gid>(bytes); }
    static Gid from_ipv4(u32 address) { return {0, u64{0xffff} << 32 | address}; }

    bool is_ipv4() const { return high == 0 && low >> 32 == 0xffff; }
    u32 ipv4() const { return static_cast<u32>(low); }
    bool operator==(const Gid& other) const { return high == other.high && low == other.low; }
};

struct Ipv6Header {
    Be32 version_class_flow;
    Be16 payload_length;
    u8 protocol;
    u8 hop_limit;
    Gid source;
    Gid destination;
};
static_assert(sizeof(Ipv6Header) == kGrhBytes);

struct UdpHeader {
    Be16 source_port;
    Be16 destination_port;
    Be16 length;
    Be16 checksum;
};

// What the packets of one train have in common.
struct Envelope {
    Gid source;
    Gid destination;
    bool ipv4;
    bool congestion_marked;
    u16 fragment;
    u16 first_id;
    u16 source_port;

    static Envelope outgoing(const hca_av& av, u16 source_port)
    {
        const Gid destination = Gid::from_bytes(av.destination);
        return {.source = Gid::from_bytes(av.source),
                .destination = destination,
                .ipv4 = destination.is_ipv4(),
                .fragment = kDontFragment,
                .source_port = source_port};
    }

    static Envelope incoming(const hca_arrival& arrival);

    bool answers(const hca_av& av) const;
};

// The vector with ECT(0), unless the application has chosen ECN bits of its own.
hca_av ecn_capable(hca_av av);

// Spreads flows over the ports that RoCEv2 sets aside. Both ends of a connection get the same one.
u16 source_port_for(u32 flow_label, u32 qpn, u32 peer_qpn);

// What a datagram's receive buffer starts with: its own IPv6 header, or zeroes and then its own IPv4 header.
std::array<u8, kGrhBytes> make_grh(const u8* ip_header, u32 packet_bytes, u16 id);

}  // namespace softhca
