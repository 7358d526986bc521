// SPDX-License-Identifier: GPL-2.0
// The rules by which packets join a train.
#include "core/roce/wire/train_writer.h"

namespace softhca {

void TrainWriter::aim(const hca_av& av, u16 source_port)
{
    flush();
    train_.av = &av;
    train_.source_port = source_port;
    seeds_.address(Envelope::outgoing(av, source_port));
}

bool TrainWriter::open(const Packet& packet, u32 payload_bytes, RunningCrc running)
{
    const u32 header_bytes = packet.header_bytes();
    pad_bytes_ = -payload_bytes % 4;
    const u32 bytes = header_bytes + payload_bytes + pad_bytes_ + kIcrcBytes;
    const bool joins = train_.packets != 0 && bytes <= train_.packet_bytes && train_.bytes + bytes <= room_;
    if (!joins && !start_train(bytes))
        return false;

    train_.only_acks = (train_.packets == 0 || train_.only_acks) && packet.opcode == kAcknowledge;
    u8* start = buffer_ + train_.bytes;
    build(packet, pad_bytes_, start);
    if (tracing_) [[unlikely]]
        env_trace_packet(owner_, ENV_OUTBOUND, packet.opcode, packet.psn, bytes);
    summed_later_ = bytes <= kShortPacketBytes && running == RunningCrc::kNo;
    if (summed_later_) {
        repeatable_ = false;
        cursor_ = start + header_bytes;
        return true;
    }

    crc_ = seeds_.for_packet(start, bytes, train_.first_id + train_.packets);
    const OpcodeInfo& info = packet.info();
    repeatable_ = info.header_bytes == kBthBytes && !info.first && !info.last && !packet.ack_request && !packet.xrc;
    const u32 summed = repeatable_ ? kBthBytes : header_bytes;
    crc_ = header_crc_ = crc32(ENV_VECTOR_NONE, crc_, start, summed);
    psn_ = packet.psn;
    cursor_ = start + summed;
    filler_bytes_ = header_bytes - summed;
    append_filler();
    return true;
}

bool TrainWriter::start_train(u32 packet_bytes)
{
    flush();
    if (stalled_)
        return false;
    const u32 wanted = batching_ ? min(kMaxTrainPackets * packet_bytes, kMaxTrainBytes) : packet_bytes;
    buffer_ = env_train_reserve(owner_, packet_bytes, wanted, &room_);
    if (buffer_ == nullptr) {
        stalled_ = true;
        counters_.add(hca_tx_stalls);
        return false;
    }
    room_ = min(room_, wanted);
    train_.packet_bytes = packet_bytes;
    train_.first_id = next_id_;
    return true;
}

void TrainWriter::sum_short_packets()
{
    for (; unsummed_ != 0; unsummed_ &= unsummed_ - 1) {
        const u32 index = std::countr_zero(unsummed_);
        const u32 offset = index * train_.packet_bytes;
        const u32 bytes = min(train_.bytes - offset, train_.packet_bytes), covered = bytes - kIcrcBytes;
        u8* start = buffer_ + offset;
        const u32 seed = seeds_.for_packet(start, bytes, train_.first_id + index);
        store_unaligned(start + covered, Le32{~crc32(vector_.for_bytes(train_.bytes), seed, start, covered)});
    }
}

// A train that cannot leave is as good as lost on the wire: RC sends it again, and UC and UD promise nothing.
void TrainWriter::send_train(u32 delay_us)
{
    sum_short_packets();
    train_.delay_us = delay_us;
    has_sent_ = true;
    vector_.release();
    switch (env_train_send(owner_, &train_)) {
    case ENV_SENT:
        counters_.add(hca_tx_batches);
        counters_.add(hca_tx_packets, train_.packets);
        counters_.add(hca_tx_bytes, train_.bytes);
        break;
    case ENV_NO_ROUTE:
        counters_.add(hca_tx_drop_no_route, train_.packets);
        break;
    case ENV_TOO_BIG:
        counters_.add(hca_tx_drop_mtu, train_.packets);
        break;
    case ENV_DROPPED:
        counters_.add(hca_tx_drop_stack, train_.packets);
        break;
    }
    next_id_ += train_.packets;
    train_.packets = 0;
    train_.bytes = 0;
}

}  // namespace softhca
