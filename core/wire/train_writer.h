// SPDX-License-Identifier: GPL-2.0
// Builds packets straight into the network's buffers, and groups them into trains.
#pragma once

#include "core/base/counters.h"
#include "core/wire/icrc.h"
#include "core/wire/packet.h"

namespace softhca {

// A train is what UDP segmentation can split: packets of one length to one destination, and at most one shorter one
// at the end.
class TrainWriter : Immovable {
public:
    struct Sender {
        env_qp* owner;
        u16& next_id;  // The QP's IPv4 ID.
        bool batching;
        bool tracing;
    };

    TrainWriter(const Sender& sender, VectorUnit& vector, Counters counters)
        : sender_(sender), vector_(vector), counters_(counters)
    {
    }

    // Sends what has been built, and addresses what follows. `av` must stay as it is until the next flush().
    void aim(const hca_av& av, u16 source_port);

    // A packet is opened, given exactly `payload_bytes` and closed. One that is not closed leaves no trace.
    // False means that the network has no room now.
    [[nodiscard]] bool open(const Packet& packet, u32 payload_bytes);

    // How many packets like the last one its train has room for. That must have been a middle packet.
    u32 room_for_more() const
    {
        return repeatable_ && train_.packets != 0 && room_ != 0
                   ? min((room_ - train_.bytes) / train_.packet_bytes, kMaxTrainPackets - train_.packets)
                   : 0;
    }

    // Opens one of those, with the next PSN.
    void open_next()
    {
        u8* start = buffer_ + train_.bytes;
        crc_ = header_crc_ ^= seeds_.step(train_.first_id + train_.packets - 1, psn_);
        psn_ = (psn_ + 1) & kLow24;
        copy_bytes(start, start - train_.packet_bytes, offsetof(Bth, psn));
        store_unaligned(start + offsetof(Bth, psn), Be32{psn_});
        cursor_ = start + kBthBytes;
        append_filler();
        if (sender_.tracing) [[unlikely]]
            env_trace_packet(sender_.owner, ENV_OUTBOUND, *start, psn_, train_.packet_bytes);
    }

    void append(const void* data, u32 bytes)
    {
        crc_ = copy_and_crc32(vector_.for_bytes(bytes), crc_, cursor_, static_cast<const u8*>(data), bytes);
        cursor_ += bytes;
    }

    u32 crc() const { return crc_; }
    const u8* last_appended(u32 bytes) const { return cursor_ - bytes; }
    void close()
    {
        if (pad_bytes_ != 0) [[unlikely]] {
            constexpr u32 kZeroes = 0;
            append(&kZeroes, pad_bytes_);
        }
        store_unaligned(cursor_, Le32{~crc_});

        const u32 end = cursor_ + kIcrcBytes - buffer_;
        if (end - train_.bytes < train_.packet_bytes || train_.packets + 1 == kMaxTrainPackets)
            room_ = 0;
        train_.bytes = end;
        ++train_.packets;
    }

    void flush(u32 delay_us = 0);
    // Forgets the packets that have not been sent.
    void discard() { train_.packets = train_.bytes = 0; }
    // Makes the last closed packet's ICRC wrong.
    void corrupt_last() { buffer_[train_.bytes - 1] ^= 1; }

    // Whether any open() has failed.
    bool stalled() const { return stalled_; }
    bool has_sent() const { return has_sent_; }

private:
    // With its Ethernet, IP and UDP headers a train stays under 64 KiB.
    static constexpr u32 kMaxTrainBytes = 65'400;
    static constexpr u32 kMaxTrainPackets = 64;

    bool start_train(u32 packet_bytes);

    void append_filler()
    {
        static constexpr std::array<u8, kMostFillerBytes> kZeroes{};
        if (filler_bytes_ != 0)
            append(kZeroes.data(), filler_bytes_);
    }

    Sender sender_;
    VectorUnit& vector_;
    Counters counters_;
    Envelope envelope_{};
    IcrcSeeds seeds_{envelope_};
    hca_train train_{};
    u8* buffer_ = nullptr;
    u32 room_ = 0;  // Zero when the train can take no more.
    bool stalled_ = false;
    bool has_sent_ = false;

    // The open packet.
    u8* cursor_ = nullptr;
    u32 crc_ = 0;
    u32 pad_bytes_ = 0;
    u32 psn_ = 0;
    u32 header_crc_ = 0;
    u32 filler_bytes_ = 0;
    bool repeatable_ = false;
};

}  // namespace softhca
