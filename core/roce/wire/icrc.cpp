// SPDX-License-Identifier: GPL-2.0
// The part of the ICRC that comes from outside the packet.
#include "core/roce/wire/icrc.h"

#include "core/roce/wire/crc32_polynomial.h"
#include "core/roce/wire/opcode.h"

namespace softhca {
namespace {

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

// For each count of a field's low bits, less one, what flipping them does to the register `distance` bytes after it.
template <size_t kBits>
constexpr std::array<u32, kBits> steps(u32 distance)
{
    std::array<u32, kBits> table{};
    for (u32 bit = 0, sum = 0; bit < kBits; ++bit)
        table[bit] = sum ^= polynomial::times_x_to(8 * (distance + 1 + bit / 8), 1U << bit % 8);
    return table;
}

template <typename IpHeader>
u32 sum(const IpHeader& ip, const UdpHeader& udp)
{
    const Prefix<IpHeader> prefix{~u64{0}, ip, udp};
    return crc32(ENV_VECTOR_NONE, ~0U, reinterpret_cast<const u8*>(&prefix), sizeof(prefix));
}

}  // namespace

constinit const std::array<u32, 256> IcrcSeeds::kIdHighInfluence = influence(kIdToBth);
constinit const std::array<u32, 256> IcrcSeeds::kIdLowInfluence = influence(kIdToBth - 1);
constinit const std::array<u32, 256> IcrcSeeds::kVariantByteInfluence = influence(-int{kVariantBthByte});
constinit const std::array<u32, 16> IcrcSeeds::kIdSteps = steps<16>(kIdToBth - sizeof(u16) + kBthBytes);
constinit const std::array<u32, 24> IcrcSeeds::kPsnSteps = steps<24>(0);

void IcrcSeeds::change_length(u32 packet_bytes)
{
    std::swap(latest_, previous_);
    if (latest_.packet_bytes != packet_bytes)
        latest_ = {packet_bytes, sum_headers(packet_bytes)};
}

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

}  // namespace softhca
