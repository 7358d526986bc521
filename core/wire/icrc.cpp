// SPDX-License-Identifier: GPL-2.0
// The part of the ICRC that comes from outside the packet.
#include "core/wire/icrc.h"

#include "core/wire/crc32_polynomial.h"

namespace softhca {
namespace {

constexpr u32 kVariantBthByte = 4;

// The masked headers, behind eight bytes of ones that stand for InfiniBand's local route header.
template <typename IpHeader>
struct Prefix {
    Be64 route_header;
    IpHeader ip;
    UdpHeader udp;
};

// For each way that a byte can differ, what that does to the register `distance` bytes on from it, or before it.
constexpr std::array<u32, 256> influence(int distance)
{
    std::array<u32, 256> table{};
    for (u32 byte = 1; byte < table.size(); ++byte) {
        if (!std::has_single_bit(byte)) {
            table[byte] = table[byte & (byte - 1)] ^ table[byte & -byte];
            continue;
        }
        table[byte] =
            distance > 0 ? polynomial::times_x_to(8 * distance, byte) : polynomial::over_x_to(-8 * distance, byte);
    }
    return table;
}

constexpr int kIdToBth = sizeof(Ipv4Header) - offsetof(Ipv4Header, id) + sizeof(UdpHeader);
constexpr auto kIdHighInfluence = influence(kIdToBth);
constexpr auto kIdLowInfluence = influence(kIdToBth - 1);
constexpr auto kVariantByteInfluence = influence(-int{kVariantBthByte});

template <typename IpHeader>
u32 sum(const IpHeader& ip, const UdpHeader& udp)
{
    const Prefix<IpHeader> prefix{~u64{0}, ip, udp};
    return crc32(ENV_VECTOR_NONE, ~0U, reinterpret_cast<const u8*>(&prefix), sizeof(prefix));
}

}  // namespace

u32 IcrcSeeds::sum_headers(u32 packet_bytes) const
{
    const u16 udp_bytes = sizeof(UdpHeader) + packet_bytes;
    const UdpHeader udp{envelope_.source_port, kRocePort, udp_bytes, 0xffff};
    if (!envelope_.ipv4)
        return sum(Ipv6Header{0x6fff'ffff, udp_bytes, kUdpProtocol, 0xff, envelope_.source, envelope_.destination},
                   udp);

    const u16 ip_bytes = sizeof(Ipv4Header) + udp_bytes;
    return sum(Ipv4Header{0x45, 0xff, ip_bytes, 0, envelope_.fragment, 0xff, kUdpProtocol, 0xffff,
                          envelope_.source.ipv4(), envelope_.destination.ipv4()},
               udp);
}

u32 IcrcSeeds::for_packet(const u8* bth, u32 packet_bytes, u16 id)
{
    if (packet_bytes != packet_bytes_) {
        packet_bytes_ = packet_bytes;
        seed_ = sum_headers(packet_bytes);
    }
    const u32 seed = seed_ ^ kVariantByteInfluence[bth[kVariantBthByte] ^ 0xff];
    return envelope_.ipv4 ? seed ^ kIdHighInfluence[id >> 8] ^ kIdLowInfluence[id & 0xff] : seed;
}

}  // namespace softhca
