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

    void append(const void* data, u32 bytes)
    {
        crc_ = copy_and_crc32(vector_.for_bytes(bytes), crc_, cursor_, static_cast<const u8*>(data), bytes);
        cursor_ += bytes;
    }

    u32 crc() const { return crc_; }
    const u8* last_appended(u32 bytes) const { return cursor_ - bytes; }
    void close();
    void flush(u32 delay_us = 0);
    // Forgets the packets that have not been sent.
    void discard() { train_.packets = train_.bytes = 0; }
    // Makes the last closed packet's ICRC wrong.
    void corrupt_last() { buffer_[train_.bytes - 1] ^= 1; }

    // Whether any open() has failed.
    bool stalled() const { return stalled_; }
    bool has_sent() const { return has_sent_; }

private:
    bool start_train(u32 packet_bytes);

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
};

}  // namespace softhca
