// SPDX-License-Identifier: GPL-2.0
// Parsing, building and the ICRC, from chapter 9 and annex A17 of the InfiniBand specification. The CRC is zlib's.
#include "kunit/host/sim/packet.h"

#include <algorithm>
#include <bit>
#include <cstdio>
#include <cstring>

#include <zlib.h>

namespace sim {
namespace {

constexpr u16 kRocePort = 4791;
constexpr u8 kUdpProtocol = 17;

bool is_one_of(u8 opcode, std::initializer_list<u8> opcodes)
{
    return std::find(opcodes.begin(), opcodes.end(), opcode) != opcodes.end();
}

// Calls visit(field, width) for the fields of the extension headers, in their order on the wire.
template <typename P, typename Visit>
void visit_extensions(P& packet, Visit visit)
{
    const bool is_xrc = (packet.opcode & 0xe0) == kXrc;
    if (packet.opcode >= 0x80 && !is_xrc)
        return;
    const u8 kind = packet.opcode & 0x1f;
    if (is_xrc && (kind < kReadResponseFirst || kind > kAtomicAcknowledge))
        visit(packet.srq, 4);
    if ((packet.opcode & 0xe0) == kUd) {
        visit(packet.qkey, 4);
        visit(packet.source_qpn, 4);
    }
    if (kind == kFlush)
        visit(packet.flush, 4);
    const bool atomic = kind == kCompareSwap || kind == kFetchAdd;
    if (atomic || is_one_of(kind, {kWriteFirst, kWriteOnly, kWriteOnlyImmediate, kReadRequest, kFlush, kAtomicWrite})) {
        visit(packet.address, 8);
        visit(packet.rkey, 4);
        if (atomic) {
            visit(packet.swap_add, 8);
            visit(packet.compare, 8);
        } else {
            visit(packet.length, 4);
        }
    }
    if (is_one_of(kind, {kReadResponseFirst, kReadResponseLast, kReadResponseOnly, kAcknowledge, kAtomicAcknowledge})) {
        visit(packet.syndrome, 1);
        visit(packet.msn, 3);
    }
    if (kind == kAtomicAcknowledge)
        visit(packet.original, 8);
    if (is_one_of(kind, {kSendLastImmediate, kSendOnlyImmediate, kWriteLastImmediate, kWriteOnlyImmediate,
                         kSendLastInvalidate, kSendOnlyInvalidate}))
        visit(packet.immediate, 4);
}

u32 filler_of(const Packet& packet)
{
    const u8 kind = packet.opcode & ~kXrc;
    if (packet.version != 1 || !is_one_of(packet.opcode & 0xe0, {0, kXrc}))
        return 0;
    return kind == kWriteMiddle || kind == kWriteLast ? 16
           : kind == kWriteLastImmediate              ? 12
           : kind == kReadResponseMiddle              ? 4
                                                      : 0;
}

void store_big_endian(u8* at, u64 value, u32 width)
{
    for (u32 i = width; i-- > 0; value >>= 8)
        at[i] = static_cast<u8>(value);
}

// The fields that a router may change count as all ones, and so does the LRH that RoCE lacks.
u32 compute_icrc(const Frame& frame)
{
    Envelope masked = frame.ip;
    masked.traffic_class = masked.hop_limit = 0xff;
    masked.flow_label = 0xf'ffff;
    Bytes ip = masked.ip_header(frame.bytes.size());
    if (is_ipv4(masked.source))
        ip[10] = ip[11] = 0xff;

    u8 head[8 + 40 + kUdpBytes + kBthBytes];
    std::memset(head, 0xff, sizeof(head));
    std::memcpy(head + 8, ip.data(), ip.size());
    u8* udp = head + 8 + ip.size();
    store_big_endian(udp, frame.ip.source_port, 2);
    store_big_endian(udp + 2, kRocePort, 2);
    store_big_endian(udp + 4, kUdpBytes + frame.bytes.size(), 2);
    u8* bth = udp + kUdpBytes;
    std::memcpy(bth, frame.bytes.data(), kBthBytes);
    bth[4] = 0xff;

    const uLong crc = crc32_z(0, head, bth + kBthBytes - head);
    return crc32_z(crc, frame.bytes.data() + kBthBytes, frame.bytes.size() - kBthBytes - kIcrcBytes);
}

}  // namespace

u64 load_big_endian(std::span<const u8> bytes)
{
    u64 value = 0;
    for (const u8 byte : bytes)
        value = value << 8 | byte;
    return value;
}

void append_big_endian(Bytes& bytes, u64 value, u32 width)
{
    bytes.resize(bytes.size() + width);
    store_big_endian(bytes.data() + bytes.size() - width, value, width);
}

Address ipv4(u8 a, u8 b, u8 c, u8 d)
{
    return {0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xff, 0xff, a, b, c, d};
}

bool is_ipv4(const Address& address)
{
    return std::memcmp(address.data(), "\0\0\0\0\0\0\0\0\0\0\xff\xff", 12) == 0;
}

Bytes Envelope::ip_header(size_t udp_payload_bytes) const
{
    Bytes header(is_ipv4(source) ? 20 : 40);
    u8* at = header.data();
    if (header.size() == 40) {
        store_big_endian(at, 6U << 28 | u32{traffic_class} << 20 | flow_label, 4);
        store_big_endian(at + 4, kUdpBytes + udp_payload_bytes, 2);
        at[6] = kUdpProtocol;
        at[7] = hop_limit;
        std::memcpy(at + 8, source.data(), 16);
        std::memcpy(at + 24, destination.data(), 16);
        return header;
    }
    at[0] = 0x45;
    at[1] = traffic_class;
    store_big_endian(at + 2, 20 + kUdpBytes + udp_payload_bytes, 2);
    store_big_endian(at + 4, id, 2);
    at[6] = dont_fragment ? 0x40 : 0;
    at[8] = hop_limit;
    at[9] = kUdpProtocol;
    std::memcpy(at + 12, &source[12], 4);
    std::memcpy(at + 16, &destination[12], 4);
    u32 sum = 0;
    for (u32 i = 0; i < 20; i += 2)
        sum += at[i] << 8 | at[i + 1];
    sum = (sum & 0xffff) + (sum >> 16);
    store_big_endian(at + 10, ~(sum + (sum >> 16)), 2);
    return header;
}

bool Frame::icrc_is_valid() const
{
    if (bytes.size() < kBthBytes + kIcrcBytes)
        return false;
    const u32 icrc = compute_icrc(*this);
    return std::memcmp(&icrc, &bytes[bytes.size() - kIcrcBytes], kIcrcBytes) == 0;
}

void Frame::repair_icrc()
{
    static_assert(std::endian::native == std::endian::little, "the ICRC travels low byte first");
    if (bytes.size() < kBthBytes + kIcrcBytes)
        return;
    const u32 icrc = compute_icrc(*this);
    std::memcpy(&bytes[bytes.size() - kIcrcBytes], &icrc, kIcrcBytes);
}

std::optional<Frame> parse_ethernet(std::span<const u8> bytes)
{
    constexpr size_t kEthernetBytes = 14;
    const bool is_v6 = bytes.size() > kEthernetBytes && bytes[kEthernetBytes] >> 4 == 6;
    const size_t ip_bytes = is_v6 ? 40 : 20;
    if (bytes.size() < kEthernetBytes + ip_bytes + kUdpBytes)
        return {};
    const auto ip = bytes.subspan(kEthernetBytes);
    const auto udp = ip.subspan(ip_bytes);

    Frame frame{.bytes = {udp.begin() + kUdpBytes, udp.end()}};
    frame.ip.source_port = load_big_endian(udp.first(2));
    if (is_v6) {
        const u64 word = load_big_endian(ip.first(4));
        frame.ip.traffic_class = word >> 20;
        frame.ip.flow_label = word & 0xf'ffff;
        frame.ip.hop_limit = ip[7];
        std::memcpy(frame.ip.source.data(), &ip[8], 16);
        std::memcpy(frame.ip.destination.data(), &ip[24], 16);
    } else {
        frame.ip.traffic_class = ip[1];
        frame.ip.id = load_big_endian(ip.subspan(4, 2));
        frame.ip.dont_fragment = (ip[6] & 0x40) != 0;
        frame.ip.hop_limit = ip[8];
        frame.ip.source = ipv4(ip[12], ip[13], ip[14], ip[15]);
        frame.ip.destination = ipv4(ip[16], ip[17], ip[18], ip[19]);
    }
    return frame;
}

std::optional<Packet> Packet::parse(const Frame& frame)
{
    const std::span<const u8> bytes = frame.bytes;
    if (bytes.size() < kBthBytes + kIcrcBytes)
        return {};
    Packet packet{.ip = frame.ip, .opcode = bytes[0]};
    packet.solicited = (bytes[1] & 0x80) != 0;
    packet.migrated = (bytes[1] & 0x40) != 0;
    packet.version = bytes[1] & 0x0f;
    packet.pkey = load_big_endian(bytes.subspan(2, 2));
    packet.congestion = bytes[4];
    packet.qpn = load_big_endian(bytes.subspan(5, 3));
    packet.ack_request = (bytes[8] & 0x80) != 0;
    packet.psn = load_big_endian(bytes.subspan(9, 3));

    size_t at = kBthBytes;
    visit_extensions(packet, [&](auto& field, u32 width) {
        if (at + width <= bytes.size())
            field = load_big_endian(bytes.subspan(at, width));
        at += width;
    });
    at += filler_of(packet);
    const size_t tail = (bytes[1] >> 4 & 3) + kIcrcBytes;
    if (at + tail > bytes.size())
        return {};
    packet.payload.assign(bytes.data() + at, bytes.data() + bytes.size() - tail);
    return packet;
}

Frame Packet::frame() const
{
    const u32 padding = -payload.size() & 3;
    Frame result{.ip = ip};
    Bytes& bytes = result.bytes;
    bytes.reserve(payload.size() + 64);
    bytes.push_back(opcode);
    bytes.push_back((solicited ? 0x80 : 0) | (migrated ? 0x40 : 0) | padding << 4 | (version & 0x0f));
    append_big_endian(bytes, pkey, 2);
    append_big_endian(bytes, u32{congestion} << 24 | (qpn & kPsnMask), 4);
    append_big_endian(bytes, (ack_request ? 1U << 31 : 0) | (psn & kPsnMask), 4);
    visit_extensions(*this, [&](u64 field, u32 width) { append_big_endian(bytes, field, width); });
    bytes.resize(bytes.size() + filler_of(*this));
    bytes.insert(bytes.end(), payload.begin(), payload.end());
    bytes.resize(bytes.size() + padding + kIcrcBytes);
    result.repair_icrc();
    return result;
}

std::string Packet::describe() const
{
    char text[160];
    std::snprintf(text, sizeof(text), "%u>%u op %02x qp %x psn %06x%s, %zu bytes", ip.source[15], ip.destination[15],
                  opcode, qpn, psn, ack_request ? " A" : "", payload.size());
    std::string line = text;
    const auto add = [&](u64 field, u32 width) {
        std::snprintf(text, sizeof(text), " %0*lx", static_cast<int>(2 * width), field);
        line += text;
    };
    visit_extensions(*this, add);
    for (size_t at = 0; is_proprietary() && at + 4 <= std::min<size_t>(payload.size(), 32); at += 4)
        add(load_big_endian({&payload[at], 4}), 4);
    return line;
}

}  // namespace sim
