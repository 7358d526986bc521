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
        if (!asked_ && bytes >= kWorthwhileBytes) {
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
    }

private:
    static constexpr size_t kWorthwhileBytes = 192;

    env_vector granted_ = ENV_VECTOR_NONE;
    bool asked_ = false;
};

// The CRC register with which to start on a packet's BTH. A CRC is linear, so the headers are summed once for all
// packets of one length, and each packet's differences come from tables.
class IcrcSeeds {
public:
    explicit IcrcSeeds(const Envelope& envelope) : envelope_(envelope) {}

    // `packet_bytes` includes the ICRC. The seed allows for the BTH's one variant byte, so `bth` is summed as it is.
    u32 for_packet(const u8* bth, u32 packet_bytes, u16 id);
    // The envelope has changed.
    void forget() { packet_bytes_ = 0; }

private:
    u32 sum_headers(u32 packet_bytes) const;

    const Envelope& envelope_;
    u32 packet_bytes_ = 0;
    u32 seed_ = 0;
};

}  // namespace softhca
