// SPDX-License-Identifier: GPL-2.0
// Builds packets straight into the network's buffers, and groups them into trains.
#pragma once

#include "core/base/counters.h"
#include "core/roce/wire/icrc.h"
#include "core/roce/wire/packet.h"

namespace softhca {

// A train is what UDP segmentation can split: packets of one length to one destination, and at most one shorter one
// at the end.
class TrainWriter : Immovable {
public:
    struct Sender {
        env_qp* owner;
        u16& next_id;  // The QP's IPv4 ID.
        IcrcSeeds& seeds;
        bool batching;
        bool tracing;
    };

    TrainWriter(const Sender& sender, VectorUnit& vector, Counters counters)
        : owner_(sender.owner), next_id_(sender.next_id), seeds_(sender.seeds), batching_(sender.batching),
          tracing_(sender.tracing), vector_(vector), counters_(counters)
    {
    }

    // Sends what has been built, and addresses what follows. `av` must stay as it is until the next flush().
    void aim(const hca_av& av, u16 source_port);

    // Whether crc() will be called for the packet. If not, a short one is summed only when its train leaves: headers
    // and payload in one pass, and many packets side by side.
    enum class RunningCrc : bool { kNo, kYes };

    // A packet is opened, given exactly `payload_bytes` and closed. One that is not closed leaves no trace.
    // False means that the network has no room now.
    [[nodiscard]] bool open(const Packet& packet, u32 payload_bytes, RunningCrc running);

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
        if (tracing_) [[unlikely]]
            env_trace_packet(owner_, ENV_OUTBOUND, *start, psn_, train_.packet_bytes);
    }

    void append(const void* data, u32 bytes)
    {
        if (summed_later_)
            copy_bytes(cursor_, data, bytes);
        else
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
        if (summed_later_)
            unsummed_ |= u64{1} << train_.packets;
        else
            store_unaligned(cursor_, Le32{~crc_});

        const u32 end = cursor_ + kIcrcBytes - buffer_;
        if (end - train_.bytes < train_.packet_bytes || train_.packets + 1 == kMaxTrainPackets)
            room_ = 0;
        train_.bytes = end;
        ++train_.packets;
    }

    void flush(u32 delay_us = 0)
    {
        if (train_.packets != 0)
            send_train(delay_us);
    }
    // Forgets the packets that have not been sent.
    void discard() { unsummed_ = train_.packets = train_.bytes = 0; }
    // Makes the last closed packet's ICRC wrong.
    void corrupt_last()
    {
        sum_short_packets();
        buffer_[train_.bytes - 1] ^= 1;
    }

    // Whether any open() has failed.
    bool stalled() const { return stalled_; }
    bool has_sent() const { return has_sent_; }

private:
    // With its Ethernet, IP and UDP headers a train stays under 64 KiB.
    static constexpr u32 kMaxTrainBytes = 65'400;
    static constexpr u32 kMaxTrainPackets = 64;
    // Less than any middle packet.
    static constexpr u32 kShortPacketBytes = kMinMtu;

    bool start_train(u32 packet_bytes);
    void sum_short_packets();
    void send_train(u32 delay_us);

    void append_filler()
    {
        static constexpr std::array<u8, kMostFillerBytes> kZeroes{};
        if (filler_bytes_ != 0)
            append(kZeroes.data(), filler_bytes_);
    }

    env_qp* owner_;
    u16& next_id_;
    IcrcSeeds& seeds_;
    bool batching_;
    bool tracing_;
    VectorUnit& vector_;
    Counters counters_;
    hca_train train_{};
    u8* buffer_ = nullptr;
    u32 room_ = 0;      // Zero when the train can take no more.
    u64 unsummed_ = 0;  // A bit for each of its packets that lacks its ICRC.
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
    bool summed_later_ = false;
};

}  // namespace softhca
