// SPDX-License-Identifier: GPL-2.0
// The invariant CRC. It covers the IP and UDP headers too, with the fields that routers may change read as ones.
#pragma once

#include "core/roce/wire/crc32.h"
#include "core/roce/wire/ip.h"

namespace softhca {

// Borrows the vector registers when a run first has enough bytes to pay for them.
class VectorUnit : Immovable {
public:
    // Fewer bytes pay for them if they are `cheap`: see struct hca_run.
    explicit VectorUnit(bool cheap = false) : worthwhile_bytes_(cheap ? kLeastCheapBytes : kWorthwhileBytes) {}
    ~VectorUnit() { release(); }

    env_vector for_bytes(size_t bytes)
    {
        if (!asked_ && (bytes >= worthwhile_bytes_ || ++short_inputs_ == kWorthwhileInputs)) {
            asked_ = true;
            granted_ = env_vector_begin();
        }
        return granted_;
    }

    void release()
    {
        if (granted_ != ENV_VECTOR_NONE)
            env_vector_end();
        granted_ = ENV_VECTOR_NONE;
        asked_ = false;
        short_inputs_ = 0;
    }

private:
    static constexpr size_t kWorthwhileBytes = 192;
    static constexpr size_t kLeastCheapBytes = 48;
    static constexpr u32 kWorthwhileInputs = 8;

    const size_t worthwhile_bytes_;
    env_vector granted_ = ENV_VECTOR_NONE;
    u32 short_inputs_ = 0;
    bool asked_ = false;
};

// The CRC register with which to start on a packet's BTH. A CRC is linear, so the headers are summed once for all
// packets of one length, and each packet's differences come from tables. A QP keeps one for each direction.
class IcrcSeeds {
public:
    // For the packets that follow.
    void address(const Envelope& envelope)
    {
        if (envelope.source == envelope_.source && envelope.destination == envelope_.destination &&
            envelope.ipv4 == envelope_.ipv4 && envelope.fragment == envelope_.fragment &&
            envelope.source_port == envelope_.source_port) [[likely]]
            return;
        envelope_ = envelope;
        latest_ = previous_ = {};
    }

    // `packet_bytes` includes the ICRC. The seed allows for the BTH's one variant byte, so `bth` is summed as it is.
    u32 for_packet(const u8* bth, u32 packet_bytes, u16 id)
    {
        if (packet_bytes != latest_.packet_bytes) [[unlikely]]
            change_length(packet_bytes);
        const u32 seed = latest_.sum ^ kVariantByteInfluence[bth[kVariantBthByte] ^ 0xff];
        return envelope_.ipv4 ? seed ^ kIdHighInfluence[id >> 8] ^ kIdLowInfluence[id & 0xff] : seed;
    }

    // How the register after a BTH changes from this packet to one with the next ID and the next PSN. Adding one to a
    // number flips its lowest bits, up to the first that is clear.
    u32 step(u16 id, u32 psn) const
    {
        const u32 by_psn = kPsnSteps[std::countr_one(psn & 0x7f'ffff)];
        return envelope_.ipv4 ? by_psn ^ kIdSteps[std::countr_one(id & 0x7fffU)] : by_psn;
    }

    static constexpr u32 kVariantBthByte = 4;

private:
    struct Headers {
        u32 packet_bytes;
        u32 sum;
    };

    static const std::array<u32, 256> kIdHighInfluence, kIdLowInfluence, kVariantByteInfluence;
    static const std::array<u32, 16> kIdSteps;
    static const std::array<u32, 24> kPsnSteps;

    void change_length(u32 packet_bytes);
    u32 sum_headers(u32 packet_bytes) const;

    Envelope envelope_{};
    Headers latest_{}, previous_{};
};

}  // namespace softhca
