// SPDX-License-Identifier: GPL-2.0
// The invariant CRC. It covers the IP and UDP headers too, with the fields that routers may change read as ones.
#pragma once

#include "core/wire/crc32.h"
#include "core/wire/ip.h"

namespace softhca {

// Borrows the vector registers when a run first has enough bytes to pay for them.
class VectorUnit : Immovable {
public:
    VectorUnit() = default;
    ~VectorUnit() { release(); }

    env_vector for_bytes(size_t bytes)
    {
        if (!asked_ && (bytes >= kWorthwhileBytes || ++short_inputs_ == kWorthwhileInputs)) {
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
    static constexpr u32 kWorthwhileInputs = 8;

    env_vector granted_ = ENV_VECTOR_NONE;
    u32 short_inputs_ = 0;
    bool asked_ = false;
};

// The CRC register with which to start on a packet's BTH. A CRC is linear, so the headers are summed once for all
// packets of one length, and each packet's differences come from tables.
class IcrcSeeds {
public:
    explicit IcrcSeeds(const Envelope& envelope) : envelope_(envelope) {}

    // `packet_bytes` includes the ICRC. The seed allows for the BTH's one variant byte, so `bth` is summed as it is.
    u32 for_packet(const u8* bth, u32 packet_bytes, u16 id)
    {
        if (packet_bytes != packet_bytes_) [[unlikely]] {
            packet_bytes_ = packet_bytes;
            seed_ = sum_headers(packet_bytes);
        }
        const u32 seed = seed_ ^ kVariantByteInfluence[bth[kVariantBthByte] ^ 0xff];
        return envelope_.ipv4 ? seed ^ kIdHighInfluence[id >> 8] ^ kIdLowInfluence[id & 0xff] : seed;
    }

    // How the register after a BTH changes from this packet to one with the next ID and the next PSN. Adding one to a
    // number flips its lowest bits, up to the first that is clear.
    u32 step(u16 id, u32 psn) const
    {
        const u32 by_psn = kPsnSteps[std::countr_one(psn & 0x7f'ffff)];
        return envelope_.ipv4 ? by_psn ^ kIdSteps[std::countr_one(id & 0x7fffU)] : by_psn;
    }

    // The envelope has changed.
    void forget() { packet_bytes_ = 0; }

    static constexpr u32 kVariantBthByte = 4;

private:
    static const std::array<u32, 256> kIdHighInfluence, kIdLowInfluence, kVariantByteInfluence;
    static const std::array<u32, 16> kIdSteps;
    static const std::array<u32, 24> kPsnSteps;

    u32 sum_headers(u32 packet_bytes) const;

    const Envelope& envelope_;
    u32 packet_bytes_ = 0;
    u32 seed_ = 0;
};

}  // namespace softhca
