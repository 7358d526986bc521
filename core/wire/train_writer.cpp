// SPDX-License-Identifier: GPL-2.0
// The rules by which packets join a train.
#include "core/wire/train_writer.h"

namespace softhca {

void TrainWriter::aim(const hca_av& av, u16 source_port)
{
    flush();
    train_.av = &av;
    train_.source_port = source_port;
    envelope_ = Envelope::outgoing(av, source_port);
    seeds_.forget();
}

bool TrainWriter::open(const Packet& packet, u32 payload_bytes)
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
    crc_ = seeds_.for_packet(start, bytes, train_.first_id + train_.packets);
    const OpcodeInfo& info = packet.info();
    repeatable_ = info.header_bytes == kBthBytes && !info.first && !info.last && !packet.ack_request && !packet.xrc;
    const u32 summed = repeatable_ ? kBthBytes : header_bytes;
    crc_ = header_crc_ = crc32(ENV_VECTOR_NONE, crc_, start, summed);
    psn_ = packet.psn;
    cursor_ = start + summed;
    filler_bytes_ = header_bytes - summed;
    append_filler();
    if (sender_.tracing) [[unlikely]]
        env_trace_packet(sender_.owner, ENV_OUTBOUND, packet.opcode, packet.psn, bytes);
    return true;
}

bool TrainWriter::start_train(u32 packet_bytes)
{
    flush();
    if (stalled_)
        return false;
    const u32 wanted = sender_.batching ? min(kMaxTrainPackets * packet_bytes, kMaxTrainBytes) : packet_bytes;
    buffer_ = env_train_reserve(sender_.owner, packet_bytes, wanted, &room_);
    if (buffer_ == nullptr) {
        stalled_ = true;
        counters_.add(hca_tx_stalls);
        return false;
    }
    room_ = min(room_, wanted);
    train_.packet_bytes = packet_bytes;
    train_.first_id = sender_.next_id;
    return true;
}

// A train that cannot leave is as good as lost on the wire: RC sends it again, and UC and UD promise nothing.
void TrainWriter::flush(u32 delay_us)
{
    if (train_.packets == 0)
        return;
    train_.delay_us = delay_us;
    has_sent_ = true;
    vector_.release();
    switch (env_train_send(sender_.owner, &train_)) {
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
    sender_.next_id += train_.packets;
    train_.packets = 0;
    train_.bytes = 0;
}

}  // namespace softhca
